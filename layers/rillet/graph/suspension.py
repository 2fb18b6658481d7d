"""Stops a graph at a step boundary when the invocation's deadline is near.

LangGraph's own drain raises `GraphDrained` from a subgraph into the node that called it, where
`except Exception` would change the result. So only the top graph drains. For a subgraph, new model
and tool calls are held, and the graph is cancelled once those in flight have finished.
"""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field

from langchain_core.runnables import ensure_config
from langgraph.runtime import RunControl

_POLL_SECONDS = 0.02
_STOPPED_MESSAGE = "The run that started this thread or task has stopped."


@dataclass(eq=False)
class RunningToolCall:
    parent: RunningToolCall | None
    task_path: str
    on_subgraph_step: Callable[[str], None]
    """Called once, with `id`."""
    id: str = ""
    runs_subgraph: bool = False
    counter_uses: Counter[str] = field(default_factory=Counter)


current_tool_call: ContextVar[RunningToolCall | None] = ContextVar("tool_call", default=None)
"""The innermost tool call whose code is running."""


class SuspensionControl(RunControl):
    """LangGraph reads `drain_requested` before every step of every graph and subgraph."""

    def __init__(self, drain_at: float) -> None:
        super().__init__()
        self.model_calls: set[object] = set()
        self.tool_calls: set[RunningToolCall] = set()
        self._drain_at = drain_at
        self._is_holding = False
        self._suspended = threading.Event()
        self._closed = threading.Event()

    @property
    def drain_requested(self) -> bool:
        is_due = time.time() >= self._drain_at
        if "checkpoint_ns" not in ensure_config()["configurable"]:
            return is_due
        call = current_tool_call.get()
        while call and not call.runs_subgraph:
            call.runs_subgraph = True
            call.on_subgraph_step(call.id)
            call = call.parent
        self._is_holding |= is_due
        return False

    @property
    def is_suspended(self) -> bool:
        return self._suspended.is_set()

    async def wait_until_suspended(self) -> None:
        """Held calls stay held: an error before the cancellation would be a node's failure."""
        await asyncio.sleep(self._drain_at - time.time())
        while not self._is_holding or self._has_calls_in_flight():  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        self._suspended.set()

    def close(self) -> None:
        """Code that outlives the attempt, on a thread, can start no more calls."""
        self._closed.set()
        self._suspended.set()

    async def admit_call(self) -> None:
        while self._must_hold() and not self._closed.is_set():  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        if self._closed.is_set():
            raise asyncio.CancelledError(_STOPPED_MESSAGE)

    def admit_call_blocking(self) -> None:
        if not self._must_hold():
            return
        # The graph cannot be cancelled while a caller blocks its event loop.
        (self._suspended if _has_running_loop() else self._closed).wait()
        # Not an `Exception`, so a node does not swallow it.
        raise asyncio.CancelledError(_STOPPED_MESSAGE)

    def _must_hold(self) -> bool:
        """A tool that cannot be resumed must be able to finish."""
        call = current_tool_call.get()
        return self.is_suspended or (self._is_holding and (call is None or call.runs_subgraph))

    def _has_calls_in_flight(self) -> bool:
        return bool(self.model_calls) or any(not c.runs_subgraph for c in self.tool_calls.copy())


def _has_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
