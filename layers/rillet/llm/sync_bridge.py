"""Adapters between blocking callers, callbacks and the asynchronous implementation."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterator
from typing import Any

from rillet.background_loop import get_background_loop


def run_blocking[T](awaitable: Awaitable[T]) -> T:
    """Await on a background thread, since the caller's may have a running loop (a notebook)."""

    async def await_result() -> T:
        return await awaitable

    future = asyncio.run_coroutine_threadsafe(await_result(), get_background_loop("rillet-model"))
    try:
        return future.result()
    finally:
        future.cancel()  # KeyboardInterrupt closes the stream.


def iterate_blocking[T](items: AsyncGenerator[T]) -> Iterator[T]:
    try:
        while (item := run_blocking(anext(items, None))) is not None:
            yield item
    finally:
        run_blocking(items.aclose())


async def iterate_callbacks[T](
    producer: Callable[[Callable[[T], None]], Coroutine[Any, Any, None]],
) -> AsyncGenerator[T]:
    """Yield what `producer` passes to its callback, then raise its error. Closing cancels it."""
    queue: asyncio.Queue[T | None] = asyncio.Queue()
    task = asyncio.create_task(producer(queue.put_nowait))
    task.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while (item := await queue.get()) is not None:
            yield item
        task.result()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
