"""One writer per thread: queueing, cancellation and fencing."""

from rillet.testing import Reply
from tests.support.api_client import get_event_types, get_text
from tests.support.helpers import filter_events, wait_until

ANSWER = "One two three four five six."


def start_blocked_run(stack, user, *later_replies):
    stack.model.script(reply := Reply(ANSWER, hold_after=3), *later_replies)
    stream = user.start_chat("first")
    stream.wait_for_text("One two")
    return stream, reply


def test_message_to_busy_thread_returns_409_with_active_run(stack, user):
    stream, reply = start_blocked_run(stack, user)
    rejected = user.start_chat("second")
    assert (rejected.status, rejected.problem["run_id"]) == (409, stream.events[0]["run_id"])
    assert user.get_thread()["active_run"] == stream.events[0]["run_id"]
    reply.release()
    stream.read_to_end()


def test_queue_is_bounded_and_runs_in_order(stack, user):
    stream, reply = start_blocked_run(stack, user, *(f"Answer {index}." for index in range(10)))
    body = {"thread_id": "t", "on_busy": "enqueue", "background": True}
    responses = [user.post("/api/chat", {"message": f"q{index}", **body}) for index in range(11)]
    assert [response.status_code for response in responses] == [202] * 10 + [429]
    last = user.join_run(f"/api/threads/t/runs/{responses[9].json()['run_id']}")
    assert last.wait_for_event("status")["content"] == "Queued"
    reply.release()

    assert get_text(user.read_run(last)) == "Answer 9."
    user_messages = [content for role, content in stack.get_last_prompt() if role == "user"]
    assert user_messages == ["first", *(f"q{index}" for index in range(10))]
    assert get_text(stream.read_to_end()) == ANSWER


def test_queued_run_is_cancelled_immediately(stack, user):
    stream, reply = start_blocked_run(stack, user)
    queued = user.start_chat("second", on_busy="enqueue")
    user.post(f"{queued.run_path}/cancel")
    assert queued.read_to_end()[-1]["reason"] == "cancelled"
    reply.release()
    assert stream.read_to_end()[-1]["reason"] == "completed"
    assert len(stack.model.requests) == 1


def test_interrupt_cancels_active_run_and_keeps_its_text(stack, user):
    stream, _ = start_blocked_run(stack, user, "Instead.")
    assert get_text(user.chat("second", on_busy="interrupt")) == "Instead."
    assert stream.read_to_end()[-1]["reason"] == "cancelled"
    streamed_text = get_text(stream.events)
    assert stack.get_last_prompt() == [
        ("user", "first"),
        ("assistant", streamed_text),
        ("user", "second"),
    ]


def test_cancel_closes_model_stream_and_keeps_streamed_text(stack, user):
    stream, _ = start_blocked_run(stack, user, "Next.", "Last.")
    assert user.post(f"{stream.run_path}/cancel").status_code == 202
    assert stream.read_to_end()[-1]["reason"] == "cancelled"
    assert stream.events[-1]["usage"]["total_tokens"] > 0
    wait_until(lambda: stack.model.aborted)

    user.chat("second")
    user.chat("third")
    expected = [("user", "first"), ("assistant", get_text(stream.events)), ("user", "second")]
    assert stack.get_last_prompt() == [*expected, ("assistant", "Next."), ("user", "third")]
    assert user.get_messages()[:3] == expected
    assert user.post(f"{stream.run_path}/cancel").json()["cancelling"] is False


def test_cancel_keeps_finished_results_and_reports_others_unknown(stack, user):
    calls = [("record", {"label": "quick"}), ("record", {"label": "slow", "hold": True})]
    stack.model.script(Reply(calls=calls), "Next.")
    stream = user.start_chat("first")
    stream.wait_for_event("tool_result")
    wait_until(lambda: stack.get_effects("slow"))
    user.post(f"{stream.run_path}/cancel")
    quick, slow = (
        result["content"] for result in filter_events(stream.read_to_end(), "tool_result")
    )
    stack.release_tool("slow")

    assert quick == "did quick"
    assert "Outcome unknown" in slow
    assert get_text(user.chat("second")) == "Next."
    assert stack.get_last_prompt()[2:] == [
        ("tool", quick),
        ("tool", slow),
        ("assistant", "(This turn ended without an answer.)"),
        ("user", "second"),
    ]
    assert len(stack.get_effects()) == 2


