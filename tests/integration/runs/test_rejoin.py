from concurrent.futures import ThreadPoolExecutor

import pytest

from rillet.testing import Fault, Reply
from tests.support.api_client import get_event_types, get_text
from tests.support.helpers import wait_until

ANSWER = "One 😀 two 三四 five six seven eight nine ten."


def test_run_survives_disconnect_and_serves_several_subscribers(stack, user):
    stack.model.script(reply := Reply(ANSWER, hold_after=4))
    first = user.start_chat("go")
    first.wait_for_text("two")
    first.disconnect()
    resumed, replayed = user.join_run(first.run_path, first.last_id), user.join_run(first.run_path)
    replayed.wait_for_text("two")  # A subscriber gets text while the run is still going.
    reply.release()

    assert (
        get_text(first.events + resumed.read_to_end()) == get_text(replayed.read_to_end()) == ANSWER
    )
    assert (
        get_event_types(first.events + resumed.events)
        == get_event_types(replayed.events)
        == ["start", "message", "done"]
    )
    assert resumed.last_id == replayed.last_id


def test_rejoin_after_any_event_returns_exactly_the_remainder(stack, user):
    stack.model.script(Reply("Let me see. ", [("record", {"label": "a"})], "Hm, hm."), ANSWER)
    live = user.start_chat("go")
    events = live.read_to_end()

    def split_deltas(events):
        return [character for event in events for character in event.get("delta") or [event]]

    for index, event_id in enumerate(live.ids[:-1]):
        assert split_deltas(user.join_run(live.run_path, event_id).read_to_end()) == split_deltas(
            events[index + 1 :]
        )
    assert user.join_run(live.run_path, live.last_id).status == 410


def test_tokens_stream_while_log_write_is_blocked(stack, user):
    stack.model.script(reply := Reply(ANSWER, hold_after=2))
    stream = user.start_chat("go")
    stream.wait_for_text("One")
    blocked = []

    def block_log_writes(request):
        if request.operation == "PutItem" and request.body["Item"]["SK"]["S"].startswith("RUN#"):
            blocked.append(request)
            wait_until(lambda: ANSWER in get_text(stream.events))

    stack.host.intercept = block_log_writes
    wait_until(lambda: blocked)
    reply.release()
    assert stream.read_to_end()[-1]["reason"] == "completed"


@pytest.mark.parametrize("event_id", ["abc", "1", "-1-2", "1-2-3", "1-" + "9" * 40])
def test_malformed_event_id_returns_400(stack, user, event_id):
    live = user.start_chat("hi")
    live.read_to_end()
    assert user.join_run(live.run_path, event_id).problem["code"] == "invalid_event_id"


def test_unknown_thread_or_run_returns_404(stack, user):
    run_id = user.chat("hi")[0]["run_id"]
    for run_path in (f"nope/runs/{run_id}", "t/runs/nope", f"t/runs/1{run_id}", "t/runs/1-000"):
        assert user.join_run(f"/api/threads/{run_path}").status == 404
        assert user.post(f"/api/threads/{run_path}/cancel").status_code == 404


def test_concurrent_posts_with_one_idempotency_key_share_one_run(stack, user):
    stack.model.script(ANSWER)
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: user.read_run(user.start_chat("go", None, "k")), range(3)))
    runs.append(user.start_chat("go", None, "k").read_to_end())

    assert len({events[0]["run_id"] for events in runs}) == 1
    assert {get_text(events) for events in runs} == {ANSWER}
    assert len(stack.model.requests) == len(user.get("/api/threads")["threads"]) == 1
    assert user.start_chat("other", None, "k").problem["code"] == "idempotency_key_reused"


def test_run_completes_when_every_write_loses_its_response(stack, user):
    seen = set()

    def lose_first_response(request):
        if request.service == "dynamodb" and str(request.body) not in seen:
            seen.add(str(request.body))
            return Fault.lose_reply()
        return None

    stack.host.intercept = lose_first_response
    stack.model.script(Reply(calls=[("record", {"label": "a"})]), ANSWER)
    events = user.chat("go")
    assert get_event_types(events) == ["start", "tool_call", "tool_result", "message", "done"]
    assert user.get_messages() == [("user", "go"), ("tool", "did a"), ("assistant", ANSWER)]
    assert len(stack.get_effects()) == 1
