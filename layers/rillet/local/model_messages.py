"""Anthropic's Messages API for the scripted model: request conversion and response encoding."""

import json
from collections.abc import Iterator

from rillet.local.reply import Json, Reply

_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}
_CONVERTED_PARAMETERS = {"system", "tools", "tool_choice", "output_config"}


def convert_messages_request(body: Json) -> Json:
    """Return the Chat Completions request that is equivalent to `body`."""
    request = {key: value for key, value in body.items() if key not in _CONVERTED_PARAMETERS}
    request["messages"] = [
        converted for message in body["messages"] for converted in _convert_message(message)
    ]
    if system := body.get("system"):
        request["messages"].insert(0, {"role": "system", "content": _join_text(system)})
    if tools := body.get("tools"):
        request["tools"] = [_convert_tool(tool) for tool in tools]
    match body.get("tool_choice"):
        case {"type": "tool", "name": name}:
            request["tool_choice"] = {"type": "function", "function": {"name": name}}
        case {"type": choice}:
            request["tool_choice"] = "required" if choice == "any" else choice
    if output_format := (body.get("output_config") or {}).get("format"):
        json_schema = {"name": "output", "schema": output_format["schema"]}
        request["response_format"] = {"type": "json_schema", "json_schema": json_schema}
    return request


def _convert_tool(tool: Json) -> Json:
    if "input_schema" not in tool:  # A tool that Anthropic runs.
        return tool
    function = {"name": tool["name"], "description": tool.get("description", "")}
    return {"type": "function", "function": function | {"parameters": tool["input_schema"]}}


def _convert_message(message: Json) -> Iterator[Json]:
    content = message["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    calls, has_results = [], False
    for block in blocks:
        if block["type"] == "tool_result":
            has_results = True
            result = _join_text(block.get("content", ""))
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": result}
        elif block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": json.dumps(block["input"])}
            calls.append({"type": "function", "id": block["id"], "function": function})
    text = _join_text(blocks)
    if calls:
        yield {"role": message["role"], "content": text or None, "tool_calls": calls}
    elif text or not has_results:
        yield {"role": message["role"], "content": text}


def _join_text(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "".join(b.get("text", "") for b in content)


class MessagesEncoder:
    def __init__(self, reply: Reply, request: Json) -> None:
        self._reply = reply
        self._request = request

    def build_response(self) -> Json:
        completion = self._reply.build_completion(self._request)
        [choice], usage = completion["choices"], completion["usage"] or {}
        content: list[Json] = []
        if self._reply.reasoning:
            content.append({"type": "thinking", "thinking": self._reply.reasoning, "signature": ""})
        if self._reply.text:
            content.append({"type": "text", "text": self._reply.text})
        for call in choice["message"].get("tool_calls", ()):
            content.append(_build_tool_block(call) | {"input": _parse_arguments(call)})
        return {
            "id": self._request["id"].replace("chatcmpl-", "msg_"),
            "type": "message",
            "role": "assistant",
            "model": completion["model"],
            "content": content,
            "stop_reason": _STOP_REASONS.get(choice["finish_reason"], choice["finish_reason"]),
            "stop_sequence": None,
            "usage": {
                "input_tokens": usage.get("prompt_tokens", 0),
                "output_tokens": usage.get("completion_tokens", 0),
            },
        }

    def iterate_frames(self) -> Iterator[bytes]:
        """Yield one frame for each chunk of the reply, so that its chunk counts apply."""
        message = self.build_response()
        start: Json = message | {"content": [], "stop_reason": None}
        frame = _encode_event("message_start", message=start)
        index, block_type = -1, None
        for chunk in self._reply.list_chunks(self._request):
            if not isinstance(chunk, dict):
                yield chunk if isinstance(chunk, bytes) else f"data: {chunk}\n\n".encode()
                continue
            for block, delta in _convert_chunk(chunk):
                if block["type"] != block_type or "id" in block:
                    if block_type:
                        frame += _encode_event("content_block_stop", index=index)
                    index, block_type = index + 1, block["type"]
                    frame += _encode_event("content_block_start", index=index, content_block=block)
                frame += _encode_event("content_block_delta", index=index, delta=delta)
            if frame:
                yield frame
            frame = b""
        if block_type:
            frame += _encode_event("content_block_stop", index=index)
        stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        frame += _encode_event("message_delta", delta=stop, usage=message["usage"])
        yield frame + _encode_event("message_stop")


def _convert_chunk(chunk: Json) -> Iterator[tuple[Json, Json]]:
    """Yield the initial form of each content block that `chunk` extends, and the delta."""
    for choice in chunk.get("choices", ()):
        delta = choice.get("delta", {})
        if reasoning := delta.get("reasoning_content"):
            block = {"type": "thinking", "thinking": "", "signature": ""}
            yield block, {"type": "thinking_delta", "thinking": reasoning}
        if text := delta.get("content"):
            yield {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
        for call in delta.get("tool_calls", ()):
            fragment = {"type": "input_json_delta", "partial_json": call["function"]["arguments"]}
            yield _build_tool_block(call) if "id" in call else {"type": "tool_use"}, fragment


def _build_tool_block(call: Json) -> Json:
    return {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": {}}


def _parse_arguments(call: Json) -> object:
    try:
        return json.loads(call["function"]["arguments"])
    except ValueError:
        return call["function"]["arguments"]


def _encode_event(event_type: str, **fields: object) -> bytes:
    return f"event: {event_type}\ndata: {json.dumps({'type': event_type} | fields)}\n\n".encode()
