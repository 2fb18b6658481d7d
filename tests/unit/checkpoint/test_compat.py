"""Contract tests for the private LangGraph names in `rillet.checkpoint.compat`."""

from decimal import Decimal
from typing import Annotated, TypedDict

import ormsgpack
import pytest
from langchain_core.messages import HumanMessage
from langgraph._internal import _serde
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from pydantic import BaseModel

from rillet.checkpoint import compat
from rillet.errors import SetupError


class Order(BaseModel):
    number: int


class State(TypedDict):
    order: Order


class RecordingSaver(InMemorySaver):
    def __init__(self):
        super().__init__()
        self.channel_values = []

    def put(self, config, checkpoint, metadata, new_versions):
        self.channel_values += checkpoint["channel_values"].values()
        return super().put(config, checkpoint, metadata, new_versions)


def create_builder(schema):
    return StateGraph(schema).add_node("a", lambda _: {}).add_edge(START, "a")


def record_channel_values(channel, value):
    schema = TypedDict("Schema", {"log": Annotated[list, channel]})  # noqa: UP013
    saver = RecordingSaver()
    create_builder(schema).compile(saver).invoke({"log": value}, {"thread_id": "t"})
    return saver.channel_values


def test_private_tuples_have_expected_fields():
    assert compat.DeltaSnapshot._fields == ("value",)
    assert compat.TranscriptRef._fields == ("transcript_id", "head")
    assert compat.Transcript._fields == ("transcript_id", "entries", "has_later_entries")
    assert compat.TranscriptEntry._fields[:3] == ("seq", "message_id", "value")


def test_delta_channel_passes_delta_snapshot_to_saver():
    channel = DeltaChannel(lambda old, new: [*old, *new[0]], snapshot_frequency=1)
    values = record_channel_values(channel, [1])
    assert {repr(v.value) for v in values if isinstance(v, compat.DeltaSnapshot)} == {"[1]"}


def test_transcript_channel_passes_transcript_write_to_saver():
    message = HumanMessage("hello", id="1")
    values = record_channel_values(TranscriptChannel, [message])
    write = next(v for v in values if isinstance(v, compat.TranscriptWrite) and v.entries)
    assert (write.base, [entry.value for entry in write.entries]) == (0, [message])


def test_internal_channels_have_known_prefixes():
    builder = create_builder(State).add_node("b", lambda _: {}).add_node("c", lambda _: {})
    graph = builder.add_edge(START, "b").add_edge(["a", "b"], "c").compile()
    names = [n for n in graph.channels if not n.startswith(compat.INTERNAL_CHANNEL_PREFIXES)]
    assert names == ["order"]


def test_allowlist_contains_types_of_graph_schemas():
    schemas = compat.get_schemas(create_builder(State).compile())
    assert State in schemas
    assert (__name__, "Order") in compat.build_allowlist(schemas=schemas)


def test_enabling_schema_allowlists_makes_compile_extend_the_allowlist(monkeypatch):
    def round_trip_order():
        saver = InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=None))
        serde = create_builder(State).compile(saver).checkpointer.serde
        return serde.loads_typed(serde.dumps_typed(Order(number=1)))

    monkeypatch.setattr(_serde, "STRICT_MSGPACK_ENABLED", False)
    assert round_trip_order() == {"number": 1}
    compat.enable_schema_allowlists()
    assert round_trip_order() == Order(number=1)


def test_enabling_schema_allowlists_leaves_other_serializers_permissive():
    compat.enable_schema_allowlists()
    serde = JsonPlusSerializer()
    assert serde.loads_typed(serde.dumps_typed(Order(number=1))) == Order(number=1)


def test_extension_encoder_matches_default_serializer():
    value = {1: Decimal("1.5")}
    data = ormsgpack.packb(value, default=compat.encode_extension, option=compat.MSGPACK_OPTIONS)
    assert JsonPlusSerializer().dumps_typed(value) == ("msgpack", data)


def test_entrypoint_annotations_include_tasks():
    @task
    def create_order(number: int) -> Order:
        return Order(number=number)

    @entrypoint()
    def run_sync(text: str):
        return create_order(1).result()

    @entrypoint()
    async def run_async(text: str):
        return await create_order(1)

    for graph in (run_sync, run_async):
        assert compat.get_entrypoint_annotations(graph) == [str, int, Order]


def test_missing_strict_flag_raises_setup_error(monkeypatch):
    monkeypatch.delattr(_serde, "STRICT_MSGPACK_ENABLED")
    with pytest.raises(SetupError, match="STRICT_MSGPACK_ENABLED"):
        compat.enable_schema_allowlists()
