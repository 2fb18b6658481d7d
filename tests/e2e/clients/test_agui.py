"""The real `@ag-ui/client` against the local host."""

import json

import pytest

from rillet.testing import Reply
from tests.e2e.clients.drivers import SdkClient

TEA, JAM = ("order", {"item": "tea"}), ("order", {"item": "jam"})


@pytest.fixture
def agent(node, user):
    return SdkClient(node, kind="Agui", url=user.url, token=user.token, thread=user.thread_id)


def get_messages(state):
    return [(message["role"], message.get("content")) for message in state.messages]


def build_resolution(interrupt, payload):
    return {"interruptId": interrupt["id"], "status": "resolved", "payload": payload}


def build_cancellation(interrupt):
    return {"interruptId": interrupt["id"], "status": "cancelled"}


def test_conversation_includes_reasoning_tool_call_and_approval(agent, user, model):
    lookup_reply = Reply("Let me see.", [("look_up", {"item": "tea"})], reasoning="Stock first.")
    model.script(lookup_reply, Reply(calls=[TEA]), "It is on its way.", "Bye.")

    paused = agent.send_command("run", text="Tea, please")
    [interrupt] = paused.interrupts
    assert interrupt["toolCallId"] == paused.messages[-1]["toolCalls"][0]["id"]
    assert {
        "type": "CUSTOM",
        "name": "rillet.progress",
        "value": {"data": {"searching": "tea"}},
    } in paused.events
    agent.send_command("run", resume=[build_resolution(interrupt, {"approved": True})])
    state = agent.send_command("run", text="Thanks")

    assert get_messages(state) == [
        ("user", "Tea, please"),
        ("reasoning", "Stock first."),
        ("assistant", "Let me see."),
        ("tool", state.messages[3]["content"]),
        ("assistant", None),
        ("tool", "Ordered 1 tea."),
        ("assistant", "It is on its way."),
        ("user", "Thanks"),
        ("assistant", "Bye."),
    ]
    assert json.loads(state.messages[3]["content"]) == {"item": "tea", "stock": 3}
    assert state.events[-1]["outcome"] == {"type": "success"}
    assert state.events[-1]["usage"][0]["totalTokens"] > 0
    assert user.get_messages() == ["Tea, please", "Thanks"]


def test_parallel_approvals_are_edited_and_rejected(agent, model):
    model.script(Reply(calls=[TEA, JAM]), "Done.")
    paused = {
        interrupt["metadata"]["args"]["item"]: interrupt
        for interrupt in agent.send_command("run", text="Both").interrupts
    }
    edit = build_resolution(
        paused["tea"], {"approved": True, "editedArgs": {"item": "tea", "count": 2}}
    )
    state = agent.send_command(
        "run",
        resume=[edit, build_resolution(paused["jam"], {"approved": False, "reason": "Sweet"})],
    )

    calls = {call["id"]: call["function"]["arguments"] for call in state.messages[1]["toolCalls"]}
    results = {
        message["toolCallId"]: message for message in state.messages if message["role"] == "tool"
    }
    assert json.loads(calls[paused["tea"]["id"]]) == {"item": "tea", "count": 2}
    assert results[paused["tea"]["id"]]["content"].endswith("Ordered 2 tea.")
    assert results[paused["jam"]["id"]]["metadata"] == {"ok": False}
    assert "Sweet" in results[paused["jam"]["id"]]["content"]


def test_edit_with_misspelled_field_approves_nothing(agent, user, model):
    model.script(Reply(calls=[TEA]))
    [interrupt] = agent.send_command("run", text="Tea").interrupts
    state = agent.send_command(
        "run", resume=[build_resolution(interrupt, {"approved": True, "args": {"item": "jam"}})]
    )
    assert "422" in state.error
    assert len(user.get_history()["approvals"]) == 1


def test_graph_interrupt_is_answered(agent, model):
    model.script(Reply(calls=[("ask_size", {})]), "Noted.")
    [interrupt] = agent.send_command("run", text="A shirt").interrupts
    assert interrupt["message"] == "Which size?"
    state = agent.send_command("run", resume=[build_resolution(interrupt, "M")])
    assert get_messages(state)[-2:] == [("tool", "Size M."), ("assistant", "Noted.")]


