"""Agents with a custom graph, model or middleware."""

import operator
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, wrap_model_call
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.graph import END, MessagesState, add_messages
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from rillet import Agent, Gate, Privacy
from rillet.testing import Reply
from tests.support.api_client import get_event_types, get_text
from tests.support.graphs import ANSWER, assert_streamed, build_chain, build_chatbot
from tests.support.helpers import filter_events

shipped_orders = []


@pytest.fixture(autouse=True)
def clear_shipped_orders():
    shipped_orders.clear()


@pytest.fixture
def plain_model(scripted_model):
    return ChatOpenAI(base_url=scripted_model.url, api_key="none", max_retries=0)


@tool
def ship(order: str) -> str:
    """Ships an order."""
    shipped_orders.append(order)
    return f"shipped {order}"


def test_compiled_graph_streams_text_and_reports_its_tool_calls(serve, scripted_model, plain_model):
    user = serve(Agent(graph=build_chatbot(plain_model, [ship]).compile()))
    scripted_model.script(Reply(calls=[("ship", {"order": "7"})]), ANSWER, "Yes.")
    events = user.chat("go")
    assert_streamed(events)
    assert get_event_types(events) == ["start", "tool_call", "tool_result", "message", "done"]
    assert events[-1]["usage"]["total_tokens"] > 0
    assert get_text(user.chat("Done?")) == "Yes."
    assert len(scripted_model.requests[-1]["messages"]) == 5


def test_custom_graph_gets_approvals_from_kit_tools(serve, scripted_model):
    gate = Gate(when=lambda args: args["order"] != "free")
    agent = Agent(
        graph=lambda kit: build_chatbot(kit.model, kit.tools),
        tools=[ship],
        approvals={"ship": gate},
    )
    scripted_model.script(
        Reply(calls=[("ship", {"order": order}) for order in ("1", "free", "2")]), ANSWER
    )
    user = serve(agent)
    ids = {
        approval["args"]["order"]: approval["id"]
        for approval in filter_events(user.chat("go"), "approval")
    }
    user.decide(ids["2"])
    assert_streamed(user.decide(ids["1"]))
    assert shipped_orders == ["free", "2", "1"]  # Once each, although the node ran three times.


@pytest.mark.parametrize("speakers", [None, ["answer"]])
def test_internal_model_call_is_not_streamed(serve, scripted_model, speakers):
    def build_graph(kit):
        async def route(state):
            await kit.model.ainvoke([SystemMessage("Classify."), *state["messages"]])

        async def answer(state):
            reply = await kit.model.ainvoke(state["messages"])
            return {"messages": [AIMessage(reply.content)]}

        return build_chain(route, answer)

    scripted_model.script("category: billing", ANSWER)
    events = serve(Agent(graph=build_graph, speakers=speakers)).chat("go")
    assert (get_text(events), filter_events(events, "reset")) == (ANSWER, [])
    assert (len(filter_events(events, "message")) > 1) == bool(speakers)


def test_streamed_text_replaced_by_node_is_retracted(serve, scripted_model):
    def build_graph(kit):
        def uppercase_answer(state):
            return {"messages": [("ai", kit.model.invoke(state["messages"]).text.upper())]}

        return build_chain(uppercase_answer)

    scripted_model.script(ANSWER)
    user = serve(Agent(graph=build_graph))
    assert get_text(user.chat("go")) == user.get_messages()[-1][1] == ANSWER.upper()


def test_subgraph_agents_stream_but_agent_inside_tool_does_not(serve, scripted_model):
    inner = []

    @tool
    async def consult(question: str) -> str:
        """Asks a specialist."""
        return (await inner[0].ainvoke({"messages": [question]}))["messages"][-1].text

    def build_graph(kit):
        inner.append(create_agent(kit.model))
        first = create_agent(kit.model, kit.tools, middleware=kit.middleware)
        return build_chain(("first", first), ("second", create_agent(kit.model)))

    consult_reply = Reply(calls=[("consult", {"question": "?"})])
    scripted_model.script(consult_reply, "Inner words.", ANSWER, "And a second.")
    user = serve(Agent(graph=build_graph, tools=[consult], approvals={"consult": Gate()}))
    (approval,) = filter_events(user.chat("go"), "approval")
    events = user.decide(approval["id"])
    assert_streamed(events, f"{ANSWER}\n\nAnd a second.")
    assert filter_events(events, "tool_result")[0]["content"] == "Inner words."


