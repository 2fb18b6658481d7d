"""Which app may resume a run, from where it resumes, and when an idle thread expires."""

import asyncio
import json
import threading

import pytest
from langchain.agents import create_agent
from langgraph.graph import START, MessagesState, StateGraph

from rillet import Agent, create_app
from rillet.testing import Reply
from tests.support.api_client import get_text
from tests.support.helpers import filter_events, wait_until


def run_sweep(app):
    async def sweep():
        result = await app.on_lambda_event({"rillet": "sweep"})
        await app._runner.tasks.wait_for_all()
        return result["stalled"]

    return asyncio.run(sweep())


def expire_lease(dynamodb, table):
    (item,) = [item for item in dynamodb.scan(TableName=table)["Items"] if "head" in item]
    record = json.loads(item["head"]["S"]) | {"lease_until": 1, "holder": "crashed"}
    changes = {"head": {"S": json.dumps(record)}, "version": {"S": "expired"}}
    dynamodb.put_item(TableName=table, Item=item | changes)


@pytest.mark.parametrize(
    ("other_agent_id", "other_function"), [("support", "sales-function"), ("sales", "other")]
)
def test_run_is_resumed_only_by_its_own_agent_and_function(
    serve, scripted_model, dynamodb, table, other_agent_id, other_function
):
    agents = {"sales": Agent(prompt="Sell.")}
    user = serve(agents, AWS_LAMBDA_FUNCTION_NAME="sales-function")
    scripted_model.script(Reply("Lost text.", hold_after=1), "Sold.")
    stream = user.start_chat("go")
    stream.wait_for_text("Lost")
    stream.disconnect()
    other_app = create_app({other_agent_id: Agent(prompt="Help.")}, function_name=other_function)
    own_app = create_app(agents)

    expire_lease(dynamodb, table)
    assert run_sweep(other_app) == 0
    assert run_sweep(own_app) == 1
    assert user.get_messages()[-1] == ("assistant", "Sold.")
    assert {request["messages"][0]["content"] for request in scripted_model.requests} == {"Sell."}


def test_sweep_deletes_only_threads_idle_past_their_ttl(serve, scripted_model, dynamodb, table):
    scripted_model.respond = lambda request: "Hello."
    user = serve(Agent(), RILLET_THREAD_TTL_MINUTES="0.001")
    user.chat("Hi", "expired")
    user.chat("Hi", "renewed")
    user = serve(Agent(), RILLET_THREAD_TTL_MINUTES="60")
    user.chat("Hi again", "renewed")

    def get_thread_ids():
        run_sweep(create_app(Agent()))
        return [thread["thread_id"] for thread in user.get("/api/threads")["threads"]]

    wait_until(lambda: get_thread_ids() == ["renewed"])
    partitions = {item["PK"]["S"] for item in dynamodb.scan(TableName=table)["Items"]}
    assert len([name for name in partitions if name.startswith(("LOG#", "CHECKPOINT#"))]) == 2


def test_run_resumed_from_its_input_checkpoint_logs_no_earlier_call_again(
    serve, scripted_model, dynamodb, table
):
    input_reached, released = threading.Event(), threading.Event()

    async def route_input(state):
        if state["messages"][-1].text == "second" and not released.is_set():
            input_reached.set()
            await asyncio.Event().wait()
        return "desk"

    def build_graph(kit):
        graph = StateGraph(MessagesState).add_node("desk", create_agent(kit.model, kit.tools))
        return graph.add_conditional_edges(START, route_input)

    def get_time() -> str:
        """Return the time."""
        return "noon"

    agent = Agent(graph=build_graph, tools=[get_time])
    user = serve(agent)
    scripted_model.script(Reply(calls=[("get_time", {})]), Reply(status=401), "Second answer.")
    assert user.chat("first")[-1]["reason"] == "failed"
    checkpoint_count = count_checkpoint_items(dynamodb, table)
    stream = user.start_chat("second")
    wait_until(input_reached.is_set)
    wait_until(lambda: count_checkpoint_items(dynamodb, table) > checkpoint_count)
    released.set()
    expire_lease(dynamodb, table)

    events = user.read_run(stream)
    assert (get_text(events), filter_events(events, "tool_call")) == ("Second answer.", [])


def count_checkpoint_items(dynamodb, table):
    items = dynamodb.scan(TableName=table)["Items"]
    return sum(item["PK"]["S"].startswith("CHECKPOINT#") for item in items)
