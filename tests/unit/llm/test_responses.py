import json

import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from rillet.errors import RilletError, SetupError
from rillet.llm.finish_reasons import get_finish_error
from rillet.local.model_events import ResponsesEncoder
from rillet.structured.extract import extract
from rillet.testing import Reply
from tests.support.model_streams import (
    TOOLS,
    RecordingListener,
    build_error_body,
    create_chat_model,
    get_calls,
)

CALLS = [("pay", {"n": 1}), ("clock", {})]


def create_model(server, model="gpt-6-luna", **options):
    return create_chat_model(server, model=model, **options).bind_tools(TOOLS)


def build_history(message):
    results = (ToolMessage("ok", tool_call_id=call["id"]) for call in message.tool_calls)
    return [HumanMessage("Go"), message, *results]


def get_apis(server):
    return ["responses" if "input" in body else "chat" for body in server.raw_requests]


def test_scripted_events_are_valid_for_the_sdk():
    reply = Reply("On it.", calls=CALLS, reasoning="Pay first.")
    encoder = ResponsesEncoder(reply, {"reasoning": {"summary": "auto"}}, {"messages": []})
    lines = b"".join(encoder.iterate_frames()).splitlines()
    adapter = TypeAdapter(ResponseStreamEvent)
    events = [adapter.validate_json(line[6:]) for line in lines if line.startswith(b"data:")]
    assert events[-1].response.output_text == "On it."


@pytest.mark.parametrize("name", ["gpt-6-luna", "gpt-6.1-sol", "openai/gpt-5.6-terra"])
def test_tool_round_sends_encrypted_reasoning_back(scripted_model, name):
    scripted_model.script(Reply("On it.", calls=CALLS, reasoning="Pay first."), "Done.")
    listener, model = (
        RecordingListener(),
        create_model(scripted_model, name, reasoning_effort="low"),
    )
    message = model.invoke("Go", listener.config)
    assert (listener.text, listener.reasoning, get_calls(message)) == (
        "On it.",
        "Pay first.",
        CALLS,
    )
    assert message.usage_metadata["output_tokens"] == 9
    assert model.invoke(build_history(message)).text == "Done."
    body = scripted_model.raw_requests[-1]
    assert (body["store"], body["reasoning"]) == (False, {"summary": "auto", "effort": "low"})
    assert [item["type"] for item in body["input"][1:4]] == [
        "reasoning",
        "message",
        "function_call",
    ]


def test_reasoning_items_are_not_sent_to_another_model(scripted_model):
    scripted_model.script(Reply(calls=CALLS, reasoning="Hm"), "Done.")
    history = build_history(create_model(scripted_model).invoke("Go"))
    create_model(scripted_model, "gpt-6.1-sol").invoke(history)
    assert "encrypted_content" not in json.dumps(scripted_model.raw_requests[-1]["input"])


def test_rejected_reasoning_items_are_omitted(scripted_model):
    scripted_model.script(Reply(calls=CALLS, reasoning="Hm"), "Done.")
    model = create_model(scripted_model)
    message = model.invoke("Go")
    message.response_metadata["rillet_opaque_fields"]["reasoning_items"][0]["id"] = "rs_other"
    assert model.invoke(build_history(message)).text == "Done."
    assert len(scripted_model.requests) == 3


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (Reply(calls=[("pay", '{"n": "pay 10')]), "invalid_tool_call"),
        (Reply(calls=[("pay", "[1]")]), "invalid_tool_call"),
        (Reply(calls=[("pay", '{"n":1,"n":2}')]), "invalid_tool_call"),
        (Reply(calls=CALLS * 65), "invalid_tool_call"),
        (Reply(calls=CALLS, finish="length"), "output_limit"),
        (Reply(calls=CALLS, cut_after=5), "model_cut_off"),
        (Reply(calls=CALLS, finish="error"), "model_unavailable"),
        (Reply(reasoning="Hm"), "model_empty"),
    ],
)
def test_incomplete_or_malformed_response_raises(scripted_model, reply, code):
    scripted_model.respond = lambda body: reply
    with pytest.raises(RilletError) as raised:
        create_model(scripted_model, max_retries=1).invoke("Go")
    assert (raised.value.code, get_apis(scripted_model)) == (code, ["responses"] * 2)


@pytest.mark.parametrize(
    ("finish", "code"), [("length", "output_limit"), ("content_filter", "content_filter")]
)
def test_stopped_answer_has_finish_error(scripted_model, finish, code):
    scripted_model.script(Reply("So far", finish=finish))
    message = create_model(scripted_model).invoke("Go")
    assert (message.text, get_finish_error(message).code) == ("So far", code)


def test_non_streaming_response_is_accepted(scripted_model):
    body = ResponsesEncoder(Reply("On it.", calls=CALLS), {}, {"messages": []}).build_response()
    scripted_model.script(Reply(body=body))
    message = create_model(scripted_model, max_retries=0).invoke("Go")
    assert (message.text, get_calls(message)) == ("On it.", CALLS)


def test_structured_output_uses_text_format(scripted_model):
    scripted_model.script('{"a": 1', '{"a": 10}')
    model = create_chat_model(scripted_model, use_responses_api=True)
    assert extract(model, "Ten", ["a"]) == {"a": 10}
    assert scripted_model.raw_requests[0]["text"]["format"]["type"] == "json_schema"


@pytest.mark.parametrize(
    ("name", "status", "text", "expected"),
    [
        ("gpt-6-luna", 404, "Not Found", ["responses", "chat", "chat"]),
        ("alias", 400, "Use /v1/responses instead.", ["chat", "responses", "responses"]),
        ("gpt-6-luna", 400, "Verify to generate reasoning summaries", ["responses"] * 3),
    ],
)
def test_working_api_is_learned_once(scripted_model, name, status, text, expected):
    scripted_model.script(Reply(status=status, body=build_error_body(text)), "One", "Two")
    model = create_model(scripted_model, name, max_retries=0)
    assert [model.invoke("Go").text for _ in range(2)] == ["One", "Two"]
    assert get_apis(scripted_model) == expected


def test_chat_completions_rejects_tools_for_always_reasoning_model(scripted_model):
    with pytest.raises(RilletError) as raised:
        create_model(scripted_model, "gpt-6.1-sol", use_responses_api=False).invoke("Go")
    assert "/v1/responses" in raised.value.diagnostics["provider_message"]


@pytest.mark.parametrize("options", [{"n": 2}, {"logprobs": True}, {"stop": ["."]}])
def test_unsupported_option_is_named(scripted_model, options):
    with pytest.raises(ValueError, match=rf"(support|no) {next(iter(options))}\b"):
        create_model(scripted_model, **options).invoke("Go")
    with pytest.raises(SetupError):
        create_model(scripted_model).invoke("Go", **options)


def test_arguments_that_contradict_the_completed_item_are_rejected(scripted_model):
    item = {"type": "function_call", "id": "fc", "call_id": "a", "name": "pay"}
    events = [
        {"type": f"response.output_item.{stage}", "output_index": 0, "item": item | fields}
        for stage, fields in [
            ("added", {"arguments": '{"n":1}'}),
            ("done", {"arguments": '{"n":10}'}),
        ]
    ]
    completed = {"type": "response.completed", "response": {"status": "completed"}}
    scripted_model.script(Reply(chunks=[*events, completed]))
    with pytest.raises(RilletError, match="interrupted"):
        create_model(scripted_model, max_retries=0).invoke("Go")
