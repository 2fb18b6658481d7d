"""A hand-written tool loop with a context, a dataclass state and per-user memory."""

from dataclasses import dataclass, field
from typing import Annotated

from langgraph.graph import StateGraph, add_messages
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.runtime import Runtime

from agent.tools import book_room, model


@dataclass(kw_only=True)
class Context:
    user_id: str = "default"
    tone: str = "neutral"


@dataclass
class State:
    messages: Annotated[list, add_messages] = field(default_factory=list)


async def save_memory(state: State, runtime: Runtime[Context]):
    message = state.messages[-1]
    await runtime.store.aput(("notes", runtime.context.user_id), message.id, {"text": message.text})


async def call_model(state: State, runtime: Runtime[Context]):
    namespace = ("notes", runtime.context.user_id)
    notes = await runtime.store.asearch(namespace, query=state.messages[0].text)
    prompt = f"Be {runtime.context.tone}. Notes: {sorted(note.value['text'] for note in notes)}"
    messages = [("system", prompt), *state.messages]
    return {"messages": [await model.bind_tools([book_room]).ainvoke(messages)]}


graph = StateGraph(State, context_schema=Context).add_sequence([save_memory, call_model])
graph.add_node("tools", ToolNode([book_room])).add_edge("tools", "call_model")
graph.add_edge("__start__", "save_memory").add_conditional_edges("call_model", tools_condition)
