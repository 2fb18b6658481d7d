"""Selects the model calls that write the answer, and so are streamed. Others are internal."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langgraph.constants import START, TAG_NOSTREAM
from langgraph.prebuilt import ToolNode

from rillet.graph import compat
from rillet.graph.suspension import current_tool_call
from rillet.llm.base_middleware import ModelCallMiddleware, ModelHandler

_in_middleware: ContextVar[bool] = ContextVar("in_middleware", default=False)


@dataclass(frozen=True)
class StreamedNodeFilter:
    speakers: frozenset[str] | None
    """The nodes that the author chose."""
    only_node: str | None
    is_agent: bool

    @classmethod
    def from_graph(cls, graph: compat.Graph, speakers: Sequence[str] | None) -> Self:
        nodes = [
            name
            for name, node in graph.nodes.items()
            if name != START and "." not in name and not isinstance(node.bound, ToolNode)
        ]
        return cls(
            None if speakers is None else frozenset(speakers),
            nodes[0] if len(nodes) == 1 else None,
            compat.is_create_agent_graph(graph),
        )

    def get_author(self, callback_options: dict[str, Any], *, has_conversation: bool) -> str | None:
        """Return the node or agent that makes a call, or None if the call is internal.

        `callback_options` are the keyword arguments of `on_chat_model_start`.
        """
        is_internal = _in_middleware.get() or TAG_NOSTREAM in (callback_options.get("tags") or ())
        if is_internal or compat.is_structured_output_call(callback_options):
            return None
        namespace = (callback_options.get("metadata") or {}).get("langgraph_checkpoint_ns", "")
        path = [compat.get_node_name(task) for task in compat.split_namespace(namespace)]
        *outer_nodes, node = [name for name in path if not name.isdecimal()]
        is_nested_agent = bool(outer_nodes) and node in compat.AGENT_MODEL_NODES
        if tool_call := current_tool_call.get():
            is_streamed = self.speakers is None and tool_call.runs_subgraph and is_nested_agent
            return (compat.get_agent_name(callback_options) or "subagent") if is_streamed else None
        author = outer_nodes[-1] if is_nested_agent else node
        if self.speakers is not None:
            return author if self.speakers & {author, node} else None
        is_model_node = not outer_nodes and node == compat.AGENT_MODEL_NODE
        name = (is_model_node and compat.get_agent_name(callback_options)) or author
        if self.is_agent:
            return name if is_model_node else None
        # A call that can use tools on the conversation is an agent's, even in a hand-written loop.
        has_tools = bool((callback_options.get("invocation_params") or {}).get("tools"))
        is_answer = is_nested_agent or has_tools or author == self.only_node
        return name if has_conversation and is_answer else None


class _MarkerMiddleware(ModelCallMiddleware):
    in_middleware: bool

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: ModelHandler
    ) -> ModelResponse[Any]:
        with _in_middleware.set(self.in_middleware):
            return await handler(request)


class EnterMiddleware(_MarkerMiddleware):
    in_middleware = True


class LeaveMiddleware(_MarkerMiddleware):
    in_middleware = False


def mark_calls_internal(
    middleware: list[AgentMiddleware[Any, Any]],
) -> list[AgentMiddleware[Any, Any]]:
    """Wrap `middleware`, so that the model calls that it makes itself are not streamed."""
    return [EnterMiddleware(), *middleware, LeaveMiddleware()] if middleware else []
