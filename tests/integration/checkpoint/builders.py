"""Builders of small graphs and checkpoints, and readers of what a saver stored."""

import random
from itertools import count
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.graph import START, StateGraph, add_messages

from rillet.checkpoint.compression import decompress

CONFIG = {"configurable": {"thread_id": "t"}}
_step_counter = count()


def build_config(name):
    return {"configurable": {"thread_id": name}}


def generate_bytes(size):
    return random.Random(size).randbytes(size)


def put_checkpoint(saver, parent=CONFIG, run_id="run", **channels):
    checkpoint, step = empty_checkpoint(), next(_step_counter)
    versions = dict.fromkeys(channels, step + 1)
    checkpoint.update(id=f"{step:08}", channel_values=channels, channel_versions=versions)
    return saver.put(parent, checkpoint, {"source": "loop", "run_id": run_id}, versions)


def list_values(saver, config=CONFIG):
    """Return the channel values of every checkpoint, oldest first."""
    return [
        checkpoint_tuple.checkpoint["channel_values"] for checkpoint_tuple in saver.list(config)
    ][::-1]


def decompress_items(items):
    return b"".join(decompress(item["data"]["B"]) for item in items if "data" in item)


def build_chat_graph(saver, channel=add_messages):
    def echo_message(state):
        return {"messages": [AIMessage(f"re: {state['messages'][-1].content}")]}

    state = TypedDict("State", {"messages": Annotated[list, channel]})  # noqa: UP013
    graph = StateGraph(state).add_node("answer", echo_message).add_edge(START, "answer")
    return graph.compile(checkpointer=saver)


def build_input(text):
    return {"messages": [HumanMessage(text)]}


def get_texts(graph, config=CONFIG):
    return [message.content for message in graph.get_state(config).values.get("messages", [])]
