from typing import Annotated, Any, TypedDict

import pytest
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from rillet.checkpoint import UnserializableValueError
from tests.integration.checkpoint.builders import CONFIG


class Item(BaseModel):
    quantity: int


class GiftItem(Item):
    note: str


class Cart(BaseModel):
    items: list[Item]
    answer: Any = None


class CartDict(TypedDict):
    items: list[Item]
    answer: Any


@pytest.mark.parametrize("schema", [Cart, CartDict])
def test_big_integer_and_subclass_survive_interrupts(create_saver, schema):
    builder = StateGraph(schema).add_edge(START, "ask")
    builder.add_node("ask", lambda _: {"answer": [interrupt("first"), interrupt("second")]})
    items = [GiftItem(quantity=-(10**21), note="for Ada")]

    for graph_input in (schema(items=items), Command(resume=10**21), Command(resume=1)):
        builder.compile(create_saver()).invoke(graph_input, CONFIG)

    state = builder.compile(create_saver()).get_state(CONFIG)
    assert state.values == {"items": items, "answer": [10**21, 1]}


def test_thread_stays_usable_after_unserializable_value(create_saver):
    class State(TypedDict):
        log: Annotated[list, DeltaChannel(lambda old, new: [*old, *(update[0] for update in new)])]
        value: Any

    builder = StateGraph(State).add_edge(START, "create").add_edge("create", "clear")
    builder.add_node("create", lambda state: {"value": object() if state["value"] else 0})
    builder.add_node("clear", lambda _: {"value": None})

    with pytest.raises(UnserializableValueError, match=r"builtins\.object"):
        builder.compile(create_saver()).invoke({"log": ["a"], "value": True}, CONFIG)

    result = builder.compile(create_saver()).invoke({"log": ["b"], "value": False}, CONFIG)
    assert result["log"] == ["a", "b"]
