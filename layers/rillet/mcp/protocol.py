"""Message types, constants and exceptions shared by the client and its transports.

An exception's message never quotes the server, and completes "The MCP server X ...".
"""

import json
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic_core import from_json

CURRENT_VERSION = "2026-07-28"  # Stateless: each request is self-contained.
# These begin with an `initialize` handshake.
LEGACY_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
MAX_MESSAGE_BYTES = 8_000_000

METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
UNSUPPORTED_VERSION = -32022

type Message = dict[str, Any]


class McpError(Exception):
    """A request returned no result."""


class NotExecutedError(McpError):
    """The server did not execute the request."""


class StaleSessionError(NotExecutedError):
    """The server rejected the session or protocol version. A new session may succeed."""

    def __init__(self, text: str, code: object = None) -> None:
        super().__init__(text)
        self.code = code


class ResponseLostError(McpError):
    """The request may have been delivered, but no response was received."""


class ResponseTooLargeError(ResponseLostError):
    def __init__(self) -> None:
        super().__init__(f"sent a reply of more than {MAX_MESSAGE_BYTES:,} bytes")


class JsonRpcError(McpError):
    """The server returned a JSON-RPC error. Redact `detail` before showing it."""

    def __init__(self, error: Message) -> None:
        self.code = code if isinstance(code := error.get("code"), int) else 0
        self.detail = str(error.get("message", ""))
        super().__init__(f"returned error {self.code}")


@dataclass
class Session:
    """The negotiated protocol state. The transport sets `id`."""

    version: str | None = None
    id: str | None = None


class Transport(Protocol):
    secrets: list[str]  # Credentials sent to the server, which its errors might quote.

    async def send(self, message: Message, session: Session, schema: Message) -> Message:
        """Send once and return the reply, empty for a notification. `schema` is the tool's."""

    async def reset(self) -> None:
        """Drop connections that may be dead, unless a request is using them."""

    async def close(self) -> None: ...


def parse_message(data: bytes | str) -> Message:
    """Return the JSON-RPC message in `data`, or an empty one if it is invalid."""
    text = data.decode("utf-8-sig", errors="replace") if isinstance(data, bytes) else data
    try:
        # A JavaScript server that truncates a string can leave a lone surrogate in it.
        encoded = json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace")
        message = from_json(encoded)
    except ValueError, RecursionError:
        return {}
    return message if isinstance(message, dict) and "jsonrpc" in message else {}


def build_reply(request: Message) -> Message:
    """Reply to a server-initiated request. Sampling, elicitation and roots are unsupported."""
    reply = {"jsonrpc": "2.0", "id": request["id"]}
    if request["method"] == "ping":
        return {**reply, "result": {}}
    return {**reply, "error": {"code": METHOD_NOT_FOUND, "message": "Not supported"}}
