import asyncio
import json
import uuid

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from rillet.checkpoint import DynamoDBSaver
from rillet.crypto import Key
from rillet.testing import Reply, ScriptedModel
from tests.integration.checkpoint.builders import (
    CONFIG,
    build_chat_graph,
    build_config,
    build_input,
    generate_bytes,
    list_values,
    put_checkpoint,
)
from tests.support.helpers import WORDS
from tests.support.write_units import count_item_bytes, count_write_units, record_requests


def generate_prose(turn):
    return " ".join(WORDS[turn * 50 :][:150])


def get_weather(city: str) -> str:
    """Return the weather in a city."""
    return json.dumps({"city": city, "celsius": -3.5, "wind_kmh": 14, "sky": "light snow"})


def generate_turns(count):
    for turn in range(count):
        call = {"name": "get_weather", "args": {"city": f"Town {turn}"}, "id": f"call_{turn}"}
        yield HumanMessage(f"How is the weather in town {turn}?", id=str(uuid.uuid4()))
        yield AIMessage("", tool_calls=[call], id=str(uuid.uuid4()))
        yield ToolMessage(
            get_weather(f"Town {turn}"), tool_call_id=call["id"], id=str(uuid.uuid4())
        )
        yield AIMessage(generate_prose(turn), id=str(uuid.uuid4()))


@pytest.mark.parametrize("key", [None, Key(b"k" * 32)], ids=["plaintext", "encrypted"])
@pytest.mark.parametrize("turn", [2, 500])
@pytest.mark.parametrize(("exclusive", "max_units"), [(False, 12), (True, 7)])
def test_turn_write_units_are_independent_of_thread_length(
    faults, table, turn, exclusive, max_units, key
):
    saver = DynamoDBSaver(table, client=faults.client, get_key=lambda _: key)

    async def run_turn(url):
        model = ChatOpenAI(
            model="m", base_url=url, api_key="test", streaming=True, stream_usage=True
        )
        seeded = create_agent(model, [get_weather], checkpointer=saver)
        seeded.update_state(CONFIG, {"messages": list(generate_turns(turn - 1))}, as_node="model")
        start = len(log)
        checkpointer = await saver.writer("t", epoch=1) if exclusive else saver
        agent = create_agent(model, [get_weather], checkpointer=checkpointer)
        await agent.ainvoke(build_input("What is the weather like in Oslo today?"), CONFIG)
        if exclusive:
            await checkpointer.flush()
        return start

    with ScriptedModel() as model, record_requests(faults.client) as log:
        model.script(Reply(calls=[("get_weather", {"city": "Oslo"})]), generate_prose(turn))
        start = asyncio.run(run_turn(model.url))

    assert sum(count_write_units(log)[start:]) <= max_units
    assert len(saver.get(CONFIG)["channel_values"]["messages"]) == 4 * turn


def test_encryption_adds_24_bytes_to_a_commit(faults, table):
    checkpoint = empty_checkpoint() | {
        "channel_values": {"n": generate_prose(1)},
        "channel_versions": {"n": 1},
    }
    saver = DynamoDBSaver(table, client=faults.client, get_key={"b": Key(b"k" * 32)}.get)
    sizes = []
    for thread_id in "ab":
        with record_requests(faults.client) as log:
            saver.put(build_config(thread_id), checkpoint, {}, {"n": 1})
        sizes.append(sum(count_item_bytes(body.get("Item", {})) for _, body in log))
    assert sizes[1] - sizes[0] == 24


def test_edit_in_long_thread_writes_only_the_diff(faults, saver):
    graph, messages = build_chat_graph(saver), list(generate_turns(100))
    with record_requests(faults.client) as log:
        graph.update_state(CONFIG, {"messages": messages})
        start = len(log)
        for n in range(3):
            changes = [RemoveMessage(messages[n].id), AIMessage("cut", id=messages[99 + n * 8].id)]
            graph.update_state(CONFIG, {"messages": changes})
    assert max(count_write_units(log)[start:]) == 1


def test_step_serializes_only_new_messages(create_saver):
    class CountingSerializer(JsonPlusSerializer):
        calls = 0

        def dumps_typed(self, value):
            self.calls += 1
            return super().dumps_typed(value)

    build_chat_graph(create_saver()).update_state(CONFIG, {"messages": list(generate_turns(100))})
    serde = CountingSerializer()
    build_chat_graph(create_saver(serde=serde)).invoke(build_input("one more"), CONFIG)
    assert 0 < serde.calls < 15


def test_read_takes_one_query_per_megabyte_of_new_entries(faults, saver, create_saver):
    other, parent = create_saver(), CONFIG
    for n in range(40):
        parent = put_checkpoint(other, parent, n=generate_bytes(40_000 + n))
    saver.get_tuple(CONFIG)
    assert faults.requests == ["Query"] * 2

    put_checkpoint(other, parent, n="new")
    assert list_values(saver)[-1] == {"n": "new"}
    assert faults.requests == ["Query"] * 3


def test_cache_evicts_least_recently_used_thread(faults, table):
    saver = DynamoDBSaver(table, client=faults.client, cache_bytes=50_000)
    for name in "abc":
        put_checkpoint(saver, build_config(name), n=generate_bytes(20_000))
    faults.limit_page_size()

    def count_pages(name):
        faults.requests.clear()
        saver.get_tuple(build_config(name))
        return len(faults.requests)

    assert count_pages("c") == count_pages("b") < count_pages("a")


def test_write_unit_counter_follows_dynamodb_pricing():
    key = {"PK": {"S": "p"}, "SK": {"S": "s"}}
    large_item = key | {"text": {"S": "é" * 1000}}

    def build_update(expression, value):
        list_values = {":x": {"S": value}}
        return {
            "Key": key,
            "UpdateExpression": expression,
            "ExpressionAttributeValues": list_values,
        }

    cases = [
        (2, "PutItem", {"Item": large_item}),
        (0, "GetItem", {"Key": key}),
        (2, "PutItem", {"Item": key, "ConditionExpression": "attribute_not_exists(PK)"}),
        (
            3,
            "UpdateItem",
            build_update("SET list_key = :x, list_order = :x", "1"),
        ),  # Enters an index.
        (4, "UpdateItem", build_update("SET list_order = :x", "2")),  # Moves in it.
        (3, "UpdateItem", build_update("SET summary = :x", "s")),  # Changes what it projects.
        (3, "UpdateItem", build_update("SET other_text = :x", "x" * 1000)),
        (4, "PutItem", {"Item": key}),  # The old item is the larger, and it leaves the index.
        (4, "TransactWriteItems", {"TransactItems": [{"Put": {"Item": large_item}}]}),
        (2, "BatchWriteItem", {"RequestItems": {"t": [{"DeleteRequest": {"Key": key}}]}}),
        (1, "DeleteItem", json.dumps({"Key": key})),
    ]
    assert count_write_units([row[1:] for row in cases]) == [row[0] for row in cases]
    assert (
        count_item_bytes({"n": {"N": "12300"}, "b": {"B": "AAAA"}, "l": {"L": [{"NULL": True}]}})
        == 14
    )
