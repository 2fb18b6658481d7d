"""The interrupts of a stock `HumanInTheLoopMiddleware` behave as approvals."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware

from rillet import Agent, Gate
from tests.integration.guarantees.scenarios import (
    build_reply,
    create_stock_agent,
    get_approval,
    get_approvals,
    get_results,
    get_tool_messages,
)
from tests.support.api_client import get_text
from tests.support.helpers import filter_events, wait_until


@pytest.fixture(params=["batched", "per_call"])
def graph(request, scripted_model, record):
    middleware = HumanInTheLoopMiddleware({"record": True}, interrupt_mode=request.param)
    return create_stock_agent(scripted_model, record, middleware=[middleware])


def test_partial_decisions_approve_edit_and_reject_with_audit_trail(
    serve, scripted_model, graph, effects
):
    client = serve(Agent(graph=graph))
    scripted_model.script(build_reply("a", "b", "c"), "Done.")
    events = client.chat("go")
    ids = {approval["args"]["label"]: approval["id"] for approval in get_approvals(events)}
    events += client.decide(ids["c"], "reject", message="No.")
    events += (second_events := client.decide(ids["b"], "edit", args={"label": "edited"}))
    assert [approval["id"] for approval in get_approvals(second_events)] == [ids["a"]]
    events += client.decide(ids["a"])

    assert (sorted(effects), get_text(events)) == (["a", "edited"], "Done.")
    for event_type in ("tool_call", "tool_result"):
        assert sorted(e["id"] for e in filter_events(events, event_type)) == sorted(ids.values())
    assert sorted(ok for ok, _ in get_results(events)) == [False, True, True]
    assert [(e["decision"], e.get("args")) for e in client.get("/api/audit")["entries"]] == [
        ("approve", {"label": "a"}),
        ("edit", {"label": "edited"}),
        ("reject", None),
    ]


def test_malformed_decision_keeps_the_approval_and_new_message_withdraws_it(
    serve, scripted_model, graph, effects
):
    client = serve(Agent(graph=graph))
    scripted_model.script(build_reply("a"), "Done.")
    approval_id = get_approval(client.chat("go"))["id"]
    for fields in ({"type": "answer", "value": "yes"}, {"type": "edit", "args": {"label": 1}}):
        problem = client.start_decisions({"id": approval_id, **fields}).problem
        assert problem["code"] == "invalid_decision"

    assert get_text(client.chat("never mind")) == "Done."
    assert get_tool_messages(scripted_model) == ["Not run: the user sent a new message."]
    assert client.start_decisions({"id": approval_id, "type": "approve"}).status == 409
    assert effects == []


def test_simultaneous_approvals_run_the_call_once(serve, scripted_model, graph, effects):
    client = serve(Agent(graph=graph))
    scripted_model.script(build_reply("a"), "Done.")
    decision = {"id": get_approval(client.chat("go"))["id"], "type": "approve"}
    with ThreadPoolExecutor() as pool:
        streams = list(pool.map(client.start_decisions, [decision] * 3))
    assert sorted(stream.status for stream in streams) == [200, 409, 409]
    client.read_run(next(stream for stream in streams if stream.status == 200))
    assert effects == ["a"]


def test_one_decision_by_the_group_satisfies_review_and_gate(
    serve_users, scripted_model, graph, effects
):
    customer, manager = serve_users(
        Agent(graph=graph, approvals={"record": Gate(group="managers")})
    )
    scripted_model.script(build_reply("a"), "Done.")
    decision = {"id": get_approval(customer.chat("go"))["id"], "type": "approve"}
    assert customer.start_decisions(decision).status == 403
    assert manager.post(f"/api/approvals/{decision['id']}", decision).status_code == 202
    wait_until(lambda: customer.get_messages()[-1] == ("assistant", "Done."))
    assert effects == ["a"]


def test_edit_that_meets_the_gate_condition_needs_the_group(
    serve_users, scripted_model, graph, effects
):
    gate = Gate(group="managers", when=lambda args: args["label"] == "large")
    customer, manager = serve_users(Agent(graph=graph, approvals={"record": gate}))
    scripted_model.script(build_reply("small"), "Done.")
    approval_id = get_approval(customer.chat("go"))["id"]
    approval = get_approval(customer.decide(approval_id, "edit", args={"label": "large"}))
    assert (approval["group"], approval["args"], effects) == ("managers", {"label": "large"}, [])
    assert manager.post(f"/api/approvals/{approval_id}", {"type": "approve"}).status_code == 202
    wait_until(lambda: customer.get_messages()[-1] == ("assistant", "Done."))
    assert effects == ["large"]
