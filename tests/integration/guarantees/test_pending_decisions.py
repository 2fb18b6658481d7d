"""A pending decision survives messages, limits and deployments, or its loss is reported."""

from datetime import timedelta

import pytest
from langchain_core.tools import tool

from rillet import Agent, Gate, Privacy
from rillet.testing import Reply
from tests.integration.guarantees.scenarios import (
    build_answer,
    build_reply,
    create_recorder,
    create_stock_agent,
    get_approval,
    get_results,
)
from tests.support.api_client import get_text
from tests.support.graphs import build_chain
from tests.support.helpers import filter_events, wait_until


@pytest.fixture
def start_approval(serve_users, scripted_model, record):
    def start_managers_approval(expires=timedelta(days=1), **settings):
        gates = {"record": Gate(group="managers", expires=expires)}
        customer, manager = serve_users(Agent(tools=[record], approvals=gates), **settings)
        scripted_model.script(build_reply("a"))
        scripted_model.respond = lambda request: f"Re: {request['messages'][-1]['content']}"
        return customer, manager, f"/api/approvals/{get_approval(customer.chat('go'))['id']}"

    return start_managers_approval


def test_enqueued_message_waits_for_the_decision_and_follows_it_in_history(start_approval, effects):
    customer, manager, path = start_approval()
    rejected = customer.start_chat("thanks")
    assert (rejected.status, rejected.problem["code"]) == (409, "approval_pending")
    stream = customer.start_chat("thanks", on_busy="enqueue")
    assert manager.post(path, {"type": "approve"}).status_code == 202
    assert (get_text(customer.read_run(stream)), effects) == ("Re: thanks", ["a"])
    contents = [content for _, content in customer.get_messages()]
    assert contents == ["go", "recorded a", "Re: recorded a", "thanks", "Re: thanks"]


def test_interrupting_message_withdraws_the_approval(start_approval, effects):
    customer, manager, path = start_approval()
    events = customer.chat("stop", on_busy="interrupt")
    assert get_results(events) == [(False, "Not run: the user sent a new message.")]
    assert manager.get("/api/approvals")["approvals"] == []
    assert (manager.post(path, {"type": "approve"}).status_code, effects) == (409, [])


def test_cancelling_the_blocked_run_keeps_the_approval(start_approval, effects):
    customer, manager, path = start_approval()
    stream = customer.start_chat("thanks", on_busy="enqueue")
    assert customer.post(f"{stream.run_path}/cancel").is_success
    assert customer.read_run(stream)[-1]["reason"] == "cancelled"
    assert manager.post(path, {"type": "approve"}).status_code == 202
    wait_until(lambda: ("assistant", "Re: recorded a") in customer.get_messages())
    assert effects == ["a"]


def test_blocked_run_starts_when_the_approval_expires(start_approval, effects):
    customer, _, _ = start_approval(expires=timedelta(seconds=1.5))
    events = customer.chat("thanks", on_busy="enqueue")
    assert (get_text(events), effects) == ("Re: thanks", [])


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("agui", {"threadId": "t", "runId": "r"}),
        ("ai-sdk", {"id": "t"}),
    ],
)
def test_protocol_message_does_not_withdraw_the_approval(start_approval, route, body):
    customer, manager, _ = start_approval()
    message = {
        "id": "m",
        "role": "user",
        "content": "Hi",
        "parts": [{"type": "text", "text": "Hi"}],
    }
    response = customer.post(f"/api/{route}", {**body, "messages": [message]})
    assert "waiting for an approver" in response.text
    assert len(manager.get("/api/approvals")["approvals"]) == 1


def test_decision_is_recorded_when_the_limits_are_reached(start_approval, effects):
    customer, manager, path = start_approval(RILLET_TOKENS_PER_DAY="1", RILLET_RUNS_PER_MINUTE="1")
    assert customer.start_chat("more", thread_id="other").status == 429
    assert manager.post(path, {"type": "approve"}).status_code == 202
    assert [entry["by"] for entry in manager.get("/api/audit")["entries"]] == ["manager"]
    wait_until(lambda: effects == ["a"] and not customer.get_thread()["active_run"])


