"""The tools of all of an agent's MCP servers."""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from rillet.errors import SetupError
from rillet.mcp.connection import ServerConnection
from rillet.mcp.protocol import Message
from rillet.mcp.references import MAX_CHARACTERS, InvalidSchemaError
from rillet.mcp.schemas import build_model_schema
from rillet.mcp.server import McpServer
from rillet.settings import Settings
from rillet.tools.base import DirectTool, Outcome, ToolContext, ToolDefinition


@dataclass(kw_only=True)
class McpTool(DirectTool):
    connection: ServerConnection = field(repr=False)
    definition: Message = field(repr=False)

    def validate_arguments(self, args: dict[str, Any]) -> list[str]:
        try:
            return ToolDefinition.validate_arguments(
                replace(self, schema=self.definition["schema"]), args
            )
        except Exception:  # A pattern or reference that Python rejects. The server validates it.
            return []

    async def call(self, args: dict[str, Any], context: ToolContext) -> Outcome:
        return await self.connection.call_tool(self.definition, args, self.repeatable)


@dataclass
class ToolList:
    tools: list[DirectTool] = field(default_factory=list)
    statuses: list[str] = field(default_factory=list)  # Status lines for the user.
    excluded: set[str] = field(default_factory=set)
    """The `server.tool` names of tools that exist but are excluded. A policy may name them."""


class Catalog:
    """One per execution environment, used from one event loop. The constructor does no I/O."""

    def __init__(self, servers: Iterable[McpServer], settings: Settings) -> None:
        self._connections = [ServerConnection(server, settings) for server in servers]
        names = [connection.server.name for connection in self._connections]
        if duplicates := sorted({name for name in names if names.count(name) > 1}):
            raise SetupError(f"Two MCP servers are named {duplicates[0]}. Give each its own name.")
        self._memoized: tuple[object, ToolList] = (None, ToolList())

    async def list_tools(self) -> ToolList:
        """Return the same object while the tool lists are unchanged. Server errors never raise."""
        tool_lists = await asyncio.gather(
            *(connection.get_tool_list() for connection in self._connections)
        )
        state = [(tool_list.tools, tool_list.error) for tool_list in tool_lists]
        if state != self._memoized[0]:
            self._memoized = (state, self._merge_tool_lists(state))
        return self._memoized[1]

    async def refresh_tool_lists(self) -> None:
        """Fetch the stale tool lists. Await this before Lambda freezes the environment."""
        await asyncio.gather(*(connection.refresh_tool_list() for connection in self._connections))

    async def close(self) -> None:
        """Close connections and stop subprocesses. Unnecessary at process exit."""
        await asyncio.gather(*(connection.close() for connection in self._connections))

    def _merge_tool_lists(self, state: list[tuple[list[Message], str]]) -> ToolList:
        tools: dict[str, McpTool] = {}
        statuses = []
        excluded: set[str] = set()
        for connection, (definitions, error) in zip(self._connections, state, strict=True):
            server = connection.server
            if error:
                statuses.append(f"The MCP server {server.name} is unavailable: it {error}.")
            for definition in definitions:
                name = server.build_tool_name(definition["name"])
                if server.tools is not None and not _contains_tool(server.tools, name, definition):
                    continue
                try:
                    schema = build_model_schema(definition["schema"])
                except InvalidSchemaError as schema_error:
                    reason = f"its input schema {schema_error}"
                else:
                    reason = _find_exclusion_reason(definition, tools.get(name))
                if reason:
                    statuses.append(
                        f"The tool {name} of the MCP server {server.name} is excluded: {reason}."
                    )
                    excluded |= {f"{server.name}.{name}", f"{server.name}.{definition['name']}"}
                    continue
                tools[name] = McpTool(
                    name=name,
                    description=definition["description"],
                    schema=schema,
                    timeout=server.timeout,
                    repeatable=_contains_tool(server.repeatable, name, definition),
                    connection=connection,
                    definition=definition,
                )
            if not error:
                statuses += _describe_missing_tools(server, definitions)
        return ToolList(list(tools.values()), statuses, excluded)


def _find_exclusion_reason(definition: Message, existing: McpTool | None) -> str:
    if len(definition["description"]) > MAX_CHARACTERS:
        return f"its description has more than {MAX_CHARACTERS:,} characters"
    if existing:
        server_name = existing.connection.server.name
        return f"{server_name} has a tool of that name. Set prefix or tools on one of the servers"
    return ""


def _contains_tool(names: Collection[str], name: str, definition: Message) -> bool:
    """Match the server's name for the tool, or the name that the model sees."""
    return name in names or definition["name"] in names


def _describe_missing_tools(server: McpServer, definitions: list[Message]) -> list[str]:
    listed_names = {definition["name"] for definition in definitions}
    listed_names |= set(map(server.build_tool_name, listed_names))
    return [
        f"The MCP server {server.name} has no tool {name}, which its declaration names."
        for name in sorted({*(server.tools or ()), *server.repeatable} - listed_names)
    ]
