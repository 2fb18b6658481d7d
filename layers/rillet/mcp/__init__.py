"""Tools from MCP servers."""

from rillet.mcp.server import McpServer

__all__ = ["McpServer"]
