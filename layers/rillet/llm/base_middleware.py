"""A base class for model middleware whose one implementation also serves blocking callers."""

from collections.abc import Awaitable, Callable
from typing import Any, cast

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse

type ModelHandler = Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]


class ModelCallMiddleware(AgentMiddleware[Any, Any]):
    """A subclass defines `awrap_model_call`, which must suspend only in its handler."""

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        async def call_handler(request: ModelRequest[Any]) -> ModelResponse[Any]:
            return handler(request)

        try:  # The coroutine never suspends, so one step completes it without an event loop.
            self.awrap_model_call(request, call_handler).send(None)
        except StopIteration as stop:
            return cast(ModelResponse[Any], stop.value)
        raise AssertionError(f"{self.name} awaited something other than its handler.")
