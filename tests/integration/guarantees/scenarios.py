"""Graph builders, a recording tool and event queries for the guarantee tests."""

import json

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI

from rillet.testing import Reply
from tests.support.helpers import filter_events


def create_model(scripted_model, **options):
    """Return a stock LangChain model, which knows nothing of Rillet."""
    return ChatOpenAI(model="scripted", base_url=scripted_model.url, api_key="scripted", **options)


def create_recorder(effects, name="record"):
    def record(label: str) -> str:
        effects.append(label)
        return f"recorded {label}"

    return StructuredTool.from_function(record, name=name, description="Record a label.")


def create_stock_agent(scripted_model, *tools, **options):
    return create_agent(create_model(scripted_model), tools, **options)


def build_reply(*labels, tool="record"):
    return Reply(calls=[(tool, {"label": label}) for label in labels])


def build_answer(value):
    return {"messages": [AIMessage(str(value))]}


def build_tool_call(label, call_id="c", tool="record"):
    return {"type": "tool_call", "id": call_id, "name": tool, "args": {"label": label}}


def get_approvals(events):
    assert events[-1]["reason"] == "awaiting_approval", events[-3:]
    return filter_events(events, "approval")


def get_approval(events):
    [approval] = get_approvals(events)
    return approval


def get_results(events):
    return [(event["ok"], event["content"]) for event in filter_events(events, "tool_result")]


def approve_all(client, events):
    """Approve one call at a time until the turn completes. Return the events of all its runs."""
    turn_events = list(events)
    while events[-1]["reason"] == "awaiting_approval":
        turn_events += (events := client.decide(get_approvals(events)[0]["id"]))
    assert events[-1]["reason"] == "completed", events[-3:]
    return turn_events


def get_tool_messages(scripted_model):
    return [m["content"] for m in scripted_model.requests[-1]["messages"] if m["role"] == "tool"]


def dump_requests(scripted_model):
    return json.dumps(scripted_model.raw_requests)
