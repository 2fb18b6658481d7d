"""Checks requests as OpenAI does, and converts Responses requests to Chat Completions form."""

import hashlib
import re

from rillet.local.reply import Json

_CURRENT_MODEL = re.compile(r"gpt-(5\.[6-9]|[6-9])")
_ALWAYS_REASONING_MODEL = re.compile(r"gpt-6(\.\d+-sol|(\.\d+)?-astra)")
_CHAT_ONLY_PARAMETERS = {"messages", "max_tokens", "max_completion_tokens", "response_format", "n"}
_CHAT_ONLY_PARAMETERS |= {"reasoning_effort", "stop", "seed", "logit_bias", "logprobs"}
_CHAT_ONLY_PARAMETERS |= {"presence_penalty", "frequency_penalty"}
_RESPONSES_ONLY_PARAMETERS = {"input", "instructions", "include", "text", "reasoning"}


def encrypt_reasoning(item_id: str) -> str:
    """Return an `encrypted_content` that any instance can verify without state."""
    return f"gAAAAA{hashlib.sha256(item_id.encode()).hexdigest()}"


def find_chat_error(request: Json) -> str | None:
    """Return why OpenAI would reject this Chat Completions request, if it would."""
    model = request.get("model", "")
    has_reasoning = _CURRENT_MODEL.match(model) and request.get("reasoning_effort") != "none"
    if has_reasoning and request.get("tools"):
        return (
            f"Function tools with reasoning_effort are not supported for {model} in "
            "/v1/chat/completions. Use /v1/responses or set reasoning_effort to 'none'."
        )
    return _find_effort_error(request) or _find_history_error(request["messages"])


def find_responses_error(body: Json, request: Json) -> str | None:
    """Return why OpenAI would reject `body`, whose Chat Completions form is `request`."""
    unknown = body.keys() & _CHAT_ONLY_PARAMETERS
    unknown |= (body.get("stream_options") or {}).keys() & {"include_usage"}
    if unknown:
        return f"Unknown parameter: '{min(unknown)}'."
    if any(tool["type"] == "function" and "name" not in tool for tool in body.get("tools") or ()):
        return "Missing required parameter: 'tools[].name'."
    items = _list_input_items(body)
    for item, next_item in zip(items, [*items[1:], {"role": "user"}], strict=False):
        if item.get("type") != "reasoning":
            continue
        item_id, encrypted = item.get("id", ""), item.get("encrypted_content")
        if "summary" not in item:
            return "Missing required parameter: 'input[].summary'."
        if not encrypted and body.get("store") is False:
            return f"Item '{item_id}' has no encrypted_content, and `store` is set to false."
        if encrypted and encrypted != encrypt_reasoning(item_id):
            return f"invalid_encrypted_content: item '{item_id}' could not be verified."
        if next_item.get("role", "assistant") != "assistant":
            return f"Item '{item_id}' was provided without its required following item."
    if _find_history_error(request["messages"]):
        return "Each function_call needs one function_call_output with its call_id, and vice versa."
    return _find_effort_error(request)


def _find_effort_error(request: Json) -> str | None:
    model = request.get("model", "")
    if request.get("reasoning_effort") == "none" and _ALWAYS_REASONING_MODEL.match(model):
        return f"Unsupported value: 'none' is not a reasoning effort of {model}."
    return None


def _find_history_error(messages: list[Json]) -> str | None:
    pending_ids: list[str] = []
    for message in messages:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in pending_ids:
                return "A message with role 'tool' must answer a preceding message's 'tool_calls'."
            pending_ids.remove(message["tool_call_id"])
        elif pending_ids:
            break
        else:
            pending_ids = [call["id"] for call in message.get("tool_calls") or ()]
    if pending_ids:
        return f"These 'tool_calls' have no tool message: {', '.join(pending_ids)}."
    return None


def convert_responses_request(body: Json) -> Json:
    """Return the Chat Completions request that is equivalent to `body`."""
    request = {key: value for key, value in body.items() if key not in _RESPONSES_ONLY_PARAMETERS}
    request["messages"] = _convert_items(_list_input_items(body))
    if instructions := body.get("instructions"):
        request["messages"].insert(0, {"role": "system", "content": instructions})
    if tools := body.get("tools"):
        request["tools"] = [_nest_fields(tool, "function") for tool in tools]
    if isinstance(tool_choice := body.get("tool_choice"), dict):
        request["tool_choice"] = _nest_fields(tool_choice, "function")
    if text_format := (body.get("text") or {}).get("format"):
        request["response_format"] = _nest_fields(text_format, "json_schema")
    if effort := (body.get("reasoning") or {}).get("effort"):
        request["reasoning_effort"] = effort
    if limit := request.pop("max_output_tokens", None):
        request["max_tokens"] = limit
    return request


def _nest_fields(value: Json, nested_type: str) -> Json:
    if value["type"] != nested_type:
        return value
    fields = {key: item for key, item in value.items() if key != "type"}
    if nested_type == "function" and fields.get("strict") is False:  # Chat Completions' default.
        del fields["strict"]
    return {"type": nested_type, nested_type: fields}


def _list_input_items(body: Json) -> list[Json]:
    items = body["input"]
    return [{"role": "user", "content": items}] if isinstance(items, str) else list(items)


def _convert_items(items: list[Json]) -> list[Json]:
    messages: list[Json] = []
    for item in items:
        match item.get("type", "message"):
            case "message":
                content = item["content"]
                if item["role"] == "assistant" and not isinstance(content, str):
                    content = "".join(part.get("text", "") for part in content)
                messages.append({"role": item["role"], "content": _convert_content(content)})
            case "function_call":
                if not messages or messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": None})
                function = {"name": item["name"], "arguments": item["arguments"]}
                call = {"type": "function", "id": item["call_id"], "function": function}
                messages[-1].setdefault("tool_calls", []).append(call)
            case "function_call_output":
                output = _convert_content(item["output"])
                messages.append(
                    {"role": "tool", "tool_call_id": item["call_id"], "content": output}
                )
    return messages


def _convert_content(content: str | list[Json]) -> str | list[Json]:
    return content if isinstance(content, str) else [_convert_part(part) for part in content]


def _convert_part(part: Json) -> Json:
    match part["type"]:
        case "input_text":
            return {"type": "text", "text": part["text"]}
        case "input_image":
            return {"type": "image_url", "image_url": {"url": part.get("image_url")}}
        case "input_file":
            return _nest_fields(part | {"type": "file"}, "file")
    return part
