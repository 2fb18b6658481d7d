import operator
import subprocess
import sys
import threading
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph

from rillet.checkpoint import DynamoDBSaver
from rillet.crypto import Key
from tests.integration.checkpoint.builders import (
    CONFIG,
    build_chat_graph,
    build_input,
    get_texts,
    put_checkpoint,
)

RUN_TURNS_ONE_HOUR_BEHIND = """
import sys, time
real_time_ns = time.time_ns
time.time_ns = lambda: real_time_ns() - 3600 * 10**9

from rillet.checkpoint import DynamoDBSaver
from tests.integration.checkpoint.builders import CONFIG, build_chat_graph, build_input

for text in ("two", "three"):
    build_chat_graph(DynamoDBSaver(sys.argv[1])).invoke(build_input(text), CONFIG)
"""


class State(TypedDict):
    log: Annotated[list, operator.add]


def list_steps(saver, config=CONFIG, **options):
    return [item.metadata["step"] for item in saver.list(config, **options)]


def test_order_follows_writes_under_clock_skew(saver, create_saver, table, pytestconfig):
    graph = build_chat_graph(saver)
    graph.invoke(build_input("one"), CONFIG)
    command = [sys.executable, "-c", RUN_TURNS_ONE_HOUR_BEHIND, table]
    subprocess.run(command, check=True, cwd=pytestconfig.rootpath)

    history = list(saver.list(CONFIG))
    assert history[0].checkpoint["id"] < history[-1].checkpoint["id"], "The clock was not behind."
    assert get_texts(graph)[::2] == ["one", "two", "three"]
    assert list_steps(saver) == [7, 6, 5, 4, 3, 2, 1, 0, -1]
    assert list_steps(saver, before=history[4].config) == [2, 1, 0, -1]

    saver.copy_thread("t", "copy")
    assert list_steps(create_saver(), {"configurable": {"thread_id": "copy"}}) == list_steps(saver)
    encrypting_saver = create_saver(get_key=lambda _: Key(b"k" * 32))
    encrypting_saver.put_writes(history[0].config, [], "task")
    encrypting_saver.prune(["t"])
    assert list_steps(encrypting_saver) == [7]


def test_repeated_put_keeps_its_position(saver):
    first = saver.get_tuple(put_checkpoint(saver, n=1))
    latest = put_checkpoint(saver, first.config, n=2)
    saver.put(CONFIG, first.checkpoint, first.metadata, {})
    assert saver.get_tuple(CONFIG).config == latest


def test_replay_ignores_subgraph_checkpoints_written_before_their_parent(dynamodb, table):
    subgraph_finished = threading.Event()

    class SlowParentSaver(DynamoDBSaver):
        def put(self, config, *args):
            if not config["configurable"]["checkpoint_ns"]:
                assert subgraph_finished.wait(60)
            return super().put(config, *args)

    inner = StateGraph(State).add_node("append", lambda _: {"log": ["inner"]})
    subgraph = inner.add_edge(START, "append").compile(checkpointer=True)

    def call_subgraph(_state):
        result = subgraph.invoke({"log": []})
        subgraph_finished.set()
        return result

    builder = StateGraph(State).add_node(call_subgraph).add_edge(START, "call_subgraph")
    graph = builder.compile(SlowParentSaver(table, client=dynamodb))
    assert graph.invoke({"log": []}, CONFIG) == {"log": ["inner"]}

    start = next(s for s in graph.get_state_history(CONFIG) if s.next == ("call_subgraph",))
    assert graph.invoke(None, start.config) == {"log": ["inner"]}
