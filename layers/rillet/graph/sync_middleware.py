"""Lets middleware that has only a synchronous `wrap_` hook run in an asynchronous graph."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import Any

from langchain.agents.middleware import AgentMiddleware


@cache
def enable_sync_middleware() -> None:
    """Replace the code of the two default hooks, which only raise `NotImplementedError`.

    Assigning new functions would miss the agents that were created earlier and hold the old ones.
    """

    async def awrap_model_call(self: Any, request: Any, handler: Any) -> Any:
        return await self.run_sync_hook(self.wrap_model_call, request, handler)

    async def awrap_tool_call(self: Any, request: Any, handler: Any) -> Any:
        return await self.run_sync_hook(self.wrap_tool_call, request, handler)

    AgentMiddleware.run_sync_hook = staticmethod(_run_sync_hook)  # type: ignore[attr-defined]
    AgentMiddleware.awrap_model_call.__code__ = awrap_model_call.__code__
    AgentMiddleware.awrap_tool_call.__code__ = awrap_tool_call.__code__


async def _run_sync_hook(
    hook: Callable[..., Any], request: Any, handler: Callable[[Any], Coroutine[Any, Any, Any]]
) -> Any:
    loop, inner_calls = asyncio.get_running_loop(), list[Future[Any]]()

    def call_handler(inner_request: Any) -> Any:
        inner_calls.append(call := asyncio.run_coroutine_threadsafe(handler(inner_request), loop))
        return call.result()

    # Its own thread: parallel hooks that wait for their handlers could exhaust a shared pool.
    pool = ThreadPoolExecutor(1)
    try:
        return await loop.run_in_executor(pool, copy_context().run, hook, request, call_handler)
    finally:
        pool.shutdown(wait=False)
        for call in inner_calls:
            call.cancel()
