"""A graph without messages, which returns what it can see."""

import os
from dataclasses import dataclass
from typing import TypedDict

from dotenv import load_dotenv
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

load_dotenv()
VERSION = 1


@dataclass
class Context:
    language: str = "en"


class State(TypedDict, total=False):
    name: str
    value: str | None
    language: str
    user: str
    version: int


def read_variable(state: State, runtime: Runtime[Context]) -> State:
    return {
        "value": os.environ.get(state["name"]),
        "language": runtime.context.language,
        "user": runtime.server_info.user.identity,
        "version": VERSION,
    }


graph = StateGraph(State, Context).add_node(read_variable).add_edge(START, "read_variable")
