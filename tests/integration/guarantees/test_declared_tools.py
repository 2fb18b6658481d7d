"""The results and parameters of tools in `Agent.tools`."""

from datetime import date
from decimal import Decimal

import pytest
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool

import rillet
from rillet import Agent, Gate
from rillet.errors import SetupError
from rillet.testing import Reply
from tests.integration.guarantees.scenarios import build_reply, get_results, get_tool_messages
from tests.support.helpers import filter_events

RESULTS = {
    "strings": (["12", "34"], '["12","34"]'),
    "empty": ([], "[]"),
    "file": ([{"type": "file", "name": "a.txt"}], '[{"type":"file","name":"a.txt"}]'),
    "dict": ({"day": date(2027, 1, 2), "sum": Decimal("1.5")}, '{"day":"2027-01-02","sum":"1.5"}'),
    "bytes": (b"\xff", "[Not JSON; Python literal follows] b'\\xff'"),
    "long": ("x" * 100_001, "x" * 99_957 + "\n[Truncated: the result has 100,001 bytes.]"),
    "separators": ("a\u2028b\u2029c\x85d", "a\u2028b\u2029c\x85d"),
}


def test_results_are_encoded_and_events_stay_on_one_line(serve, scripted_model):
    def produce(label: str):
        """Return a result."""
        return RESULTS[label][0]

    scripted_model.script(build_reply(*RESULTS, tool="produce"), "Done.")
    stream = serve(Agent(tools=[produce])).start_chat("go")
    expected = [content for _, content in RESULTS.values()]
    assert sorted(get_results(stream.read_to_end())) == sorted((True, text) for text in expected)
    assert get_tool_messages(scripted_model) == expected
    assert {len(line.decode().splitlines()) for _, line in stream.lines} == {1}


def use_config(config: str) -> str:
    """Take a parameter named config."""
    return config


def use_args(args: str) -> str:
    """Take a parameter named args."""
    return args


@pytest.mark.parametrize(("function", "name"), [(use_config, "config"), (use_args, "args")])
def test_reserved_parameter_name_is_reported(serve, function, name):
    [error] = filter_events(serve(Agent(tools=[function])).chat("go"), "error")
    assert f"reserves the parameter name {name!r}" in error["message"]


def test_runnable_config_parameter_is_injected(serve, scripted_model):
    def get_node(config: RunnableConfig) -> str:
        """Return the node's name."""
        return config["metadata"]["langgraph_node"]

    scripted_model.script(Reply(calls=[("get_node", {})]), "Done.")
    assert get_results(serve(Agent(tools=[get_node])).chat("go")) == [(True, "tools")]


def test_return_direct_tool_with_invalid_argument_is_called_again(serve, scripted_model):
    @tool(return_direct=True)
    def double(number: int) -> int:
        """Double."""
        return 2 * number

    scripted_model.script(*(Reply(calls=[("double", {"number": n})]) for n in ("two", 2)))
    events = serve(Agent(tools=[double])).chat("go")
    assert [ok for ok, _ in get_results(events)] == [False, True]
    assert (events[-1]["reason"], len(scripted_model.requests)) == ("completed", 2)


@pytest.mark.parametrize("name", ["preview_refund", "fund"])
def test_handler_refuses_the_call_of_a_tool_with_a_similar_name(effects, name):
    @rillet.tool
    def refund() -> None:
        """Refund."""
        effects.append("refund")

    assert (refund({"tool": name, "args": {}}), effects) == ({"handler_of": "refund"}, [])


@pytest.mark.parametrize("policy", [{"approvals": {"recrod": Gate()}}, {"repeatable": ["recrod"]}])
def test_policy_that_names_no_tool_fails_at_start_up(record, policy):
    with pytest.raises(SetupError, match="recrod, which does not exist"):
        Agent(tools=[record], **policy)
