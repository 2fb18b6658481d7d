"""Builders of small LangGraph graphs, and an assertion on their streamed answer."""

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from tests.support.api_client import get_text
from tests.support.helpers import filter_events

ANSWER = "An answer in several pieces."


def build_chain(*nodes, state=MessagesState, **schemas):
    graph = StateGraph(state, **schemas).add_sequence(nodes)
    return graph.add_edge(START, next(iter(graph.nodes)))


def build_chatbot(model, tools):
    def call_model(state):
        return {"messages": [model.bind_tools(tools).invoke(state["messages"])]}

    graph = (
        build_chain(call_model).add_node("tools", ToolNode(tools)).add_edge("tools", "call_model")
    )
    return graph.add_conditional_edges("call_model", tools_condition)


def assert_streamed(events, text=ANSWER):
    assert events[-1]["reason"] == "completed", events[-2]
    assert (get_text(events), filter_events(events, "reset")) == (text, [])
    assert len(filter_events(events, "message")) > 3
