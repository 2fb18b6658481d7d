import threading

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pydantic import ValidationError

from rillet.errors import RilletError
from rillet.llm.finish_reasons import get_finish_error
from rillet.llm.listener import event_sink
from rillet.llm.middleware import LoopLimitMiddleware
from rillet.llm.opaque_fields import filter_message
from rillet.settings import Settings
from rillet.testing import Reply
from tests.support.model_streams import (
    TOOLS,
    RecordingListener,
    build_call_chunk,
    build_chunk,
    build_error_body,
    build_text_chunks,
    create_chat_model,
)

SIGNATURE = {"google": {"thought_signature": "abc"}}
CALL = {"id": "a", "name": "clock", "args": {}}
both_apis = pytest.mark.parametrize("name", ["main", "gpt-6-luna"])


def test_thought_signature_is_sent_back(scripted_model):
    call = build_call_chunk("{}", "clock", id="a", extra_content=SIGNATURE)
    scripted_model.script(Reply(chunks=[call, build_chunk("tool_calls")]), "Noon")
    message = create_chat_model(scripted_model).invoke("Go")
    restored = AIMessage.model_validate_json(message.model_dump_json())
    create_chat_model(scripted_model).invoke(["Go", restored, ToolMessage("12", tool_call_id="a")])
    assert scripted_model.requests[1]["messages"][1]["tool_calls"][0]["extra_content"] == SIGNATURE


def test_filter_skips_only_opaque_fields():
    def mask_text(value):
        if isinstance(value, dict):
            return {key: mask_text(item) for key, item in value.items()}
        return "*" if value == "abc" else value

    message = AIMessage(
        [{"type": "reasoning", "encrypted_content": "abc", "text": "abc"}],
        additional_kwargs={"tool_calls": [{"extra_content": SIGNATURE}], "note": "abc"},
        tool_calls=[CALL | {"args": {"signature": "abc"}}],
    )
    filter_message(message, mask_text)
    assert message.content == [{"type": "reasoning", "encrypted_content": "abc", "text": "*"}]
    assert message.additional_kwargs == {"tool_calls": [{"extra_content": SIGNATURE}], "note": "*"}
    assert message.tool_calls[0]["args"] == {"signature": "*"}


def test_roles_alternate_after_unfinished_turns(scripted_model):
    tool_round = [AIMessage("", tool_calls=[CALL]), ToolMessage("12", tool_call_id="a")]
    create_chat_model(scripted_model).invoke(["One", "Two", *tool_round, "Three"])
    roles = [message["role"] for message in scripted_model.requests[0]["messages"]]
    assert roles == ["user", "assistant", "user", "assistant", "tool", "assistant", "user"]


@pytest.mark.parametrize(("name", "is_trimmed"), [("gpt-6-luna", False), ("main", True)])
def test_trimming_uses_model_window_and_emits_status(scripted_model, name, is_trimmed):
    scripted_model.script("Yes")
    history = ["Never ship to Oslo", *[AIMessage("Noted"), HumanMessage("x" * 100_000)] * 7]
    events = []
    with event_sink.set(events.append):
        create_chat_model(scripted_model, model=name).invoke(history)
    assert ("Oslo" not in scripted_model.requests[0]["messages"][0]["content"]) == is_trimmed
    assert ["oldest messages were left out" in e.content for e in events] == [True] * is_trimmed


def test_unexplained_rejection_of_large_request_is_probed(scripted_model):
    rejection = Reply(status=400, body=build_error_body("Bad request"))
    scripted_model.respond = lambda body: rejection if len(str(body)) > 30_000 else "Fine"
    history = [HumanMessage("word " * 1000), AIMessage("Noted")] * 20
    assert create_chat_model(scripted_model).invoke([*history, "Last"]).text == "Fine"


@pytest.mark.parametrize("value", ["128.000", "128,000", "128"])
def test_mistyped_context_tokens_is_rejected(monkeypatch, value):
    monkeypatch.setenv("RILLET_CONTEXT_TOKENS", value)
    with pytest.raises(ValidationError, match="context_tokens"):
        Settings()


@pytest.mark.parametrize(
    "deltas",
    [
        ["Count", ".</th", "ink>Three."],
        [[{"type": "thinking", "thinking": [{"type": "text", "text": "Count."}]}], "Three."],
    ],
)
def test_reasoning_is_kept_out_of_the_answer(scripted_model, deltas):
    scripted_model.script(Reply(chunks=build_text_chunks(*deltas)))
    listener = RecordingListener()
    message = create_chat_model(scripted_model).invoke("Go", listener.config)
    assert (message.text, listener.text, listener.reasoning) == ("Three.", "Three.", "Count.")


@both_apis
def test_silent_reasoning_outlasts_stall_timeout(scripted_model, name):
    scripted_model.script(reply := Reply("Yes", reasoning="Hm", hold_after=1))
    threading.Timer(1.5, reply.release).start()
    model = create_chat_model(scripted_model, model=name, stream_chunk_timeout=1, max_retries=0)
    assert model.invoke("Go").text == "Yes"


@both_apis
def test_empty_response_after_text_and_tool_result_completes(scripted_model, name):
    scripted_model.script("")
    history = ["Go", AIMessage("Saved.", tool_calls=[CALL]), ToolMessage("ok", tool_call_id="a")]
    message = create_chat_model(scripted_model, model=name, max_retries=0).invoke(history)
    assert (message.text, get_finish_error(message)) == ("", None)


@both_apis
def test_rejection_has_diagnostics_without_the_key(scripted_model, name):
    body = build_error_body("Invalid schema for function 'refund': a-long-api-key", code="bad")
    scripted_model.script(Reply(status=400, body=body, headers={"x-request-id": "req_1"}))
    with pytest.raises(RilletError) as raised:
        create_chat_model(scripted_model, model=name, api_key="a-long-api-key").invoke("Go")
    assert "RILLET_MODEL" not in raised.value.message
    assert raised.value.diagnostics == {
        "provider_message": "Invalid schema for function 'refund': [key]",
        "provider_code": "bad",
        "provider_request_id": "req_1",
        "status": 400,
    }


def test_too_many_calls_error_names_the_limit(scripted_model):
    scripted_model.script(Reply(calls=[("clock", {})] * 129))
    with pytest.raises(RilletError, match="limit of 128 tool calls"):
        create_chat_model(scripted_model, max_retries=0).bind_tools(TOOLS).invoke("Go")


def test_round_limit_uses_count_from_the_run(scripted_model):
    scripted_model.script(Reply(calls=[("clock", {})]))
    middleware = [LoopLimitMiddleware(3, count_rounds=lambda: 3)]
    agent = create_agent(create_chat_model(scripted_model), middleware=middleware)
    message = agent.invoke({"messages": "Go"})["messages"][-1]
    assert get_finish_error(message).code == "tool_round_limit"
