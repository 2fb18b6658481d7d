import json
import re

import pytest

from rillet import Agent
from rillet.testing import Reply
from tests.support.api_client import get_event_types, get_text
from tests.support.helpers import filter_events, wait_until


def test_chat_streams_events_in_order_without_tool_call_text(stack, user):
    stack.model.script(Reply("Checking. ", calls=[("record", {"label": "a"})]), "All done now.")
    stream = user.start_chat("hello")
    events = stream.read_to_end()

    assert get_event_types(events) == [
        "start",
        "message",
        "tool_call",
        "tool_result",
        "message",
        "done",
    ]
    assert events[1]["type"] == "status"
    assert get_text(events) == "Checking. All done now."
    assert events[-1]["reason"] == "completed"
    assert events[-1]["usage"]["total_tokens"] > 0
    raw_stream = b"".join(line for _, line in stream.lines)
    assert re.fullmatch(rb"(: ping\n\n|id: \S+\ndata: \{[^\r\n]*\}\n\n)+", raw_stream)
    assert stream.headers["X-Accel-Buffering"] == "no"
    assert "no-transform" in stream.headers["Cache-Control"]


def test_stream_sends_text_and_heartbeats_before_model_finishes(stack, user):
    stack.model.script(reply := Reply("One two three four.", hold_after=3))
    stream = user.start_chat("count")
    stream.wait_for_text("One two")
    before = len(stream.lines)
    wait_until(lambda: sum(line == b": ping\n" for _, line in stream.lines[before:]) >= 3)
    reply.release()
    assert get_text(stream.read_to_end()) == "One two three four."


def test_session_id_continues_thread_with_same_thread_id(stack, user):
    stack.model.script("你好！", "Yes.")
    user.start_chat("我叫小梅", "会话 1").read_to_end()
    user.open_stream("/api/chat", {"message": "Again?", "session_id": "会话 1"}).read_to_end()
    assert stack.get_last_prompt() == [
        ("user", "我叫小梅"),
        ("assistant", "你好！"),
        ("user", "Again?"),
    ]


def test_reasoning_is_streamed_separately_and_stored(stack, user):
    stack.model.script(Reply("4", reasoning="Two and two."))
    events = user.chat("2+2")
    assert "".join(event["delta"] for event in filter_events(events, "reasoning")) == "Two and two."
    assert user.get_thread()["messages"][1]["reasoning"] == "Two and two."


def test_truncated_model_stream_retracts_only_its_own_text(stack, user):
    stack.model.script(
        Reply("Looking 😀. ", calls=[("record", {"label": "a"})]),
        Reply("This one breaks off here.", cut_after=3),
        "Second try.",
    )
    events = user.chat("go")
    assert filter_events(events, "reset")[0]["keep"] == len("Looking 😀. ")
    assert get_text(events) == "Looking 😀. Second try."
    assert user.get_messages()[-1] == ("assistant", "Second try.")


def test_output_limit_fails_run_and_keeps_text(stack, user):
    stack.model.script(Reply("The total is", finish="length"))
    events = user.chat("sum")
    assert (get_text(events), events[-2]["code"]) == ("The total is", "output_limit")
    assert events[-1]["reason"] == "failed"


def test_tool_round_limit_fails_run_and_leaves_thread_usable(stack, user):
    stack.model.script(*(Reply(calls=[("record", {"label": str(n)})]) for n in range(6)), "Fine.")
    assert user.chat("loop")[-2]["code"] == "tool_round_limit"
    assert len(stack.get_effects()) == 5
    assert get_text(user.chat("stop")) == "Fine."


def test_invalid_api_key_error_names_setting_and_keeps_message(stack, user):
    stack.model.script(Reply(status=401), "Hello.")
    events = user.chat("first")
    assert "OPENAI_API_KEY" in events[-2]["message"]
    assert events[-1]["reason"] == "failed"
    user.chat("second")
    assert stack.get_last_prompt() == [
        ("user", "first"),
        ("assistant", "(This turn ended without an answer.)"),
        ("user", "second"),
    ]


def test_missing_table_error_names_setting(serve):
    response = serve(Agent(), RILLET_TABLE="absent").post("/api/chat", {"message": "hi"})
    assert response.status_code == 503
    assert "RILLET_TABLE" in response.json()["detail"]


def test_deployment_without_issuer_rejects_requests(serve, scripted_model):
    response = serve(Agent(), RILLET_LOCAL="").post("/api/chat", {"message": "hi"})
    assert "RILLET_JWT_ISSUER" in response.json()["detail"]
    assert not scripted_model.requests


def test_logs_and_metrics_contain_ids_but_no_user_text(stack, user):
    stack.model.script(Reply(calls=[("record", {"label": "zebra"})]), "An okapi.")
    run_id = user.chat("giraffe")[0]["run_id"]
    wait_until(lambda: any("TimeToFirstToken" in line for line in stack.host.logs))

    records = [json.loads(line) for line in stack.host.logs if line.startswith("{")]
    tool_record = next(record for record in records if record.get("message") == "Tool finished")
    assert (tool_record["thread_id"], tool_record["run_id"]) == ("t", run_id)
    metrics = next(record for record in records if "_aws" in record)
    assert {"Tokens", "ToolLatency", "Runs", "RunFailures"} <= metrics.keys()
    assert not re.search("zebra|okapi|giraffe", "\n".join(stack.host.logs))


def apply_content_filter(request):
    is_rejected = "forbidden" in json.dumps(request["messages"])
    return Reply(status=400, body={"error": "Content Exists Risk"}) if is_rejected else "Fine."


@pytest.mark.parametrize("source", ["message", "tool"])
def test_input_rejected_by_content_filter_is_not_resent(stack, user, source):
    stack.model.respond = apply_content_filter
    user.chat("first")
    if source == "tool":
        stack.model.script(Reply(calls=[("lookup", {"label": "a", "answer": "forbidden"[::-1]})]))
    assert user.chat("go" if source == "tool" else "forbidden")[-2]["code"] == "input_filter"
    assert [get_text(user.chat(message)) for message in ("third", "fourth")] == ["Fine."] * 2
    assert stack.get_last_prompt()[0] == ("user", "first")


def test_model_context_resets_if_content_filter_rejects_earlier_answer(stack, user):
    stack.model.respond = apply_content_filter
    stack.model.script("A forbidden answer.")
    end_reasons = [user.chat("hello")[-1]["reason"] for _ in range(6)]
    assert end_reasons == ["completed", *["failed"] * 3, "completed", "completed"]
