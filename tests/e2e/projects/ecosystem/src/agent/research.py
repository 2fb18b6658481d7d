"""A node that runs a subgraph under `except Exception`, configured through `configurable`."""

from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langgraph.graph import MessagesState, StateGraph

from agent.tools import book_room, model

researcher = create_agent(model, [book_room])


class State(MessagesState):
    findings: str


async def research(state: State, config: RunnableConfig):
    try:
        result = await researcher.ainvoke({"messages": [state["messages"][-1].text]}, config)
    except Exception:
        return {"findings": "none"}
    return {"findings": result["messages"][-1].text}


def write_report(state: State, config: RunnableConfig):
    title = config["configurable"].get("title", "Report")
    return {"messages": [("ai", f"{title}: {state['findings']}")]}


graph = StateGraph(State, input_schema=MessagesState).add_sequence([research, write_report])
graph = graph.add_edge("__start__", "research").compile()
