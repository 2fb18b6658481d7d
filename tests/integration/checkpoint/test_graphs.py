import asyncio
import operator
import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from cryptography.fernet import Fernet
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

from rillet.checkpoint import DynamoDBSaver, MissingTable
from rillet.checkpoint.serializer import types_of
from tests.integration.checkpoint.builders import (
    CONFIG,
    build_chat_graph,
    build_config,
    build_input,
    decompress_items,
    generate_bytes,
    get_texts,
    list_values,
    put_checkpoint,
)


def concatenate_updates(state, updates):
    return [*state, *(item for update in updates for item in update)]


CHANNELS = {
    "list": operator.add,
    "delta": DeltaChannel(concatenate_updates),
    "delta with snapshots": DeltaChannel(concatenate_updates, snapshot_frequency=3),
    "transcript": TranscriptChannel,
}
parametrize_channels = pytest.mark.parametrize("channel", CHANNELS.values(), ids=CHANNELS)


@parametrize_channels
def test_state_survives_fork_copy_prune_and_run_deletion(create_saver, channel):
    graph = build_chat_graph(create_saver(), channel)
    graph.invoke(build_input("a"), CONFIG | {"metadata": {"run_id": "first"}})
    after_a = graph.get_state(CONFIG).config
    graph.invoke(build_input("b"), CONFIG)
    after_b = graph.get_state(CONFIG).config
    asyncio.run(build_chat_graph(create_saver(), channel).ainvoke(build_input("c"), after_a))

    create_saver().delete_for_runs(["first"])
    assert not list(create_saver().list(CONFIG, filter={"run_id": "first"}))
    assert get_texts(graph, after_b) == ["a", "re: a", "b", "re: b"]

    for text in "de":
        create_saver().prune(["t"])
        assert len(list(create_saver().list(CONFIG))) == 1
        graph.invoke(build_input(text), CONFIG)
    create_saver().copy_thread("t", "copy")
    create_saver().delete_thread("t")
    graph.invoke(build_input("f"), build_config("copy"))
    assert get_texts(build_chat_graph(create_saver(), channel), build_config("copy"))[::2] == list(
        "acdef"
    )


@parametrize_channels
def test_each_message_is_stored_once(saver, scan_items, channel):
    for turn in range(3):
        build_chat_graph(saver, channel).invoke(build_input(f"question {turn}."), CONFIG)

    stored = decompress_items(scan_items())
    assert [stored.count(f"re: question {turn}.".encode()) for turn in range(3)] == [1, 1, 1]
    assert stored.count(b"question") == 6


def test_edit_does_not_change_earlier_checkpoints(saver, create_saver):
    graph = build_chat_graph(saver)
    for text in "abc":
        graph.invoke(build_input(text), CONFIG)
    before = graph.get_state(CONFIG)
    first, second, *_ = before.values["messages"]

    changes = [HumanMessage("edited", id=first.id), RemoveMessage(second.id)]
    graph.update_state(CONFIG, {"messages": changes})

    assert get_texts(build_chat_graph(create_saver())) == ["edited", "b", "re: b", "c", "re: c"]
    assert get_texts(build_chat_graph(create_saver()), before.config)[:2] == ["a", "re: a"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda m: setattr(m, "content", "changed"),
        lambda m: m.tool_calls[0]["args"].update(count=True),  # Equal to 1, but not the same.
        lambda m: m.additional_kwargs.update(tags={"not plain data"}),
        lambda m: setattr(m, "extra_field", 1),
    ],
)
def test_mutated_message_is_stored_again(saver, create_saver, edit):
    messages = [AIMessage("", tool_calls=[{"name": "f", "args": {"count": 1}, "id": "c"}])]
    original = repr(messages)
    parent = put_checkpoint(saver, messages=messages)

    edit(messages[0])
    put_checkpoint(saver, parent, messages=messages)

    assert [repr(candidate["messages"]) for candidate in list_values(create_saver())] == [
        original,
        repr(messages),
    ]


def test_mutating_loaded_value_does_not_change_thread(saver):
    put_checkpoint(saver, messages=[ToolMessage("kept", tool_call_id="c")])
    list_values(saver)[0]["messages"][0].content = "changed"
    assert list_values(saver)[0]["messages"][0].content == "kept"


def test_subgraph_resumes_from_interrupt_in_another_saver(create_saver):
    def build_graph():
        inner = StateGraph(MessagesState).add_edge(START, "ask")
        inner.add_node("ask", lambda _: {"messages": [AIMessage(interrupt("name?"))]})
        outer = StateGraph(MessagesState).add_node("inner", inner.compile())
        return outer.add_edge(START, "inner").compile(checkpointer=create_saver())

    assert build_graph().invoke(build_input("hello"), CONFIG)["__interrupt__"][0].value == "name?"
    create_saver().prune(["t"])
    build_graph().invoke(Command(resume="Ada"), CONFIG)
    assert get_texts(build_graph()) == ["hello", "Ada"]


