"""Errors for graphs and declarations that cannot be served."""

from typing import Annotated, TypedDict

import pytest
from langchain.agents.middleware import SummarizationMiddleware
from langchain.tools import tool
from langgraph.graph import MessagesState, StateGraph, add_messages
from langgraph.store.memory import InMemoryStore
from pydantic import BaseModel

from rillet import Agent
from rillet.errors import SetupError
from tests.support.graphs import build_chain


@tool
def ship(order: str) -> str:
    """Ships an order."""
    return f"shipped {order}"


def do_nothing(state):
    return {}


class QuestionInput(TypedDict):
    question: str


class NoDefault(BaseModel):
    messages: Annotated[list, add_messages]
    customer: str


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"graph": "nowhere:graph"}, "cannot be imported"),
        ({"graph": build_chain(do_nothing), "tools": [ship]}, "kit.tools"),
        ({"graph": build_chain(do_nothing), "speakers": ["do_nothin"]}, "do_nothing"),
        ({"graph": build_chain(do_nothing), "prompt": "Be brief."}, "agent's prompt"),
        ({"graph": build_chain(do_nothing).compile(store=InMemoryStore())}, "InMemoryStore"),
        ({"graph": build_chain(do_nothing, state=NoDefault)}, "input.customer: Field required"),
        ({"graph": build_chain(do_nothing, input_schema=QuestionInput)}, "keys ['question']"),
        ({"graph": StateGraph(MessagesState).add_node(do_nothing)}, "entrypoint"),
        ({"graph": lambda kit: kit.pick("shipp"), "tools": [ship]}, "are ['ship']"),
        ({"middleware": [SummarizationMiddleware]}, "an instance"),
        ({"tools": [do_nothing]}, "docstring"),
        ({"model": object()}, "chat model"),
    ],
)
def test_invalid_graph_error_names_the_fix(serve, options, expected):
    assert expected in serve(Agent(**options)).chat("go")[-2]["message"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"tools": [ship, "elsewhere:ship"]}, "Two tools are named ship"),
        ({"tools": ship}, "takes a list"),
        ({"speakers": "answer"}, "takes a list"),
        ({"tools": [ship], "approvals": {"ship": True}}, "takes a Gate"),
        ({"tools": [ship], "approvals": ["ship"]}, "takes a Gate"),
    ],
)
def test_invalid_declaration_raises_setup_error(options, expected):
    with pytest.raises(SetupError, match=expected):
        Agent(**options)
