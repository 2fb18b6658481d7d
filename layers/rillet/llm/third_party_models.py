"""Interprets the messages and exceptions of chat models other than `ChatModel`."""

import json
from collections.abc import Iterator
from typing import Any

import httpx2
import urllib3.exceptions
from botocore import exceptions as boto
from langchain_core import exceptions as langchain
from langchain_core.messages import AIMessage, ToolCall

from rillet.json_utils import parse_strict_json
from rillet.llm.errors import ModelRequestError, SettingNames
from rillet.llm.finish_reasons import (
    FINISH_REASON_FIELDS,
    TRUNCATION_FEEDBACK,
    build_error_metadata,
    build_retry_messages,
    get_finish_error,
)
from rillet.llm.truncation import build_correction

# The settings may not configure this model, so naming them would mislead.
SETTING_NAMES = SettingNames(
    "the model's name", "its URL", "its credentials", "the model's max_tokens"
)
_CALLS_DROPPED_KEY = "rillet_calls_dropped"
_CODE_BY_EXCEPTION: dict[type[Exception], str] = {
    langchain.ContextOverflowError: "context_overflow",
    langchain.ModelTimeoutError: "model_stalled",
    httpx2.ConnectError: "model_unreachable",
    boto.ConnectionError: "model_unreachable",
    ConnectionRefusedError: "model_unreachable",
    boto.NoCredentialsError: "model_key",
    langchain.ModelConnectionError: "model_cut_off",
    langchain.IncompleteStreamError: "model_cut_off",
    ConnectionError: "model_cut_off",
    httpx2.TransportError: "model_cut_off",
    urllib3.exceptions.HTTPError: "model_cut_off",
    boto.HTTPClientError: "model_cut_off",
}


def drop_incomplete_tool_calls(message: AIMessage) -> None:
    """Remove the calls of an incomplete response, whose arguments LangChain closes silently."""
    metadata = message.response_metadata
    has_calls = bool(message.tool_calls or message.invalid_tool_calls)
    provider = metadata.get("model_provider")
    # Some servers never send a finish reason. Their text is accepted, but not their calls.
    requires_reason = provider == "anthropic" or (provider and has_calls)
    if requires_reason and not any(map(metadata.get, (*FINISH_REASON_FIELDS, "status"))):
        metadata.update(build_error_metadata(ModelRequestError("model_cut_off")))
    if has_calls and get_finish_error(message):
        message.content = str(message.text)
        message.tool_calls, message.invalid_tool_calls = [], []
        message.additional_kwargs.pop("tool_calls", None)
        metadata[_CALLS_DROPPED_KEY] = True


def validate_message(message: AIMessage, *, allow_empty: bool) -> None:
    """Raise `ModelRequestError` if `message` is incomplete, empty or has an invalid call."""
    drop_incomplete_tool_calls(message)
    if finish_error := get_finish_error(message):
        error = ModelRequestError(finish_error.code)
        if error.code == "output_limit" and _CALLS_DROPPED_KEY in message.response_metadata:
            error.retry_messages = [build_correction(f"No tool was run: {TRUNCATION_FEEDBACK}.")]
        else:
            error.is_retryable = error.code == "model_cut_off"
        raise error
    calls, errors = [], []
    for index, (call, call_error) in enumerate(_check_calls(message)):
        args = {} if call_error else call["args"]
        call_id = call["id"] or f"call_{index}"
        calls.append(ToolCall(id=call_id, name=call["name"] or "unknown", args=args))
        errors.append(call_error)
    if any(errors):
        retry_messages = build_retry_messages(AIMessage(message.text, tool_calls=calls), errors)
        raise ModelRequestError("invalid_tool_call", retry_messages=retry_messages)
    if not (calls or allow_empty or message.text.strip()):
        raise ModelRequestError("model_empty")


def _check_calls(message: AIMessage) -> Iterator[tuple[Any, str | None]]:
    """Yield each call, with the reason why it must not run."""
    for call in message.tool_calls:
        try:
            parse_strict_json(json.dumps(call["args"], default=str))
        except (ValueError, RecursionError) as error:
            yield call, f"the arguments are invalid ({error})"
        else:
            yield call, None
    for invalid in message.invalid_tool_calls:
        yield invalid, f"the arguments are not a valid JSON object: {invalid['args']!s:.300}"


def classify_exception(exception: Exception) -> ModelRequestError | None:
    """Return None if `exception` is not the failure of a model request."""
    causes = list(_iterate_causes(exception))
    status, body, headers = next(filter(None, map(_get_response, causes)), (0, str(exception), {}))
    error = ModelRequestError.from_response(0 if status == 200 else status, body, headers)
    codes = (
        code
        for exception_type, code in _CODE_BY_EXCEPTION.items()
        if any(isinstance(cause, exception_type) for cause in causes)
    )
    if code := next(codes, None):
        response_error, error = error, ModelRequestError(code)
        error.status, error.response_text = response_error.status, response_error.response_text
        error.diagnostics = response_error.diagnostics
    # The model's own client retries a failed request, but not an interrupted stream.
    error.is_retryable &= status == 200 or error.code in ("model_cut_off", "invalid_tool_call")
    return error if status or code or error.code == "context_overflow" else None


def _get_response(exception: BaseException) -> tuple[int, str, Any] | None:
    """Return the status, body and headers in a provider SDK's exception."""
    if isinstance(exception, boto.ClientError):
        metadata, details = exception.response.get("ResponseMetadata"), exception.response["Error"]
        body = json.dumps({"code": details.get("Code"), "message": details.get("Message")})
        if not metadata:  # An error event in the stream.
            return 200, body, {}
        return metadata.get("HTTPStatusCode", 200), body, metadata.get("HTTPHeaders", {})
    if not isinstance(status := getattr(exception, "status_code", None), int):
        return None
    parsed_body = getattr(exception, "body", None)
    body = json.dumps(parsed_body, default=str) if isinstance(parsed_body, dict) else str(exception)
    return status, body, getattr(getattr(exception, "response", None), "headers", {})


def _iterate_causes(exception: BaseException | None) -> Iterator[BaseException]:
    while exception is not None:
        yield exception
        exception = exception.__cause__
