"""The HTTP request headers for an MCP message."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json

from rillet.mcp.protocol import CURRENT_VERSION, Message, Session

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def build_headers(message: Message, session: Session, schema: Message) -> dict[str, str]:
    headers = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
    if session.version:
        headers["MCP-Protocol-Version"] = session.version
    if session.id:
        headers["Mcp-Session-Id"] = session.id
    # The current protocol copies parts of the body to headers, for gateways to route by.
    if session.version == CURRENT_VERSION and "method" in message:
        headers["Mcp-Method"] = message["method"]
        if message["method"] == "tools/call":
            headers["Mcp-Name"] = _encode_header_value(message["params"]["name"])
            headers.update(_iterate_parameter_headers(schema, message["params"]["arguments"]))
    return headers


def _iterate_parameter_headers(schema: Any, value: object) -> Iterator[tuple[str, str]]:
    if not isinstance(schema, dict):
        return
    if isinstance(value, dict):
        for key, subschema in schema.get("properties", {}).items():
            yield from _iterate_parameter_headers(subschema, value.get(key))
    elif isinstance(value, str | int | float):
        name = schema.get("x-mcp-header")
        if isinstance(name, str) and _HEADER_NAME.fullmatch(name):
            text = value if isinstance(value, str) else to_json(value).decode()
            yield f"Mcp-Param-{name}", _encode_header_value(text)


def _encode_header_value(text: str) -> str:
    is_header_safe = text.isascii() and text.isprintable() and text == text.strip()
    if is_header_safe and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="
