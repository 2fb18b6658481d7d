import asyncio
import json

import pytest
from langchain.agents import create_agent
from pydantic import BaseModel

from rillet.llm.finish_reasons import get_finish_error
from rillet.llm.listener import event_sink
from rillet.llm.middleware import LoopLimitMiddleware
from rillet.structured.middleware import StructuredOutputMiddleware
from rillet.testing import Reply
from tests.support.model_streams import create_chat_model


class Time(BaseModel):
    hour: int
    words: str


NOON = {"hour": 12, "words": "It is twelve noon"}
LOOK = Reply(calls=[("clock", {})])


def clock(zone: str = "UTC"):
    """The time."""
    return "noon"


def run_agent(server, tools=(clock,), order=list):
    middleware = list(order([LoopLimitMiddleware(), StructuredOutputMiddleware(Time)]))
    agent = create_agent(
        create_chat_model(server), tools, system_prompt="Help.", middleware=middleware
    )
    events = []

    async def main():
        event_sink.set(events.append)
        return await agent.ainvoke({"messages": "Time?"})

    return asyncio.run(main())["messages"], events


def get_request_features(server):
    return [("tools" in body, "response_format" in body) for body in server.requests]


def test_output_after_tool_calls_is_streamed_and_validated(scripted_model):
    scripted_model.script(LOOK, f"Here: {NOON!r}")
    messages, events = run_agent(scripted_model)
    assert json.loads(messages[-1].text) == NOON
    assert messages[-1].response_metadata["rillet_result"] is True
    assert {event.type for event in events} == {"partial"}
    assert events[0].data.keys() <= events[-1].data.keys() == NOON.keys()
    assert get_request_features(scripted_model) == [(True, False)] * 2


def test_prose_is_retried_in_native_mode(scripted_model):
    scripted_model.script(LOOK, "It is noon.", json.dumps(NOON))
    messages, _ = run_agent(scripted_model)
    assert [message.type for message in messages] == ["human", "ai", "tool", "ai"]
    assert get_request_features(scripted_model)[-1] == (False, True)


def test_native_mode_is_first_without_tools(scripted_model):
    scripted_model.script(json.dumps(NOON))
    run_agent(scripted_model, tools=[])
    assert get_request_features(scripted_model) == [(False, True)]


def test_openai_receives_tools_with_native_mode(scripted_model, monkeypatch):
    monkeypatch.setattr("rillet.llm.client.OPENAI_URL", scripted_model.url)
    monkeypatch.setenv("OPENAI_API_KEY", "one")
    scripted_model.script(LOOK, json.dumps(NOON))
    run_agent(scripted_model)
    assert get_request_features(scripted_model) == [(True, True)] * 2
    assert "strict" not in scripted_model.requests[0]["tools"][0]["function"]


def test_partials_before_tool_call_are_retracted(scripted_model):
    scripted_model.script(Reply('{"words": "a guess"}', calls=LOOK.calls), json.dumps(NOON))
    _, events = run_agent(scripted_model)
    after = events[[event.type for event in events].index("reset") + 1 :]
    assert after
    assert "guess" not in str(after)


@pytest.mark.parametrize("order", [list, reversed])
def test_loop_limit_error_is_not_a_result(scripted_model, order):
    scripted_model.respond = lambda body: LOOK
    messages, _ = run_agent(scripted_model, order=order)
    assert get_finish_error(messages[-1]).code == "repeated_tool_call"
    assert "rillet_result" not in messages[-1].response_metadata
