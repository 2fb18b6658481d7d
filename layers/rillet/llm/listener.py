"""Callbacks through which a run observes a streaming response. Imports no LangChain."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from uuid import UUID

from rillet.events import Event, Usage
from rillet.llm.errors import ModelRequestError


class ResponseListener:
    """A mixin for callback handlers. `ChatModel` calls it directly, without building chunks."""

    def on_text_delta(self, run_id: UUID, delta: str) -> None: ...

    def on_reasoning_delta(self, run_id: UUID, delta: str) -> None: ...

    def on_reset(self, run_id: UUID, status: str | None) -> None:
        """This call's text and reasoning so far are retracted. `status`, if any, is for users."""

    def on_usage(self, run_id: UUID, usage: Usage) -> None:
        """Called once for each request that the provider accepted, even a failed one."""


@dataclass(frozen=True)
class StreamCallbacks:
    """The callbacks of one model call."""

    on_text: Callable[[str], None]
    on_reasoning: Callable[[str], None]
    on_retry: Callable[[ModelRequestError, str], None]
    on_usage: Callable[[Usage], None]
    on_retract: Callable[[], None] | None
    """Retracts the text so far without a retry. None if the consumer cannot retract text."""


event_sink: ContextVar[Callable[[Event], None] | None] = ContextVar("event_sink", default=None)


def emit_event(event: Event) -> None:
    """Send an event to the current run, if there is one."""
    if (send_event := event_sink.get()) is not None:
        send_event(event)
