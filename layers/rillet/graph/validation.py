"""Rejects a graph or middleware that would otherwise fail obscurely, or silently."""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langgraph.pregel import Pregel
from langgraph.store.memory import InMemoryStore

from rillet.errors import SetupError
from rillet.graph.compat import Graph


def validate_middleware(middleware: object) -> AgentMiddleware[Any, Any]:
    if not isinstance(middleware, AgentMiddleware):
        raise SetupError(f"Middleware must be an instance of AgentMiddleware, got {middleware!r}.")
    return middleware


def list_graphs(graph: Graph) -> list[Graph]:
    """Return `graph` and the subgraphs that LangGraph can find in it."""
    return [graph, *(g for _, g in graph.get_subgraphs(recurse=True) if isinstance(g, Pregel))]


def validate_graph(graph: Graph, speakers: Sequence[str]) -> None:
    graphs = list_graphs(graph)
    for member in graphs:
        if isinstance(member.store, InMemoryStore):
            raise SetupError(
                "An InMemoryStore is lost with its execution environment, and each has its own. "
                "Compile the graph without a store to use the deployment's."
            )
    nodes = {name for member in graphs for name in member.nodes if not name.startswith("_")}
    if unknown := set(speakers) - nodes:
        raise SetupError(f"speakers names {sorted(unknown)}, but the nodes are {sorted(nodes)}.")
