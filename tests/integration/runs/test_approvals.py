import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from rillet import Agent, Gate, McpServer, Privacy
from rillet.errors import SetupError
from rillet.testing import Reply
from tests.support.api_client import get_event_types, get_text
from tests.support.helpers import filter_events, wait_until


def build_notify_call(label="a", to="the desk"):
    return "notify", {"label": label, "to": to}


def request_approvals(stack, user, *calls, message="go"):
    stack.model.respond = lambda request: "Noted."
    stack.model.script(Reply(calls=calls))
    events = user.chat(message)
    assert events[-1]["reason"] == "awaiting_approval"
    ids = {event["args"]["label"]: event["id"] for event in filter_events(events, "approval")}
    return [ids[args["label"]] for _, args in calls if args["label"] in ids]


def test_pending_approval_uses_no_compute_and_survives_redeploy(stack, user):
    (approval_id,) = request_approvals(stack, user, build_notify_call())
    stack.wait_until_idle()
    assert not stack.get_effects()
    assert not any("active_key" in item for item in stack.scan_items().values())
    stack.host.load()

    assert [approval["id"] for approval in user.get_thread()["approvals"]] == [approval_id]
    events = user.decide(approval_id)
    assert get_event_types(events) == ["start", "decision", "tool_result", "message", "done"]
    assert (len(stack.get_effects()), user.get_thread()["approvals"]) == (1, [])


def test_concurrent_second_decision_returns_409(stack, user):
    (approval_id,) = request_approvals(stack, user, build_notify_call())
    with ThreadPoolExecutor() as pool:
        streams = list(pool.map(user.start_decisions, [{"id": approval_id, "type": "approve"}] * 2))
    accepted, rejected = sorted(streams, key=lambda stream: stream.status)
    user.read_run(accepted)
    assert (rejected.status, rejected.problem["code"]) == (409, "already_decided")
    assert len(stack.get_effects()) == 1


def test_edit_runs_tool_with_new_arguments_and_informs_model(stack, user):
    (approval_id,) = request_approvals(stack, user, build_notify_call())
    user.decide(approval_id, "edit", args={"label": "a", "to": "li@example.com"})
    assert stack.get_effects()[0]["to"] == "li@example.com"
    assert "changed the arguments" in stack.get_last_prompt()[-1][1]
    assert "li@example.com" not in json.dumps(stack.model.requests)


def test_rejected_call_needs_new_approval_when_repeated(stack, user):
    (approval_id,) = request_approvals(stack, user, build_notify_call())
    stack.model.script(Reply(calls=[build_notify_call()]))
    events = user.decide(approval_id, "reject", message="Too early.")
    assert "Too early." in stack.get_last_prompt()[-1][1]
    assert filter_events(events, "approval")[0]["id"] != approval_id
    assert user.start_decisions({"id": approval_id, "type": "approve"}).status == 409
    assert not stack.get_effects()


@pytest.mark.parametrize(
    ("decision", "status"),
    [
        ({"type": "edit"}, 422),
        ({"type": "edit", "args": {"label": "a"}}, 422),
        ({"type": "edit", "args": {"label": "a", "to": "b", "tool": "refund"}}, 422),
        ({"type": "edit", "args": {"label": "a", "to": "b"}, "tool": "refund"}, 422),
        ({"type": "approve", "args": {"label": "a", "to": "b"}}, 422),
        ({"type": "answer", "value": True}, 422),
        ({"type": "maybe"}, 422),
        ({"type": "approve", "id": "unknown"}, 404),
    ],
    ids=str,
)
def test_invalid_decision_leaves_approval_pending(stack, user, decision, status):
    (approval_id,) = request_approvals(stack, user, build_notify_call())
    assert user.start_decisions({"id": approval_id} | decision).status == status
    assert len(user.get_thread()["approvals"]) == 1


def test_parallel_calls_are_decided_separately(stack, user):
    first, second = request_approvals(
        stack, user, build_notify_call("a"), ("record", {"label": "free"}), build_notify_call("b")
    )
    events = user.decide(second)
    assert [event["id"] for event in filter_events(events, "approval")] == [first]
    assert events[-1]["reason"] == "awaiting_approval"
    assert get_text(user.decide(first, "reject")) == "Noted."
    assert [effect["label"] for effect in stack.get_effects()] == ["free", "b"]


