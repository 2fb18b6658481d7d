"""Provider fields that must be sent back unchanged: encrypted reasoning and signatures."""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

OPAQUE_FIELDS_KEY = "rillet_opaque_fields"
"""The `response_metadata` key under which `ChatModel` keeps them, apart from filtered content."""

_REASONING_TYPES = {"thinking", "redacted_thinking", "reasoning", "reasoning_content"}
_SIGNATURE_KEYS = {"signature", "data", "redacted_content"}
_OPAQUE_KEYS = {"id", "call_id", "signature", "encrypted_content", "thought_signature"}
_OPAQUE_KEYS |= {"__gemini_function_call_thought_signatures__"}
_CONTAINER_KEYS = {"extras", "extra_content", "google", "reasoning", "tool_calls"}


def get_opaque_fields(message: BaseMessage, model_name: str) -> dict[str, Any]:
    """Return the fields of `message` if `model_name` wrote it. Other models reject them."""
    fields: dict[str, Any] = message.response_metadata.get(OPAQUE_FIELDS_KEY, {})
    return fields if fields.get("model") == model_name else {}


def filter_message(message: AIMessage, filter_json: Callable[[Any], Any]) -> None:
    """Apply `filter_json` in place to everything in any model's message but its opaque fields."""
    if isinstance(message.content, str):
        message.content = filter_json(message.content)
    else:
        message.content = [
            _filter_readable(block, filter_json) if unsigned is None else block
            for block in message.content
            # A provider rejects modified signed reasoning, so it is kept whole or dropped.
            if (unsigned := _strip_signature(block)) is None or filter_json(unsigned) == unsigned
        ]
    message.additional_kwargs = _filter_readable(message.additional_kwargs, filter_json)
    for call in message.tool_calls:
        call["args"] = filter_json(call["args"])
    for invalid_call in message.invalid_tool_calls:
        invalid_call["args"] = filter_json(invalid_call["args"])


def _filter_readable(value: Any, filter_json: Callable[[Any], Any]) -> Any:
    """Descend only into known containers: a tool argument named `signature` is not opaque."""
    if isinstance(value, list):
        return [_filter_readable(item, filter_json) for item in value]
    if not isinstance(value, dict):
        return filter_json(value)
    opaque = {key: value[key] for key in value.keys() & _OPAQUE_KEYS}
    for key in value.keys() & _CONTAINER_KEYS:
        opaque[key] = _filter_readable(value[key], filter_json)
    return filter_json({key: item for key, item in value.items() if key not in opaque}) | opaque


def _strip_signature(block: Any) -> Any:
    """Return a signed reasoning block without its signature, and None for any other block."""

    def strip_keys(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: strip_keys(item) for key, item in value.items() if key not in _SIGNATURE_KEYS}

    is_reasoning = isinstance(block, dict) and block.get("type") in _REASONING_TYPES
    return unsigned if is_reasoning and (unsigned := strip_keys(block)) != block else None
