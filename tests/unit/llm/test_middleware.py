import asyncio
import itertools
import json

import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from rillet.llm.finish_reasons import get_finish_error
from rillet.llm.middleware import LoopLimitMiddleware, ModelRetryMiddleware
from rillet.testing import Reply
from tests.support.model_streams import build_error_body, create_chat_model

THREAD = {"configurable": {"thread_id": "t"}}


def create_chat_openai(server):
    return ChatOpenAI(model="main", base_url=server.url, api_key="none", max_retries=0)


class Agent:
    """Each turn rebuilds the graph, as a new execution environment would."""

    def __init__(self, server, model=create_chat_model, answer=lambda n: "ok", **limits):
        self.executed, saver = [], InMemorySaver()

        def look(n: int = 0):
            """Look something up."""
            result = answer(n)
            self.executed.append(n)
            return result

        self.build = lambda: create_agent(
            model(server),
            [look],
            middleware=[LoopLimitMiddleware(**limits), ModelRetryMiddleware()],
            checkpointer=saver,
        )

    def run_turn(self, model_input):
        model_input = {"messages": model_input} if isinstance(model_input, str) else model_input
        with asyncio.Runner() as runner:
            self.state = runner.run(self.build().ainvoke(model_input, THREAD))
        return self.state["messages"][-1]


def look(*numbers, text=""):
    return Reply(text, calls=[("look", {"n": n}) for n in numbers])


def test_round_limit_ends_only_the_turn(scripted_model):
    scripted_model.script(*map(look, range(5)), look(5, text="One more."), look(6), "Found it")
    agent = Agent(scripted_model)
    last_message = agent.run_turn("Search")
    assert (get_finish_error(last_message).code, last_message.text) == (
        "tool_round_limit",
        "One more.",
    )
    assert agent.executed == [0, 1, 2, 3, 4]
    assert agent.run_turn("Go on").text == "Found it"
    assert agent.executed[-1] == 6


def test_answer_after_last_round_succeeds(scripted_model):
    scripted_model.script(look(1, 2, 3), look(4), "Found it")
    assert get_finish_error(Agent(scripted_model, max_tool_rounds=2).run_turn("Search")) is None


def test_rounds_are_counted_across_interrupts(scripted_model):
    numbers = itertools.count()
    scripted_model.respond = lambda body: look(next(numbers))
    agent = Agent(scripted_model, answer=interrupt, max_tool_rounds=2)
    agent.run_turn("Search")
    agent.run_turn(Command(resume="yes"))
    assert get_finish_error(agent.run_turn(Command(resume="yes"))).code == "tool_round_limit"
    assert agent.executed == [0, 1]


@pytest.mark.parametrize("numbers", [[1, 1, 1], [1, 2, 1, 2, 1]])
def test_repeated_calls_end_the_turn(scripted_model, numbers):
    scripted_model.script(*map(look, numbers), look(1), "Done")
    agent = Agent(scripted_model, max_tool_rounds=20)
    assert get_finish_error(agent.run_turn("Search")).code == "repeated_tool_call"
    assert agent.executed == numbers[:-1]
    assert agent.run_turn("Once more").text == "Done"
    assert all(m["content"] or "tool_calls" in m for m in scripted_model.requests[-1]["messages"])


def test_call_with_changed_result_is_not_a_repeat(scripted_model):
    scripted_model.script(*map(look, [0, 1, 0, 2, 0]), "Done")
    counter = itertools.count()
    assert (
        Agent(scripted_model, answer=lambda n: next(counter)).run_turn("Fill the cart").text
        == "Done"
    )


@pytest.mark.parametrize("model", [create_chat_model, create_chat_openai])
@pytest.mark.parametrize("empty_result", ["", " \n", []])
def test_empty_tool_result_gets_explicit_text(scripted_model, model, empty_result):
    scripted_model.script(look(1), "Done")
    Agent(scripted_model, model, answer=lambda n: empty_result).run_turn("Search")
    assert "returned nothing" in scripted_model.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("bad", "code"),
    [
        (Reply(calls=[("look", "{n: 1")]), "invalid_tool_call"),
        (Reply(calls=[("look", '{"n": NaN}')]), "invalid_tool_call"),
        (Reply(calls=[("look", {"n": 1})], finish="length"), "output_limit"),
        (Reply(""), "model_empty"),
    ],
)
def test_third_party_invalid_response_is_retried(scripted_model, bad, code):
    scripted_model.script(bad, look(7), "Done", bad, bad, bad, "Still here")
    agent = Agent(scripted_model, create_chat_openai)
    assert agent.run_turn("Search").text == "Done"
    assert get_finish_error(agent.run_turn("Again")).code == code
    assert agent.run_turn("Hello").text == "Still here"
    assert agent.executed == [7]


def test_third_party_overflow_trims_only_the_request(scripted_model):
    full = Reply(status=400, body=build_error_body("prompt is too long"))
    scripted_model.respond = lambda body: full if len(json.dumps(body)) > 5000 else "Fine"
    agent = Agent(scripted_model, create_chat_openai)
    assert [agent.run_turn("word " * 600).text for _ in range(3)] == ["Fine"] * 3
    assert [m.text for m in agent.state["messages"]] == ["word " * 600, "Fine"] * 3