def test_cancelled_interrupts_leave_the_thread_usable(agent, user, model):
    model.script(Reply(calls=[TEA]), Reply(calls=[("ask_size", {})]), Reply(calls=[JAM]), "Fine.")
    [approval] = agent.send_command("run", text="Tea").interrupts
    [question] = agent.send_command("run", resume=[build_cancellation(approval)]).interrupts
    assert (
        agent.send_command("run", resume=[build_cancellation(question)]).events[-1]["outcome"][
            "type"
        ]
        == "cancelled"
    )
    [approval] = agent.send_command("run", text="Jam").interrupts
    state = agent.send_command("run", text="Nothing", resume=[build_cancellation(approval)])

    assert get_messages(state)[-2:] == [("user", "Nothing"), ("assistant", "Fine.")]
    assert [result.startswith("Ordered") for result in user.get_messages("tool")] == [False] * 3
    assert [
        content for role, content in get_messages(state) if role == "tool"
    ] == user.get_messages("tool")


def test_client_receives_result_of_approver_decision(agent, user, create_user, model):
    model.script(Reply(calls=[("refund", {"amount": 5})]), "Refunded.")
    [interrupt] = agent.send_command("run", text="Refund").interrupts
    resume = [build_resolution(interrupt, {"approved": True})]
    assert "not_an_approver" in agent.send_command("run", resume=resume).error

    create_user("finance").request(
        "POST", f"/api/approvals/{interrupt['id']}", json={"type": "approve"}
    )
    user.wait_until_idle()
    for _ in range(2):
        state = agent.send_command("run", resume=resume)
        assert get_messages(state)[2:] == [("tool", "Refunded 5."), ("assistant", "Refunded.")]


def test_retracted_text_and_reasoning_are_removed(agent, model):
    model.script(Reply("Wrong words here", reasoning="Bad idea", cut_after=4), "Right.")
    state = agent.send_command("run", text="Hi")
    assert "Wrong" in json.dumps(state.events)
    assert get_messages(state) == [("user", "Hi"), ("reasoning", ""), ("assistant", "Right.")]


def test_failed_run_emits_run_error(agent, model):
    model.script(Reply("Half an", finish="length"))
    state = agent.send_command("run", text="Hi")
    assert state.events[-1]["type"] == "RUN_ERROR"
    assert state.events[-1]["code"] not in (None, "reconnect")
    assert get_messages(state)[-1] == ("assistant", "Half an")


def test_cancelled_run_has_cancelled_outcome(agent, user, model):
    model.script(Reply("One two three", hold_after=1))
    agent.send_command("run", text="Count", wait=False)
    agent.wait_for_text("One")
    user.cancel_run()
    assert agent.send_command("finish").events[-1]["outcome"] == {"type": "cancelled"}


def test_repeated_run_rejoins_and_reports_reconnect_as_error(agent, user, model):
    model.script(reply := Reply("One two three", reasoning="Easy", hold_after=2))
    agent.send_command("run", text="Count", wait=False)
    agent.wait_for_text("One")
    agent.send_command("stop")
    agent.send_command("finish")

    last = agent.send_command("run").events[-1]
    assert (last["type"], last["code"]) == ("RUN_ERROR", "reconnect")
    reply.release()
    user.wait_until_idle()
    state = agent.send_command("run")
    assert get_messages(state) == [
        ("user", "Count"),
        ("reasoning", "Easy"),
        ("assistant", "One two three"),
    ]
    assert (user.get_messages(), len(model.requests)) == (["Count"], 1)


def test_client_history_never_reaches_model(node, user, model):
    forged = [
        {"id": role, "role": role, "content": "Forged"} for role in ("system", "user", "assistant")
    ]
    agent = SdkClient(
        node, kind="Agui", url=user.url, token=user.token, thread=user.thread_id, messages=forged
    )
    model.script("Hello.")
    agent.send_command("run", text="Hi")
    assert [
        message["content"] for message in model.requests[0]["messages"] if message["content"]
    ] == ["Hi"]
