"""A graph that uses nothing from `Kit`. The user's message selects the scenario."""

import os
import time
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool, tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy

from rillet import Agent, Gate, create_app

DIRECTORY = Path(os.environ["EFFECTS"])
STEP_COUNT = 6


def record_effect(label: str) -> dict:
    """Record `label`. With the prefix `hold`, block the first time, until the process is killed."""
    with (DIRECTORY / "effects").open("a+") as file:
        print(label, file=file, flush=True)
        file.seek(0)
        is_first = file.read().split().count(label) == 1
    if label.startswith("hold") and is_first:
        time.sleep(600)
    return {"recorded": label}


record, lookup, refund = (
    StructuredTool.from_function(record_effect, name=name)
    for name in ("record", "lookup", "refund")
)
model = ChatOpenAI(model="scripted")
subagent = create_agent(model, [record, refund])


@tool
async def delegate(label: str) -> str:
    """Delegate to a subagent."""
    return (await subagent.ainvoke({"messages": [label]}))["messages"][-1].text


def build_answer(value):
    return {"messages": [AIMessage(str(value))]}


def call_with_retries(state):
    return build_answer([record.invoke("first"), record.invoke("hold")])


def run_step(state):
    record.invoke(f"step{len(state['messages'])}")
    time.sleep(float(os.environ["STEP_SECONDS"]))
    return build_answer(len(state["messages"]))


steps = StateGraph(MessagesState).add_sequence([(f"step{i}", run_step) for i in range(STEP_COUNT)])
slow_subgraph = steps.add_edge(START, "step0").compile()


def catch_sync(state):
    try:
        return build_answer(slow_subgraph.invoke(state)["messages"][-1].text)
    except Exception:
        return build_answer("fallback")


async def catch_async(state):
    try:
        return build_answer((await slow_subgraph.ainvoke(state))["messages"][-1].text)
    except Exception:
        return build_answer("fallback")


graph = StateGraph(MessagesState).add_node(catch_sync).add_node(catch_async)
graph.add_node("agent", create_agent(model, [record, lookup, delegate]))
graph.add_node(call_with_retries, retry_policy=RetryPolicy(initial_interval=0.01, jitter=False))
graph.add_conditional_edges(START, lambda state: state["messages"][-1].text)
app = create_app(Agent(graph=graph, approvals={"refund": Gate()}, repeatable=["lookup"]))
