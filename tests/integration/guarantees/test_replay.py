"""A node that runs again, after a pause or by a retry, repeats no completed call."""

import asyncio
import itertools
import uuid

import pytest
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy, interrupt

from rillet import Agent, Gate
from rillet.testing import Reply
from tests.integration.guarantees.scenarios import (
    approve_all,
    build_answer,
    build_reply,
    create_model,
    create_recorder,
    create_stock_agent,
    get_results,
    get_tool_messages,
)
from tests.support.api_client import get_text
from tests.support.graphs import build_chain
from tests.support.helpers import filter_events

GATES = {"record": Gate()}


def test_model_and_tools_in_one_node_survive_new_provider_ids(serve, scripted_model, effects):
    @tool(response_format="content_and_artifact")
    def search(label: str):
        """Search."""
        effects.append(label)
        return "found", [1]

    tools, mismatches = {"search": search, "record": create_recorder(effects)}, []

    def call_model_and_tools(state):
        for call in create_model(scripted_model).invoke(state["messages"]).tool_calls:
            call = call | {"id": uuid.uuid4().hex}
            if tools[call["name"]].invoke(call).tool_call_id != call["id"]:
                mismatches.append(call["name"])
        return build_answer("Done.")

    for suffix in "12":
        scripted_model.script(
            Reply(calls=[(name, {"label": name + suffix}) for name in ("search", "record")])
        )
    client = serve(Agent(graph=build_chain(call_model_and_tools), approvals=GATES))
    approve_all(client, client.chat("go"))
    assert (effects, mismatches) == (["search1", "record1"], [])


@pytest.mark.parametrize("concurrent", [False, True])
def test_subagents_in_one_node_resume_their_own_checkpoints(serve, record, effects, concurrent):
    async def call_tool(state):
        return build_answer(await record.ainvoke({"label": state["messages"][0].content}))

    subagent, delays = build_chain(call_tool).compile(), iter([0, 0.1, 0.1] * 9)

    @tool
    async def delegate(label: str) -> str:
        """Delegate."""
        await asyncio.sleep(next(delays))  # Changes the order in which the subagents start.
        return (await subagent.ainvoke({"messages": [label]}))["messages"][-1].content

    async def supervise(state):
        if not concurrent:
            return build_answer([await delegate.ainvoke(label) for label in "ab"])
        results = await asyncio.gather(*map(delegate.ainvoke, "ab"), return_exceptions=True)
        for error in (result for result in results if isinstance(result, Exception)):
            raise error
        return build_answer(results)

    client = serve(Agent(graph=build_chain(supervise), approvals=GATES))
    events = approve_all(client, client.chat("go"))
    assert (sorted(effects), get_text(events)) == (["a", "b"], "['recorded a', 'recorded b']")


def test_replayed_tool_does_not_pass_its_resume_value_to_the_next_interrupt(serve):
    @tool
    def ask(question: str) -> str:
        """Ask."""
        return interrupt(question)

    def interview(state):
        return build_answer([ask.invoke("first"), ask.invoke("second"), interrupt("third")])

    client = serve(Agent(graph=build_chain(interview)))
    events = client.chat("go")
    for _ in range(3):
        [pending] = filter_events(events, "interrupt")
        events = client.decide(pending["id"], "answer", value=pending["value"].upper())
    assert get_text(events) == "['FIRST', 'SECOND', 'THIRD']"


def create_flaky_tool(effects):
    attempt_numbers = itertools.count(1)

    @tool
    def flaky(label: str) -> str:
        """Fail once."""
        effects.append(label)
        if next(attempt_numbers) == 1:
            raise ConnectionError("reset")
        return "recovered"

    return flaky


def test_retry_policy_repeats_only_the_failed_call(serve, record, effects):
    flaky = create_flaky_tool(effects)

    def call_tools(state):
        return build_answer([record.invoke("stable"), flaky.invoke("flaky")])

    policy = RetryPolicy(initial_interval=0.01, jitter=False)
    graph = StateGraph(MessagesState).add_node(call_tools, retry_policy=policy)
    events = serve(Agent(graph=graph.add_edge(START, "call_tools"))).chat("go")
    assert effects == ["stable", "flaky", "flaky"]
    assert [ok for ok, _ in get_results(events)] == [True, False, True]


def test_tool_retry_middleware_needs_an_approval_for_each_attempt(serve, scripted_model, effects):
    middleware = [ToolRetryMiddleware(initial_delay=0, jitter=False)]
    graph = create_stock_agent(scripted_model, create_flaky_tool(effects), middleware=middleware)
    client = serve(Agent(graph=graph, approvals={"flaky": Gate()}))
    scripted_model.script(build_reply("a", tool="flaky"), "Done.")
    events = approve_all(client, client.chat("go"))
    assert len(effects) == len(filter_events(events, "decision")) == 2
    assert get_tool_messages(scripted_model) == ["recovered"]