def test_decision_during_active_run_is_queued(stack, user):
    ids = request_approvals(stack, user, build_notify_call("a"), build_notify_call("b"))
    released = []
    stack.host.intercept = lambda request: request.target and wait_until(lambda: released) and None
    streams = [user.start_decisions({"id": approval_id, "type": "approve"}) for approval_id in ids]
    released.append(False)
    assert [user.read_run(stream)[-1]["reason"] for stream in streams][1] == "completed"
    assert (len(stack.get_effects()), user.get_thread()["approvals"]) == (2, [])


def test_new_message_cancels_pending_approval_and_keeps_results(stack, user):
    (approval_id,) = request_approvals(
        stack, user, ("record", {"label": "free"}), build_notify_call()
    )
    events = user.chat("never mind")
    assert filter_events(events, "decision")[0]["decision"] == "withdrawn"
    assert stack.get_last_prompt()[2:] == [
        ("tool", "did free"),
        ("tool", "Not run: the user sent a new message."),
        ("assistant", "(This turn ended without an answer.)"),
        ("user", "never mind"),
    ]
    assert user.start_decisions({"id": approval_id, "type": "approve"}).status == 409


def test_round_limit_counts_across_approvals(stack, user):
    stack.model.script(*(Reply(calls=[build_notify_call(str(index))]) for index in range(6)))
    events = user.chat("go")
    while approvals := filter_events(events, "approval"):
        events = user.decide(approvals[0]["id"])
    assert (events[-2]["code"], len(stack.get_effects())) == ("tool_round_limit", 5)


def test_gate_condition_receives_coerced_arguments(stack, user):
    small, large = {"label": "small", "amount": "100"}, {"label": "large", "amount": "101"}
    assert len(request_approvals(stack, user, ("refund", small), ("refund", large))) == 1
    assert [effect["label"] for effect in stack.get_effects()] == ["small"]


def test_approver_group_decides_in_inbox_without_thread_access(stack, user):
    (approval_id,) = request_approvals(
        stack, user, ("refund", {"label": "a", "amount": 500}), message="private words"
    )
    manager = stack.create_user(groups=["managers"])
    assert user.start_decisions({"id": approval_id, "type": "approve"}).status == 403
    assert user.post(f"/api/approvals/{approval_id}", {"type": "approve"}).status_code == 404

    def get_inbox():
        return [
            approval
            for approval in manager.get("/api/approvals")["approvals"]
            if approval["id"] == approval_id
        ]

    assert (get_inbox()[0]["args"]["amount"], get_inbox()[0]["requested_by"]) == (500, user.name)
    assert "private" not in json.dumps(get_inbox())
    edit = {"type": "edit", "args": {"label": "a", "amount": 200}}
    assert manager.post(f"/api/approvals/{approval_id}", edit).status_code == 202
    assert manager.post(f"/api/approvals/{approval_id}", edit).status_code == 409
    wait_until(lambda: user.get_messages()[-1] == ("assistant", "Noted."))
    assert ([effect["amount"] for effect in stack.get_effects()], get_inbox()) == ([200], [])


def test_audit_entries_are_ordered_and_stored_before_tool_runs(stack, user):
    (approval_id,) = request_approvals(stack, user, build_notify_call())
    last_entry_types = []

    def record_last_audit_entry(request):
        if request.target:
            last_entry_types.append(user.get("/api/threads/t/audit")["entries"][-1]["type"])

    stack.host.intercept = record_last_audit_entry
    user.decide(approval_id, "edit", args={"label": "a", "to": "the boss"})
    assert last_entry_types == ["decision"]

    first = user.get("/api/threads/t/audit", limit=3)
    entries = first["entries"] + user.get("/api/threads/t/audit", cursor=first["cursor"])["entries"]
    assert get_event_types(entries) == ["tool_call", "approval", "decision", "tool_result"]
    assert sorted(entries, key=lambda entry: entry["at"]) == entries
    decision = entries[2]
    assert decision["by"] == user.name
    assert (decision["original_args"]["to"], decision["args"]["to"]) == ("the desk", "the boss")


