"""Generates structured output: call the model, repair, validate and retry."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage

from rillet.errors import RilletError
from rillet.events import Event, StatusEvent
from rillet.llm.compat import NO_STREAM_TAG, StreamingHandlerMixin
from rillet.llm.finish_reasons import get_finish_error
from rillet.llm.listener import ResponseListener
from rillet.llm.truncation import build_correction
from rillet.structured.json_repair import JsonRepairParser
from rillet.structured.output_schema import OutputSchema, dump_value
from rillet.structured.partials import PartialEmitter
from rillet.structured.schema import OutputValidationError

DEFAULT_RETRIES = 2
STRUCTURED_TAG = "rillet:structured"
_MAX_QUOTED_CHARACTERS = 8000

type ModelCaller = Callable[[BaseChatModel, list[BaseMessage]], Awaitable[BaseMessage]]
"""Calls the model with the corrections appended to the conversation."""


@dataclass(frozen=True)
class ValidatedOutput:
    message: BaseMessage
    value: Any = None
    """A Pydantic instance or plain data. `None` if tools were called or a limit ended the turn."""
    raw_value: Any = None
    """The JSON data that the model wrote."""


class _PartialsHandler(BaseCallbackHandler, ResponseListener, StreamingHandlerMixin):
    run_inline = True

    def __init__(self, partials: PartialEmitter) -> None:
        self._partials = partials

    def on_text_delta(self, run_id: UUID, delta: str) -> None:
        self._partials.add_delta(delta)

    def on_reset(self, run_id: UUID, status: str | None) -> None:
        self._partials.reset()

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        self._partials.reset()

    def on_llm_new_token(self, token: Any, **kwargs: Any) -> None:
        """Third-party models report their tokens here."""
        if chunk := kwargs.get("chunk"):
            self._partials.add_delta(chunk.text)


def append_instructions(system: BaseMessage | None, instructions: str) -> SystemMessage:
    """Return one system message, since many chat templates reject a second."""
    if system is None:
        return SystemMessage(instructions)
    if isinstance(system.content, str):
        return SystemMessage(f"{system.content}\n\n{instructions}")
    return SystemMessage([*system.content, {"type": "text", "text": instructions}])


async def generate_validated_output(
    model: BaseChatModel,
    shape: OutputSchema,
    call_model: ModelCaller,
    send_event: Callable[[Event], None],
    retries: int,
) -> ValidatedOutput:
    partials = PartialEmitter(shape.root_types, send_event)
    handlers: Any = getattr(model.callbacks, "handlers", model.callbacks) or []
    tags = [*(model.tags or []), STRUCTURED_TAG, NO_STREAM_TAG]
    observed_model = model.model_copy(
        update={"callbacks": [*handlers, _PartialsHandler(partials)], "tags": tags}
    )
    corrections: list[BaseMessage] = []
    while True:
        message = await call_model(observed_model, corrections)
        if getattr(message, "tool_calls", None) or "rillet_error" in message.response_metadata:
            partials.reset()
            return ValidatedOutput(message)
        try:
            output = _validate_message(message, shape)
        except OutputValidationError as error:
            if not retries:
                raise get_finish_error(message) or RilletError(
                    "invalid_output", f"The model gave no valid answer: {error}."
                ) from None
            retries -= 1
            partials.reset()
            send_event(StatusEvent(content="The answer was not valid. Retrying."))
            corrections = _build_corrections(message.text, error)
        else:
            partials.retract_unless_extended_by(dump_value(output.value))
            return output


def _validate_message(message: BaseMessage, shape: OutputSchema) -> ValidatedOutput:
    if error := get_finish_error(message):
        if error.code != "output_limit":
            raise error
        raise OutputValidationError(["it was cut off by the token limit, so make it shorter"])
    raw_value = JsonRepairParser(shape.root_types).parse_complete(message.text)
    return ValidatedOutput(message, shape.validate(raw_value), raw_value)


def _build_corrections(text: str, error: OutputValidationError) -> list[BaseMessage]:
    quoted = text if len(text) <= _MAX_QUOTED_CHARACTERS else f"{text[:_MAX_QUOTED_CHARACTERS]}…"
    request = f"That answer was not accepted: {error}.\nGive the whole corrected JSON, only."
    return [AIMessage(quoted or "(nothing)"), build_correction(request)]
