"""Encodes a scripted reply for the Responses API.

Each Chat Completions chunk becomes one frame of events, so `hold_after` and `cut_after` count the
same on both APIs.
"""

import json
import uuid
from collections.abc import Iterator

from rillet.local.model_requests import encrypt_reasoning
from rillet.local.reply import Json, Reply

_INCOMPLETE_REASONS = {"length": "max_output_tokens", "content_filter": "content_filter"}


class ResponsesEncoder:
    """Encodes `reply` for the Responses `body`, whose Chat Completions form is `request`."""

    def __init__(self, reply: Reply, body: Json, request: Json) -> None:
        self._chunks = reply.list_chunks(request | {"stream_options": {"include_usage": True}})
        self._has_summary = bool((body.get("reasoning") or {}).get("summary"))
        self._items: list[Json] = []
        self._open_items: dict[object, Json] = {}
        self._events: list[Json] = []
        self._event_count = 0
        self._response: Json = {
            "id": f"resp_{uuid.uuid4().hex}",
            "object": "response",
            "created_at": 0,
            "model": body.get("model", ""),
            "status": "in_progress",
            "output": self._items,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }

    def build_response(self) -> Json:
        """Return the body for a request that does not stream."""
        list(self.iterate_frames())
        return self._response

    def iterate_frames(self) -> Iterator[bytes]:
        self._add_event("created", response=self._response | {"output": []})
        for chunk in self._chunks:
            if isinstance(chunk, bytes):
                yield chunk
            elif isinstance(chunk, str):
                yield b":\n\n" if chunk == "[DONE]" else f"data: {chunk}\n\n".encode()
            else:
                self._add_chunk(chunk)
                events, self._events = self._events, []
                lines = (f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
                yield "".join(lines).encode() or b":\n\n"
        yield b":\n\n"  # In the position of `[DONE]`.

    def _add_chunk(self, chunk: Json) -> None:
        if "type" in chunk:
            self._events.append(chunk)
        elif "error" in chunk:
            self._events.append({"type": "error", "error": chunk["error"]})
        for choice in chunk.get("choices") or ():
            delta = choice.get("delta") or {}
            if reasoning := delta.get("reasoning_content") or delta.get("reasoning"):
                self._add_reasoning(reasoning)
            if text := delta.get("content"):
                self._add_text(text)
            for fragment in delta.get("tool_calls") or ():
                self._add_call_fragment(fragment)
            if reason := choice.get("finish_reason"):
                self._finish_response(reason)

    def _add_reasoning(self, delta: str) -> None:
        item = self._open_items.get("reasoning") or self._open_item("reasoning", "rs", summary=[])
        if self._has_summary:
            if not item["summary"]:
                part = {"type": "summary_text", "text": ""}
                self._add_item_event(
                    "reasoning_summary_part.added", item, summary_index=0, part=part
                )
                item["summary"] = [dict(part)]
            item["summary"][0]["text"] += delta
            self._add_item_event("reasoning_summary_text.delta", item, summary_index=0, delta=delta)

    def _add_text(self, delta: str) -> None:
        if not (item := self._open_items.get("message")):
            item = self._open_item("message", "msg", role="assistant", content=[])
            part = {"type": "output_text", "text": "", "annotations": []}
            self._add_item_event("content_part.added", item, content_index=0, part=part)
            item["content"] = [dict(part)]
        item["content"][0]["text"] += delta
        self._add_item_event("output_text.delta", item, content_index=0, delta=delta, logprobs=[])

    def _add_call_fragment(self, fragment: Json) -> None:
        function, index = fragment.get("function") or {}, fragment.get("index") or 0
        item, call_id = self._open_items.get(index), fragment.get("id")
        if item and call_id and call_id != item["call_id"]:
            self._close_item(index)
            item = None
        if item is None:
            call_id, name = call_id or f"call_{len(self._items)}", function.get("name") or ""
            item = self._open_item(
                "function_call", "fc", index, call_id=call_id, name=name, arguments=""
            )
        if delta := function.get("arguments"):
            item["arguments"] += delta
            self._add_item_event("function_call_arguments.delta", item, delta=delta)

    def _open_item(self, item_type: str, prefix: str, key: object = None, **fields: object) -> Json:
        for open_key in self._open_items.keys() & {"reasoning", "message"}:
            self._close_item(open_key)
        item = {
            "type": item_type,
            "id": f"{prefix}_{uuid.uuid4().hex}",
            "status": "in_progress",
        } | fields
        self._add_event("output_item.added", output_index=len(self._items), item=dict(item))
        self._items.append(item)
        self._open_items[item_type if key is None else key] = item
        return item

    def _close_item(self, key: object, status: str = "completed") -> None:
        item = self._open_items.pop(key)
        item["status"] = status
        if item["type"] == "reasoning":
            item["encrypted_content"] = encrypt_reasoning(item["id"])
        elif item["type"] == "message":
            text = item["content"][0]["text"]
            self._add_item_event("output_text.done", item, content_index=0, text=text, logprobs=[])
        else:
            fields = {"name": item["name"], "arguments": item["arguments"]}
            self._add_item_event("function_call_arguments.done", item, **fields)
        self._add_event("output_item.done", output_index=self._items.index(item), item=item)

    def _finish_response(self, reason: str) -> None:
        status = "completed" if reason in ("stop", "tool_calls") else "incomplete"
        for key in list(self._open_items):
            self._close_item(key, status)
        if reason in _INCOMPLETE_REASONS:
            self._response["incomplete_details"] = {"reason": _INCOMPLETE_REASONS[reason]}
        elif status != "completed":
            status, self._response["error"] = "failed", {"code": "server_error", "message": reason}
        for chunk in self._chunks:
            if isinstance(chunk, dict) and (usage := chunk.get("usage")):
                self._response["usage"] = {
                    "input_tokens": usage.get("prompt_tokens"),
                    "output_tokens": usage.get("completion_tokens"),
                    "total_tokens": usage.get("total_tokens"),
                    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                    "output_tokens_details": {"reasoning_tokens": 0},
                }
        self._response["status"] = status
        self._add_event(status, response=self._response)

    def _add_item_event(self, suffix: str, item: Json, /, **fields: object) -> None:
        self._add_event(suffix, item_id=item["id"], output_index=self._items.index(item), **fields)

    def _add_event(self, suffix: str, /, **fields: object) -> None:
        event = {"type": f"response.{suffix}", "sequence_number": self._event_count}
        self._events.append(event | fields)
        self._event_count += 1