def test_stale_writer_changes_nothing_after_takeover(stack, user):
    stale_reply = Reply("Stale words here. ", [("record", {"label": "stale"})], hold_after=2)
    stack.model.script(stale_reply, "Fresh.", "Next.")
    stream = user.start_chat("first")
    stream.wait_for_text("Stale")
    with stack.freeze_writer():
        stack.expire_leases()
        stale_reply.release()
        assert get_text(user.read_run(user.join_run(stream.run_path))) == "Fresh."
        wait_until(lambda: len(stack.get_busy_environments()) == 1)
        before = stack.scan_items()

    events = user.read_run(stream)
    assert stream.events[-1]["reason"] == "reconnect"
    assert (get_text(events), get_event_types(events)[-3:]) == (
        "Fresh.",
        ["reset", "message", "done"],
    )
    stack.wait_until_idle()
    assert stack.scan_items() == before
    assert not stack.get_effects()


def test_delayed_write_changes_nothing_after_takeover(stack, user):
    """A lease check cannot stop these writes: they were sent while the lease was valid."""
    stale_reply = Reply("Stale words here. ", [("record", {"label": "stale"})], hold_after=2)
    stack.model.script(stale_reply, "Fresh.", "Next.")
    stream = user.start_chat("first")
    stream.wait_for_text("Stale")
    blocked_requests, taken_over = [], []

    def hold_writes(request):
        if request.operation == "PutItem" and "head" not in request.body["Item"]:
            blocked_requests.append(request)
            wait_until(lambda: taken_over)

    stack.host.intercept = hold_writes
    stale_reply.release()
    wait_until(lambda: len(blocked_requests) >= 2)  # A checkpoint and a batch of the log.
    stack.host.intercept = None
    stack.kill_writer()
    assert get_text(user.read_run(stream)) == "Fresh."
    taken_over.append(True)

    user.chat("second")
    assert stack.get_last_prompt() == [
        ("user", "first"),
        ("assistant", "Fresh."),
        ("user", "second"),
    ]
    assert get_text(user.join_run(stream.run_path).read_to_end()) == "Fresh."


def test_stale_writer_restores_nothing_after_delete(stack, user):
    def scan_thread_items():  # The tokens that it used are still counted.
        return {key: item for key, item in stack.scan_items().items() if "LIMIT" not in key[0]}

    existing_keys = stack.scan_items().keys()
    stream, reply = start_blocked_run(stack, user, "New.")
    with stack.freeze_writer():
        reply.release()
        assert user.request("DELETE", "/api/threads/t").status_code == 200
        before = scan_thread_items()
    assert stream.read_to_end()[-1]["reason"] == "cancelled"
    stack.wait_until_idle()

    assert scan_thread_items() == before
    remaining_items = [item for key, item in before.items() if key not in existing_keys]
    assert all(
        "ttl" in item and not any("B" in value for value in item.values())
        for item in remaining_items
    )
    user.chat("again")
    assert stack.get_last_prompt() == [("user", "again")]


def test_message_cancelled_in_queue_never_reaches_model(stack, user):
    stream, _ = start_blocked_run(stack, user, "Next.")
    for run_path in (user.start_chat("unsaid", on_busy="enqueue").run_path, stream.run_path):
        user.post(f"{run_path}/cancel")
    stream.read_to_end()
    user.chat("third")
    assert [text for role, text in stack.get_last_prompt() if role == "user"] == ["first", "third"]


def test_interrupt_is_accepted_when_queue_is_full(stack, user):
    start_blocked_run(stack, user, "Instead.")
    for _ in range(10):
        user.start_chat("queued", on_busy="enqueue", background=True)
    assert get_text(user.chat("stop", on_busy="interrupt")) == "Instead."
