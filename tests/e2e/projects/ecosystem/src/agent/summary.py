"""A graph without `messages`, whose node calls a tool directly."""

from dataclasses import dataclass

from langchain.tools import tool
from langgraph.graph import StateGraph

from agent.tools import book_room, model


@dataclass
class State:
    city: str
    summary: str = ""


def summarize(state: State):
    return {"summary": model.invoke(tool(book_room).invoke({"city": state.city})).text}


graph = StateGraph(State).add_node(summarize).add_edge("__start__", "summarize").compile()
