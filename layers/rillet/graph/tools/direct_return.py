"""Lets the model try again when a `return_direct` tool fails, instead of ending the turn."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.types import Command

from rillet.graph.compat import AGENT_MODEL_NODE

type ToolOutput = ToolMessage | Command[Any]


class DirectReturnMiddleware(AgentMiddleware[Any, Any]):
    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolOutput]
    ) -> ToolOutput:
        return _redirect_failure(request, handler(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolOutput]]
    ) -> ToolOutput:
        return _redirect_failure(request, await handler(request))


def _redirect_failure(request: ToolCallRequest, output: ToolOutput) -> ToolOutput:
    has_failed = isinstance(output, ToolMessage) and output.status == "error"
    if has_failed and request.tool and request.tool.return_direct:
        return Command(goto=AGENT_MODEL_NODE, update={"messages": [output]})
    return output
