"""Graphs that bring their own tools and model, and import nothing from Rillet."""

import asyncio
import inspect
import os
from functools import wraps

from chaos_tools import TOOLS
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


def create_model():
    return ChatOpenAI(model=os.environ["RILLET_MODEL"])


def build_create_agent():
    return create_agent(create_model(), TOOLS, system_prompt="You are a test agent.")


def convert_to_sync(function):
    @wraps(function)
    def run_function(**args):
        return asyncio.run(function(**args))

    return run_function if inspect.iscoroutinefunction(function) else function


def build_subagent():
    subagent = build_create_agent()
    # LangChain cannot call an async tool from `invoke`.
    sync_subagent = create_agent(create_model(), [*map(convert_to_sync, TOOLS)])

    def build_input(label, customer):
        return {"messages": [("user", f"Script {label} for {customer} now.")]}

    @tool
    def delegate(label: str, customer: str) -> str:
        """Runs the subagent synchronously."""
        return sync_subagent.invoke(build_input(label, customer))["messages"][-1].text

    @tool
    async def delegate_async(label: str, customer: str) -> str:
        """Runs the subagent asynchronously."""
        return (await subagent.ainvoke(build_input(label, customer)))["messages"][-1].text

    return create_agent(create_model(), [*TOOLS, delegate, delegate_async])


def build_tool_node():
    model = create_model().bind_tools(TOOLS)

    def call_model(state):
        return {"messages": [model.invoke(state["messages"])]}

    graph = StateGraph(MessagesState)
    graph.add_node("assistant", call_model)
    graph.add_node("tools", ToolNode(TOOLS))
    graph.add_edge(START, "assistant")
    graph.add_conditional_edges("assistant", tools_condition)
    graph.add_edge("tools", "assistant")
    return graph.compile()