def test_node_can_invoke_kit_agent_synchronously(serve, scripted_model):
    def build_graph(kit):
        inner_agent = create_agent(kit.model, kit.tools, middleware=kit.middleware)
        return build_chain(("inner", lambda state: inner_agent.invoke(state)))

    calls = [Reply(calls=[("ship", {"order": order})]) for order in "123"]
    scripted_model.script(calls[0], ANSWER, *calls[1:])
    user = serve(Agent(graph=build_graph, tools=[ship], max_tool_rounds=1))
    assert_streamed(user.chat("go"))
    assert (user.chat("again")[-2]["code"], shipped_orders) == ("tool_round_limit", ["1", "2"])


def test_handoff_to_agent_with_gated_tool_requires_approval(serve, scripted_model):
    @tool
    def transfer(runtime: ToolRuntime) -> Command:
        """Hands over."""
        messages = [
            *runtime.state["messages"],
            ToolMessage("ok", tool_call_id=runtime.tool_call_id),
        ]
        return Command(goto="depot", graph=Command.PARENT, update={"messages": messages})

    def build_graph(kit):
        graph = build_chain(("front", create_agent(kit.model, kit.pick("transfer"))))
        return graph.add_node("depot", create_agent(kit.model, kit.pick("ship")))

    calls = [("transfer", {}), ("ship", {"order": "7"})]
    scripted_model.script(*(Reply(calls=[call]) for call in calls), ANSWER)
    user = serve(Agent(graph=build_graph, tools=[transfer, ship], approvals={"ship": Gate()}))
    (approval,) = filter_events(user.chat("go"), "approval")
    assert shipped_orders == []
    assert_streamed(user.decide(approval["id"]))
    assert shipped_orders == ["7"]


def test_parameterless_factory_has_its_checkpointer_replaced(serve):
    class State(BaseModel):
        messages: Annotated[list, add_messages]
        turns: int = 0

    def count_turns(state):
        return {"turns": state.turns + 1, "messages": [("ai", f"After {state.turns}.")]}

    saver = InMemorySaver()
    user = serve(
        Agent(graph=lambda: build_chain(count_turns, state=State).compile(checkpointer=saver))
    )
    assert [get_text(user.chat("go")) for _ in range(2)] == ["After 0.", "After 1."]
    assert not saver.storage


def test_graph_interrupts_are_answered_sequentially(serve):
    def interview(state):
        get_stream_writer()({"step": "asking"})
        answers = [interrupt({"ask": "Size?"}), interrupt({"ask": "Size?"})]
        return {"messages": [("ai", f"Got {answers}.")]}

    user = serve(Agent(graph=build_chain(("inner", build_chain(interview).compile()))))
    events = user.chat("go")
    assert get_event_types(events) == ["start", "progress", "interrupt", "done"]
    first = events[-2]
    assert user.get_thread()["approvals"] == [first]
    assert user.start_decisions({"id": first["id"], "type": "approve"}).status == 422

    second = user.decide(first["id"], "answer", value="M")[-2]
    assert user.start_decisions({"id": first["id"], "type": "answer", "value": "M"}).status == 409
    assert get_text(user.decide(second["id"], "answer", value=False)) == "Got ['M', False]."


