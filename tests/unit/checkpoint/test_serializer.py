from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langchain_core.messages import AIMessage
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Interrupt, Send
from pydantic import BaseModel, Field, RootModel

from rillet.checkpoint import UnserializableValueError
from rillet.checkpoint.serializer import create_serializer, types_of


class Item(BaseModel):
    name: str


class GiftItem(Item):
    note: str


class Order(BaseModel):
    class Address(BaseModel):
        city: str

    items: list[Item] = Field(default=[], alias="lineItems")
    address: Address | None = None


class ItemList(RootModel[list[Item]]):
    pass


class Point(NamedTuple):
    x: int


@dataclass
class Total:
    amount: int = field(init=False, default=0)


type Points = Sequence[Point]


class State(TypedDict):
    order: Order
    item_list: ItemList
    points: Points
    total: Total


def build_graph(schema=State, **options):
    return StateGraph(schema, **options).add_node("a", lambda _: {}).add_edge(START, "a").compile()


SERDE = create_serializer().with_msgpack_allowlist(types_of(build_graph()))
GIFT = GiftItem(name="tea", note="for Ada")


def round_trip(value, serde=SERDE):
    return serde.loads_typed(serde.dumps_typed(value))


integers = st.integers(-(2**70), 2**70)
hashables = integers | st.text(max_size=3) | st.tuples(integers)


@given(
    st.recursive(
        hashables | st.sets(hashables, max_size=2) | st.builds(Point, integers),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.tuples(inner)
            | st.dictionaries(st.text(max_size=2) | st.tuples(st.booleans()), inner, max_size=2)
            | st.builds(Send, st.just("node"), inner)
            | st.builds(Command, resume=inner)
            | st.builds(Interrupt, inner)
        ),
        max_leaves=5,
    )
)
def test_nested_integers_and_tuples_round_trip(value):
    assert round_trip(value) == value


@pytest.mark.parametrize(
    "value",
    [
        [10**5000],
        AIMessage("", tool_calls=[{"name": "f", "args": {"n": 10**21}, "id": "c"}]),
        [Item(name="cup"), GIFT],
        Order(lineItems=[GIFT], address=Order.Address(city="Oslo")),
        ItemList([GIFT]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_declared_value_round_trips(value):
    assert round_trip(value) == value


def create_local_item():
    class LocalItem(Item):
        pass

    return LocalItem(name="cup")


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (Order(lineItems=[create_local_item()]), "LocalItem.*module level"),
        (Order.Address(city="Oslo"), "Order.Address.*module level"),
        (Total(), "Total.*init=False"),
        ({"a": (range(3),)}, "range.*plain data"),
        ({10**21: 1}, "dict.*64-bit"),
    ],
)
def test_unserializable_value_error_names_type_and_fix(value, message):
    with pytest.raises(UnserializableValueError, match=message):
        SERDE.dumps_typed(value)


@pytest.mark.parametrize("base", [BaseModel, BaseChatModel])
def test_framework_base_class_does_not_allow_its_subclasses(base):
    serde = create_serializer().with_msgpack_allowlist([base])
    assert type(round_trip(FakeListChatModel(responses=["a"]), serde)) is dict


def test_types_of_includes_context_schema():
    graph = build_graph(TypedDict("Empty", {"value": Any}), context_schema=Item)
    assert (__name__, "Item") in types_of(graph)


def test_types_of_includes_entrypoint_and_task_types():
    @task
    def create_point() -> Point:
        return Point(1)

    @entrypoint(context_schema=Total)
    def run_workflow(order: Order) -> entrypoint.final[int, ItemList]:
        return create_point().result()

    names = {name for module, name in types_of(run_workflow) if module == __name__}
    assert names == {"Point", "Total", "Order", "Address", "Item", "ItemList"}
