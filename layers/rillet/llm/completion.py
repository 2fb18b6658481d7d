"""Validates an accumulated response, and converts it to a message."""

from langchain_core.messages import AIMessage
from langchain_core.messages.ai import UsageMetadata

from rillet.llm.accumulator import ResponseAccumulator
from rillet.llm.errors import ModelRequestError
from rillet.llm.finish_reasons import (
    COMPLETE_REASONS,
    FILTERED_REASONS,
    TRUNCATED_REASONS,
    TRUNCATION_FEEDBACK,
    build_retry_messages,
)
from rillet.llm.opaque_fields import OPAQUE_FIELDS_KEY
from rillet.llm.tool_calls import MAX_CALLS, ParsedToolCall
from rillet.llm.truncation import estimate_text_tokens


def build_validated_message(
    response: ResponseAccumulator, model_name: str, usage: UsageMetadata, *, allow_empty: bool
) -> AIMessage:
    """Raise `ModelRequestError` if the response is unusable or any of its calls must not run."""
    calls, reason = response.tool_calls.parse_calls(), response.finish_reason

    def build_message(calls: list[ParsedToolCall], finish_reason: str) -> AIMessage:
        message = _build_message(response, calls, model_name)
        message.response_metadata["finish_reason"] = finish_reason
        message.usage_metadata = usage
        return message

    def build_error(code: str, errors: list[str | None], text: str = "") -> ModelRequestError:
        message = build_message(calls[: len(errors)], "tool_calls")
        return ModelRequestError(code, text, retry_messages=build_retry_messages(message, errors))

    if reason in FILTERED_REASONS:
        return build_message([], "content_filter")
    if len(response.tool_calls) > MAX_CALLS:
        text = f"The model kept exceeding the limit of {MAX_CALLS} tool calls in one response."
        raise build_error("invalid_tool_call", [f"make at most {MAX_CALLS} calls at once"], text)
    if reason in TRUNCATED_REASONS:
        if calls:  # Even calls that look complete: the missing part may have changed their meaning.
            errors = [call.error or TRUNCATION_FEEDBACK for call in calls[:-1]]
            raise build_error("output_limit", [*errors, TRUNCATION_FEEDBACK])
        return build_message([], "length")
    if reason == "malformed_function_call":
        raise ModelRequestError("invalid_tool_call")
    if reason not in COMPLETE_REASONS:
        raise ModelRequestError("model_cut_off")
    if any(call.error for call in calls):
        raise build_error("invalid_tool_call", [call.error for call in calls])
    if not (calls or allow_empty or str(response.text).strip()):
        raise ModelRequestError("model_empty")
    if not calls and reason == "tool_calls":
        raise ModelRequestError("invalid_tool_call")
    return build_message(calls, "tool_calls" if calls else "stop")


def _build_message(
    response: ResponseAccumulator, calls: list[ParsedToolCall], model_name: str
) -> AIMessage:
    reasoning = str(response.reasoning)
    message = AIMessage(
        str(response.text),
        tool_calls=[{"id": call.id, "name": call.name, "args": call.args} for call in calls],
        additional_kwargs={"reasoning_content": reasoning} if reasoning else {},
        response_metadata={"model_name": model_name},
    )
    opaque_fields = dict(response.opaque_fields)
    if call_fields := {call.id: call.opaque_fields for call in calls if call.opaque_fields}:
        opaque_fields["calls"] = call_fields
    if opaque_fields:
        message.response_metadata[OPAQUE_FIELDS_KEY] = opaque_fields | {"model": model_name}
    return message


def calculate_usage(response: ResponseAccumulator, estimated_input_tokens: int) -> UsageMetadata:
    """Return the reported usage, with an estimate for each missing or implausible count."""

    def get_count(name: str) -> int:
        count = response.usage.get(name)
        return count if isinstance(count, int) and 0 < count < 10**8 else 0

    input_tokens = get_count("input_tokens") or estimated_input_tokens
    output_tokens = get_count("output_tokens") or max(
        response.character_count // 4, estimate_text_tokens(f"{response.reasoning}{response.text}")
    )
    usage = UsageMetadata(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        total_tokens=max(get_count("total_tokens"), input_tokens + output_tokens),
    )
    for name in ("input_token_details", "output_token_details"):
        if any(response.usage.get(name, {}).values()):
            usage[name] = response.usage[name]
    return usage