def test_middleware_model_calls_are_not_streamed(serve, scripted_model, plain_model):
    @wrap_model_call
    async def screen_input(request, handler):
        await plain_model.ainvoke(request.messages)
        return await handler(request)

    summarise = SummarizationMiddleware(plain_model, trigger=("messages", 3), keep=("messages", 1))
    user = serve(Agent(middleware=[screen_input, summarise]))
    scripted_model.script("Safe.", "First.", "A summary.", "Safe.", ANSWER)
    user.chat("one")
    assert_streamed(user.chat("two"))
    assert "A summary." in scripted_model.requests[-1]["messages"][0]["content"]
    assert [text for _, text in user.get_messages()] == ["one", "First.", "two", ANSWER]


def test_third_party_model_output_is_redacted(serve, scripted_model, plain_model):
    user = serve(Agent(model=plain_model, privacy=Privacy(email="redact")))
    scripted_model.script("Write to somebody.else@example.com now, please.", "Yes.")
    assert_streamed(user.chat("go"), "Write to «EMAIL redacted» now, please.")
    user.chat("again")
    assert "example.com" not in str(scripted_model.requests[-1])


def test_final_answer_is_structured_after_tool_calls(serve, scripted_model):
    class Shipment(BaseModel):
        order: str
        days: int

    call_reply = Reply(calls=[("ship", {"order": "7"})])
    scripted_model.script(call_reply, '{"order": "7", "days": "soon"}', '{"order": "7", "days": 2}')
    user = serve(Agent(tools=[ship], output=Shipment))
    events = user.chat("go")
    assert filter_events(events, "partial")
    assert (events[-2], get_text(events)) == (
        {"type": "result", "data": {"order": "7", "days": 2}},
        "",
    )
    assert user.get_thread()["messages"][-1]["result"] == {"order": "7", "days": 2}


def test_graph_error_or_step_limit_fails_run_and_leaves_thread_usable(serve):
    def follow_command(state):
        match state["messages"][-1].text:
            case "raise":
                raise KeyError("hunter2")
            case "loop":
                return Command(goto="follow_command")
        return Command(update={"messages": [("ai", "Fine.")]}, goto=END)

    user = serve(Agent(graph=build_chain(follow_command).compile().with_config(recursion_limit=20)))
    raised, looped = user.chat("raise")[-2], user.chat("loop")[-2]
    assert (raised["code"], looped["code"]) == ("internal_error", "step_limit")
    assert "hunter2" not in raised["message"]
    assert get_text(user.chat("hello")) == "Fine."


def test_demo_model_offers_only_declared_tools(serve):
    user = serve(Agent(tools=[ship]))
    demo_text = get_text(user.chat("hello"))
    assert "- Call `ship`" in demo_text and "weather" not in demo_text
    assert [event["tool"] for event in filter_events(user.chat("调用ship"), "tool_call")] == [
        "ship"
    ]


class Order(BaseModel):
    id: str


class OrderState(MessagesState):
    order: Order


def test_state_objects_keep_their_class(serve):
    def describe_order(state):
        return {"messages": [("ai", repr(state.get("order")))], "order": Order(id="1")}

    user = serve(Agent(graph=build_chain(describe_order, state=OrderState)))
    assert [get_text(user.chat("go")) for _ in range(2)] == ["None", "Order(id='1')"]


def test_messages_can_be_plain_list_of_dicts(serve):
    class PlainState(TypedDict):
        messages: Annotated[list, operator.add]

    def count_turns(state):
        return {"messages": [{"role": "assistant", "content": str(len(state["messages"]))}]}

    user = serve(Agent(graph=build_chain(count_turns, state=PlainState)))
    assert [get_text(user.chat("go")) for _ in range(2)] == ["1", "3"]


def test_structured_answer_comes_from_agent_invoked_by_node(serve, scripted_model):
    def build_graph(kit):
        inner = create_agent(kit.model, middleware=kit.middleware)
        return build_chain(("outer", lambda state: inner.invoke(state)))

    scripted_model.script('{"id": "1"}')
    assert serve(Agent(graph=build_graph, output=Order)).chat("go")[-2]["data"] == {"id": "1"}
