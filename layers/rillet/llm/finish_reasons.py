"""Interprets how a message ended, and builds the feedback for calls that cannot run."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from rillet.errors import RilletError
from rillet.llm.errors import ModelRequestError

FINISH_REASON_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
COMPLETE_REASONS = {"stop", "tool_calls", "function_call", "tool_use", "end_turn", "eos"}
COMPLETE_REASONS |= {"eos_token", "stop_sequence", "complete"}
TRUNCATED_REASONS = {"length", "max_tokens", "max_output_tokens", "model_length"}
TRUNCATED_REASONS |= {"model_context_window_exceeded"}
FILTERED_REASONS = {"content_filter", "content_filtered", "guardrail_intervened", "refusal"}
FILTERED_REASONS |= {"safety", "sensitive", "recitation", "prohibited_content"}
TRUNCATION_FEEDBACK = "your reply was cut off by the token limit, so keep it shorter"


def build_error_metadata(error: RilletError) -> dict[str, Any]:
    """Return the response metadata from which `get_finish_error` restores `error`."""
    return {"rillet_error": {"code": error.code, "message": error.message}}


def get_finish_error(message: BaseMessage) -> RilletError | None:
    """Return why `message`, from any model, is not a complete answer."""
    metadata = message.response_metadata
    if error := metadata.get("rillet_error"):
        return RilletError(error["code"], error["message"])
    reasons = {str(metadata.get(name)).lower() for name in FINISH_REASON_FIELDS}
    reasons.add((metadata.get("incomplete_details") or {}).get("reason", ""))
    if reasons & TRUNCATED_REASONS:
        return ModelRequestError("output_limit").to_public_error()
    if reasons & FILTERED_REASONS:
        return ModelRequestError("content_filter").to_public_error()
    if metadata.get("status") in ("incomplete", "failed"):
        return ModelRequestError("model_cut_off").to_public_error()
    return None


def build_retry_messages(message: AIMessage, errors: Sequence[str | None]) -> list[BaseMessage]:
    """Return `message` and, for each of its calls, a result with the matching entry of `errors`."""
    results = [
        ToolMessage(
            f"Not run: {error or 'another call in the same reply was invalid'}\n"
            "Make the call again, with its arguments as one complete JSON object.",
            tool_call_id=call["id"],
            status="error",
        )
        for call, error in zip(message.tool_calls, errors, strict=True)
    ]
    return [message, *results]


def allows_empty_response(messages: Sequence[BaseMessage]) -> bool:
    """Return whether the model wrote text with the calls whose results end `messages`."""
    for index, message in enumerate(reversed(messages)):
        if not isinstance(message, ToolMessage):
            return index > 0 and bool(message.text.strip())
    return False