def test_send_argument_messages_are_stored_once(saver, create_saver, scan_items):
    def run_worker(task):
        return {"messages": [AIMessage(f"{task['n']} saw {len(task['state']['messages'])}")]}

    graph = StateGraph(MessagesState).add_node("worker", run_worker)
    graph.add_conditional_edges(
        START, lambda s: [Send("worker", {"n": n, "state": s}) for n in "xy"]
    )
    graph.compile(saver, interrupt_before=["worker"]).invoke(build_input("only once"), CONFIG)
    graph.compile(create_saver()).invoke(None, CONFIG)

    assert get_texts(graph.compile(create_saver())) == ["only once", "x saw 1", "y saw 1"]
    assert decompress_items(scan_items()).count(b"only once") == 1


def test_ten_megabyte_value_is_stored_once(saver, create_saver, faults):
    value = generate_bytes(10 * 2**20)
    put_checkpoint(saver, put_checkpoint(saver, file=value), file=value, note="later")

    assert faults.requests.count("PutItem") < 31
    assert list_values(create_saver()) == [{"file": value}, {"file": value, "note": "later"}]


def test_list_without_config_returns_all_threads(saver, dynamodb, table):
    dynamodb.put_item(TableName=table, Item={"PK": {"S": "USER#1"}, "SK": {"S": "head"}})
    for name, run_id in [("a", "x"), ("a#b", "y"), ("线程", "x"), (7, "x")]:
        put_checkpoint(saver, build_config(name), run_id)

    tuples = saver.list(None, filter={"run_id": "x"})
    assert {
        checkpoint_tuple.config["configurable"]["thread_id"] for checkpoint_tuple in tuples
    } == {"a", "线程", "7"}
    assert len(list(saver.list(None, limit=2))) == 2


class Address(BaseModel):
    city: str


@dataclass
class CountedConstructor:
    call_count = 0
    command: str

    def __post_init__(self):
        CountedConstructor.call_count += 1


def test_state_schema_types_round_trip(create_saver):
    class State(TypedDict):
        addresses: Annotated[list[Address], operator.add]

    graph = StateGraph(State).add_node("idle", lambda _: {}).add_edge(START, "idle")
    graph.compile(create_saver()).invoke({"addresses": [Address(city="Oslo")]}, CONFIG)
    assert graph.compile(create_saver()).get_state(CONFIG).values == {
        "addresses": [Address(city="Oslo")]
    }


def test_types_of_includes_subgraph_types(saver, create_saver):
    class Inner(MessagesState):
        address: Address

    inner = StateGraph(Inner).add_node("idle", lambda _: {}).add_edge(START, "idle").compile()
    outer = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner").compile()
    put_checkpoint(saver, address=Address(city="Oslo"))
    assert list_values(create_saver().with_allowlist(types_of(outer))) == [
        {"address": Address(city="Oslo")}
    ]


def test_stored_data_cannot_call_unlisted_constructor(saver, create_saver):
    put_checkpoint(saver, value=CountedConstructor("run"))
    call_count = CountedConstructor.call_count

    assert list_values(create_saver()) == [{"value": {"command": "run"}}]
    assert CountedConstructor.call_count == call_count
    assert list_values(create_saver().with_allowlist([CountedConstructor])) == [
        {"value": CountedConstructor("run")}
    ]


def test_encrypted_serializer_stores_each_message_once(create_saver, scan_items):
    class FernetCipher:
        fernet = Fernet(Fernet.generate_key())

        def encrypt(self, data):
            return "fernet", self.fernet.encrypt(data)

        def decrypt(self, _name, data):
            return self.fernet.decrypt(data)

    serde = EncryptedSerializer(FernetCipher())
    sizes = []
    for text in ("secret " * 3000, "short"):
        build_chat_graph(create_saver(serde=serde)).invoke(
            build_input(text), CONFIG | {"metadata": {"x": "secret"}}
        )
        sizes.append(len(decompress_items(scan_items())))

    assert b"secret" not in decompress_items(scan_items())
    assert sizes[1] - sizes[0] < 10_000
    assert get_texts(build_chat_graph(create_saver(serde=serde)))[2:] == ["short", "re: short"]


def test_missing_table_error_names_table_and_fix(dynamodb):
    with pytest.raises(MissingTable, match=r"'nowhere' in us-east-1.*RILLET_TABLE.*create_table"):
        build_chat_graph(DynamoDBSaver("nowhere", client=dynamodb)).invoke(
            build_input("hi"), CONFIG
        )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda _: DynamoDBSaver(""), "name a DynamoDB table"),
        (lambda _: DynamoDBSaver("t", ttl=60), "timedelta"),
        (lambda _: DynamoDBSaver("t", client="us-east-1"), "boto3.client"),
        (lambda saver: saver.prune(["t"], strategy="oldest"), "keep_latest"),
        (lambda saver: saver.get_tuple({}), "thread_id"),
        (lambda saver: saver.get_tuple(build_config("x" * 3000)), "bytes at most"),
    ],
)
def test_invalid_argument_raises_value_error(saver, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(saver)


def test_single_thread_id_is_not_split_into_characters(saver):
    put_checkpoint(saver, build_config("a"))
    put_checkpoint(saver, build_config("ab"))
    saver.prune("ab", strategy="delete")
    assert [
        checkpoint_tuple.config["configurable"]["thread_id"]
        for checkpoint_tuple in saver.list(None)
    ] == ["a"]


def test_storage_module_does_not_import_langchain():
    code = "import sys, rillet.checkpoint.storage; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "rillet.checkpoint.storage" in modules
    assert not [name for name in modules if name.startswith(("langchain", "langgraph"))]
