"""A graph's own tools return and raise the same with and without Rillet, live and replayed."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated

from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, ToolException, tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState
from langgraph.types import Command, interrupt
from pydantic import BaseModel, ValidationError

from rillet import Agent, Gate, aws
from rillet.testing import Reply
from tests.integration.guarantees.scenarios import (
    approve_all,
    build_answer,
    build_reply,
    build_tool_call,
    create_stock_agent,
    get_tool_messages,
)
from tests.support.api_client import get_text
from tests.support.graphs import build_chain
from tests.support.helpers import WORDS, filter_events
from tests.support.write_units import count_write_units, record_requests


class Item(BaseModel):
    price: Decimal


@dataclass
class Page:
    number: int


class StatusError(Exception):
    def __init__(self, *, status):
        super().__init__("failed")
        self.status = status


def build_cases():
    def build_message(**fields):
        return ToolMessage("text", tool_call_id="c", **fields)

    return {
        "empty": "",
        "none": None,
        "strings": ["12", "34"],
        "dict": {"day": date(2027, 1, 2), "price": Decimal("1.50")},
        "nested": {"pages": [Page(1)], "item": Item(price=2)},
        "bytes": b"\xff",
        "long": "x" * 100_001,
        "blocks": [{"type": "text", "text": "a"}, {"type": "image", "url": "https://x.example"}],
        "message": build_message(name="other", additional_kwargs={"key": 1}),
        "artifact": build_message(artifact=[Item(price=1)]),
        "command": Command(goto="next", update={"messages": [build_message()], "page": Page(2)}),
        "command_dict": Command(
            update={"messages": [{"role": "tool", "content": "a", "tool_call_id": "c"}]}
        ),
        "key_error": KeyError("missing"),
        "os_error": FileNotFoundError(2, "No such file"),
        "timeout": TimeoutError("slow"),
        "custom_error": StatusError(status=503),
        "tool_error": ToolException("refused"),
    }


def test_values_and_exceptions_are_equal_live_and_replayed(serve, effects):
    @tool
    def produce(label: str):
        """Return or raise a case."""
        effects.append(label)
        if isinstance(value := build_cases()[label], Exception):
            raise value
        return value

    def observe_call(tool_input):
        try:
            return produce.invoke(tool_input)
        except ValidationError as error:
            return [(e["loc"], e["msg"]) for e in error.errors()]
        except Exception as error:
            return type(error), str(error), vars(error)

    def observe_calls():
        return {
            (label, is_call): observe_call(build_tool_call(label) if is_call else {"label": label})
            for label in [*build_cases(), 7]
            for is_call in (False, True)
        }

    def observe_node(state):
        observations.append(observe_calls())
        return build_answer(interrupt("Replay?"))

    expected, observations = observe_calls(), []
    effects.clear()
    client = serve(Agent(graph=build_chain(observe_node)))
    [pending] = filter_events(client.chat("go"), "interrupt")
    events = client.decide(pending["id"], "answer", value="yes")
    assert events[-1]["reason"] == "completed"
    live, replayed = observations
    assert live == expected
    assert {key: value for key, value in replayed.items() if value != expected[key]} == {}
    assert len(effects) == 2 * len(build_cases())


def test_stock_agent_sends_the_same_requests_and_has_no_round_limit(serve, scripted_model, record):
    graph = create_stock_agent(scripted_model, record)
    replies = [
        Reply(calls=[("record", {"label": 1}), ("unknown", {})]),
        *map(build_reply, "abcdef"),
        "Done.",
    ]
    scripted_model.script(*replies)
    graph.invoke({"messages": ["go"]})
    expected = get_tool_messages(scripted_model)
    scripted_model.script(*replies)
    assert get_text(serve(Agent(graph=graph)).chat("go")) == "Done."
    assert get_tool_messages(scripted_model) == expected


def build_handoff_graph(scripted_model):
    @tool
    def transfer(
        state: Annotated[dict, InjectedState], call_id: Annotated[str, InjectedToolCallId]
    ) -> Command:
        """Transfer to billing."""
        messages = [*state["messages"], ToolMessage("Transferred.", tool_call_id=call_id)]
        return Command(goto="billing", graph=Command.PARENT, update={"messages": messages})

    def billing(state):
        return build_answer(f"{state['messages'][-1].content} {len(state['messages'])}")

    graph = StateGraph(MessagesState).add_node(billing).add_edge(START, "triage")
    triage = create_stock_agent(scripted_model, transfer)
    return graph.add_node("triage", triage, destinations=("billing", END))


def test_gated_handoff_reaches_the_parent_graph(serve, scripted_model):
    scripted_model.script(Reply(calls=[("transfer", {})]))
    client = serve(Agent(graph=build_handoff_graph(scripted_model), approvals={"transfer": Gate()}))
    assert get_text(approve_all(client, client.chat("go"))) == "Transferred. 3"


def test_handoff_log_writes_do_not_grow_with_the_thread(serve, scripted_model):
    scripted_model.respond = lambda request: Reply(calls=[("transfer", {})])
    client, units_by_turn = serve(Agent(graph=build_handoff_graph(scripted_model))), []
    for turn in range(6):
        with record_requests(aws.get_client("dynamodb")) as requests:
            events = client.chat(" ".join(WORDS[turn * 1000 :][:1000]))
        assert get_text(events) == f"Transferred. {4 * turn + 3}"
        units_by_turn.append(sum(count_write_units(requests)))
    assert min(units_by_turn[-2:]) <= max(units_by_turn[:2]) + 2, units_by_turn