def test_delete_keeps_audit_entry_without_personal_data(stack, user):
    (approval_id,) = request_approvals(stack, user, build_notify_call(to="mei@example.com"))
    user.decide(approval_id)
    auditor = stack.create_user(groups=["auditors"])
    assert auditor.get("/api/audit")["entries"][0]["args"]["to"] == "mei@example.com"
    assert user.request("GET", "/api/audit").status_code == 403

    user.request("DELETE", "/api/threads/t")
    user.chat("A new thread under the old id has another key.")
    entry = auditor.get("/api/audit")["entries"][0]
    fields = [entry[name] for name in ("id", "by", "tool", "decision", "erased")]
    assert fields == [approval_id, user.name, "notify", "approve", True]
    assert "mei" not in json.dumps(entry)


def wipe(disk: str) -> str:
    """Wipes a disk."""
    return "wiped"


def test_expired_or_disallowed_decision_is_rejected(serve, scripted_model):
    scripted_model.script(*[Reply(calls=[("wipe", {"disk": "a"})])] * 2)
    reject_only_user = serve(Agent(tools=[wipe], approvals={"wipe": Gate(allowed=["reject"])}))
    (approval,) = filter_events(reject_only_user.chat("go"), "approval")
    assert reject_only_user.start_decisions({"id": approval["id"], "type": "approve"}).status == 422

    expiring_user = serve(
        Agent(tools=[wipe], approvals={"wipe": Gate(expires=timedelta(microseconds=1))})
    )
    (approval,) = filter_events(expiring_user.chat("go"), "approval")
    rejected = expiring_user.start_decisions({"id": approval["id"], "type": "approve"})
    assert (rejected.problem["code"], expiring_user.get_thread()["approvals"]) == (
        "approval_expired",
        [],
    )
    assert expiring_user.chat("hello")[-1]["reason"] == "completed"


def test_gate_condition_that_raises_requires_approval(serve, scripted_model):
    scripted_model.script(Reply(calls=[("wipe", {"disk": "a"})]))
    user = serve(Agent(tools=[wipe], approvals={"wipe": Gate(when=lambda args: args["size"])}))
    assert user.chat("go")[-1]["reason"] == "awaiting_approval"


@pytest.mark.parametrize(
    "policy",
    [
        {"approvals": {"wpie": Gate()}},
        {"approvals": {"wpie.tool": Gate()}},
        {"privacy": Privacy(email="tokenize", reveal_to={"wpie": ["email"]})},
    ],
)
def test_policy_for_unknown_tool_raises_setup_error(policy):
    with pytest.raises(SetupError, match="wpie"):
        Agent(tools=[wipe], mcp=[McpServer("docs", url="${DOCS}")], **policy)


def test_edit_that_changes_only_case_of_protected_value_is_applied(stack, user):
    (approval_id,) = request_approvals(stack, user, build_notify_call(to="mei@example.com"))
    user.decide(approval_id, "edit", args={"label": "a", "to": "Mei@example.com"})
    assert stack.get_effects()[0]["to"] == "Mei@example.com"
    assert "@example.com" not in json.dumps(stack.model.requests)


def test_cancelling_decision_run_keeps_queued_decision(stack, user):
    ids = request_approvals(stack, user, build_notify_call("a"), build_notify_call("b"))
    invoked, ended = [], []

    def hold_tools(request):
        if request.target and not request.asynchronous:
            invoked.append(request)
            wait_until(lambda: ended)

    stack.host.intercept = hold_tools
    first, second = [
        user.start_decisions({"id": approval_id, "type": "approve"}) for approval_id in ids
    ]
    wait_until(lambda: invoked)
    user.post(f"{first.run_path}/cancel")
    ended.append(user.read_run(first))

    assert filter_events(ended[0], "tool_result")[0]["content"] == "Not run: the run was cancelled."
    assert user.read_run(second)[-1]["reason"] == "completed"
    assert [effect["label"] for effect in stack.get_effects()] == ["b"]
    decisions = filter_events(user.get("/api/threads/t/audit")["entries"], "decision")
    assert [entry["decision"] for entry in decisions] == ["approve", "approve"]


def test_call_too_large_for_audit_entry_returns_error_to_model(stack, user):
    stack.model.script(Reply(calls=[build_notify_call(to="x" * 100_000)]), "Sorry.")
    (result,) = filter_events(user.chat("go"), "tool_result")
    assert "too much to approve" in result["content"]
    assert not stack.get_effects()
