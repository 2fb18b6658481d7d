"""The Responses API, through langchain-openai's request and event conversion."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage

from rillet.errors import SetupError
from rillet.llm import compat
from rillet.llm.accumulator import ResponseAccumulator
from rillet.llm.capabilities import EndpointCapabilities
from rillet.llm.errors import ModelRequestError
from rillet.llm.opaque_fields import get_opaque_fields

_ENCRYPTED_REASONING = "reasoning.encrypted_content"


def build_responses_body(
    messages: Sequence[BaseMessage], options: dict[str, Any], capabilities: EndpointCapabilities
) -> dict[str, Any]:
    if options.get("stop"):  # langchain-openai would drop it silently.
        raise SetupError("The Responses API has no stop option. Remove it, or use another API.")
    for tool in options.get("tools", ()):
        if tool["type"] != "function":
            raise SetupError(
                f"ChatModel supports only function tools, got {tool['type']!r}. Use ChatOpenAI."
            )
    options = {"store": False} | options
    reasoning = {"summary": "auto"} if capabilities.accepts_reasoning_summary else {}
    if effort := options.pop("reasoning_effort", None):
        reasoning["effort"] = effort
    if reasoning := reasoning | options.get("reasoning", {}):
        options["reasoning"] = reasoning
    if capabilities.returns_encrypted_reasoning:
        options["include"] = sorted({*options.get("include", ()), _ENCRYPTED_REASONING})

    body = compat.convert_options_to_responses(options)
    for message in messages:
        if isinstance(message, AIMessage):
            fields = get_opaque_fields(message, body["model"])
            if capabilities.accepts_encrypted_reasoning:
                body["input"] += fields.get("reasoning_items", ())
            if isinstance(text := message.content, str):
                block = {"type": "text", "text": text, "phase": fields.get("phase")}
                message = AIMessage([block] if text else [], tool_calls=message.tool_calls)
        body["input"] += compat.convert_message_to_responses(message)
    return body


class ResponsesEventHandler:
    """Adds the events of one stream to `response`."""

    def __init__(self, response: ResponseAccumulator) -> None:
        self._response = response
        self._converter = compat.ResponsesEventConverter()
        self._started_ids: set[str | None] = set()
        self._finished_ids: set[str | None] = set()
        self._text_by_item_id: dict[str | None, list[str]] = {}

    def add_event(self, event: dict[str, Any]) -> None:
        match event.get("type"):
            # The converter would only wrap the delta in two Pydantic objects, once per token.
            case "response.output_text.delta" | "response.refusal.delta":
                self._add_text(event.get("item_id"), event["delta"])
            case "response.reasoning_text.delta":  # Open-weight models. The converter lacks it.
                self._response.add_reasoning(event["delta"])
            case "response.output_item.added":
                self._start_item(event)
            case "response.output_item.done":
                self._finish_item(event["item"], event.get("output_index"))
            case "response.completed" | "response.incomplete":
                self._finish_response(event["response"])
            case None if event.get("object") == "response":  # A server that does not stream.
                self._finish_response(event)
            case _:
                self._convert_event(event)

    def _add_text(self, item_id: str | None, delta: str) -> None:
        if item_id not in self._text_by_item_id and self._text_by_item_id:
            self._response.add_text("\n\n")  # Commentary and the final answer are separate items.
        self._text_by_item_id.setdefault(item_id, []).append(delta)
        self._response.add_text(delta)

    def _start_item(self, event: dict[str, Any]) -> None:
        self._started_ids.add(event["item"].get("id"))
        self._convert_event(event)
        if event["item"]["type"] == "reasoning":
            self._response.is_reasoning = True

    def _finish_item(self, item: dict[str, Any], output_index: int | None) -> None:
        """Add what the deltas lacked, and fail if they contradict the completed item."""
        response, item_id = self._response, item.get("id")
        if item_id in self._finished_ids:
            return
        self._finished_ids.add(item_id)
        event = {"item": item, "output_index": output_index}
        if item_id not in self._started_ids:
            self._start_item(event | {"type": "response.output_item.added"})
        self._convert_event(event | {"type": "response.output_item.done"})
        if item["type"] == "function_call":
            if self._converter.arguments_by_item_id[item["id"]] != item["arguments"]:
                raise ModelRequestError("model_cut_off")
            if item.get("status") == "incomplete":
                response.set_finish_reason("length")
        elif item["type"] == "message":
            parts = item.get("content") or ()
            text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
            streamed_text = "".join(self._text_by_item_id.get(item_id, ()))
            if text.startswith(streamed_text) and text != streamed_text:
                self._add_text(item_id, text.removeprefix(streamed_text))
            if phase := item.get("phase"):
                response.opaque_fields["phase"] = phase

    def _finish_response(self, body: dict[str, Any]) -> None:
        # Some gateways give the items new ids here, so only later items are taken as new.
        for index, item in list(enumerate(body.get("output") or ()))[len(self._finished_ids) :]:
            self._finish_item(item, index)
        # Without its items, since the converter would parse their arguments leniently.
        event = {"type": "response.completed", "response": body | {"output": []}}
        if chunk := self._converter.convert_event(event):
            self._response.usage = dict(chunk.usage_metadata or {})
            reason = chunk.response_metadata.get("normalized_finish_reason", "other")
            if self._response.finish_reason is None or reason != "stop":
                self._response.finish_reason = reason

    def _convert_event(self, event: dict[str, Any]) -> None:
        if chunk := self._converter.convert_event(event):
            self._add_chunk(chunk)

    def _add_chunk(self, chunk: AIMessageChunk) -> None:
        response = self._response
        for call in chunk.tool_call_chunks:
            function = {"name": call.get("name"), "arguments": call.get("args")}
            fragment = {"index": call["index"], "id": call.get("id"), "function": function}
            response.add_call_fragment(fragment)
        for block in chunk.content:
            if not isinstance(block, dict) or block["type"] != "reasoning":
                continue
            for part in block.get("summary") or ():
                if "id" in block and str(response.reasoning):  # The start of a summary part.
                    response.add_reasoning("\n\n")
                response.add_reasoning(part["text"])
            if block.get("encrypted_content"):  # The block has no summary, so no readable text.
                item = {key: value for key, value in block.items() if key != "index"}
                response.opaque_fields.setdefault("reasoning_items", []).append(item)