def test_rejection_holds_after_privacy_is_added_and_the_gate_is_relaxed(
    serve, scripted_model, record, effects
):
    scripted_model.script(build_reply("ana@example.com"), "Done.")
    approval = get_approval(serve(Agent(tools=[record], approvals={"record": Gate()})).chat("go"))
    gates = {"record": Gate(when=lambda args: False)}
    client = serve(Agent(tools=[record], approvals=gates, privacy=Privacy(email="tokenize")))
    assert (get_text(client.decide(approval["id"], "reject")), effects) == ("Done.", [])


def test_approval_after_the_node_is_renamed_fails_with_the_cause(serve, record, effects):
    def build_agent(node_name):
        node = node_name, lambda state: build_answer(record.invoke("a"))
        return Agent(graph=build_chain(node), approvals={"record": Gate()})

    approval = get_approval(serve(build_agent("old")).chat("go"))
    events = (client := serve(build_agent("new"))).decide(approval["id"])
    [error] = filter_events(events, "error")
    assert (error["code"], "old" in error["message"], effects) == ("graph_changed", True, [])
    assert get_results(events)[0][1].startswith("Not run")
    assert get_approval(client.chat("again"))["id"] != approval["id"]


@pytest.mark.parametrize("keeps_other_tool", [True, False])
def test_approval_after_the_tool_is_removed_reports_not_run(
    serve, scripted_model, record, effects, keeps_other_tool
):
    scripted_model.script(build_reply("a"), "Done.")
    approval = get_approval(serve(Agent(tools=[record], approvals={"record": Gate()})).chat("go"))
    tools = [create_recorder(effects, "other")] * keeps_other_tool
    [(ok, content)] = get_results(serve(Agent(tools=tools)).decide(approval["id"]))
    assert (ok, content[:7], effects) == (False, "Not run", [])


def test_tightened_gate_applies_to_a_pending_approval(serve_users, scripted_model, record, effects):
    def deploy_gate(gate):
        graph = create_stock_agent(scripted_model, record)
        return serve_users(Agent(graph=graph, approvals={"record": gate}))

    scripted_model.script(build_reply("a"), "Done.")
    approval_id = get_approval(deploy_gate(Gate())[0].chat("go"))["id"]
    customer, manager = deploy_gate(Gate(group="managers"))
    assert (get_approval(customer.decide(approval_id))["group"], effects) == ("managers", [])
    assert manager.post(f"/api/approvals/{approval_id}", {"type": "approve"}).status_code == 202
    wait_until(lambda: customer.get_messages()[-1] == ("assistant", "Done."))
    assert effects == ["a"]


def test_call_identity_is_stable_when_the_vault_learns_an_argument(serve, scripted_model, effects):
    @tool
    def reship(parcel: str) -> str:
        """Reship."""
        effects.append(parcel)
        return f"Reshipped {parcel}"

    def call_tools(state):
        return build_answer([reship.invoke("2025550143"), create_recorder(effects).invoke("a")])

    privacy = Privacy(phone="tokenize")
    client = serve(
        Agent(graph=build_chain(call_tools), approvals={"record": Gate()}, privacy=privacy)
    )
    events = client.decide(get_approval(client.chat("go"))["id"])
    assert (effects, "Reshipped 2025550143" in get_text(events)) == (["2025550143", "a"], True)


def test_edit_runs_as_typed_or_is_refused(serve, scripted_model, record, effects):
    privacy = Privacy(credit_card="mask")
    client = serve(Agent(tools=[record], approvals={"record": Gate()}, privacy=privacy))
    scripted_model.script(Reply(calls=[("record", {"label": "a"})]), "Done.")
    decision = {"id": get_approval(client.chat("go"))["id"], "type": "edit"}
    problem = client.start_decisions(
        {**decision, "args": {"label": "card 4539578763621486"}}
    ).problem
    assert problem["code"] == "invalid_decision"
    client.decide(**decision, args={"label": "parcel 4539578763621486"})
    assert effects == ["parcel 4539578763621486"]
