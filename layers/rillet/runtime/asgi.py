"""Conversion of a Function URL event to an ASGI request, and the ASGI lifespan protocol."""

import asyncio
from binascii import a2b_base64
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import unquote

from rillet.runtime import failures

type Message = dict[str, Any]
type AsgiApp = Callable[
    [Message, Callable[[], Awaitable[Message]], Callable[[Message], Awaitable[None]]],
    Awaitable[None],
]
# From 2.4 on, Starlette does not listen for a disconnect, which Lambda never reports.
_VERSIONS = {"version": "3.0", "spec_version": "2.4"}


class StartupError(Exception):
    """The app sent `lifespan.startup.failed`."""


class Lifespan:
    """Starts the app once. There is no shutdown: Lambda kills the process without notice."""

    def __init__(self, app: AsgiApp) -> None:
        self.state: dict[str, Any] = {}
        self._app = app
        self._receive_queue: asyncio.Queue[Message] = asyncio.Queue()
        self._send_queue: asyncio.Queue[Message] = asyncio.Queue()

    async def start(self) -> None:
        self._receive_queue.put_nowait({"type": "lifespan.startup"})
        self._task = asyncio.create_task(self._run_lifespan())
        message = await self._send_queue.get()
        if message["type"] == "lifespan.startup.failed":
            raise StartupError(message.get("message", ""))

    async def _run_lifespan(self) -> None:
        scope = {"type": "lifespan", "asgi": _VERSIONS, "state": self.state}
        try:
            await self._app(scope, self._receive_queue.get, self._send_queue.put)
        except Exception as error:
            # An app without lifespan support raises, usually before it calls `receive`.
            if self._receive_queue.empty():
                failures.log_error("The app's lifespan raised.", error)
        finally:
            self._send_queue.put_nowait({"type": "lifespan.startup.complete"})


def is_http_event(event: Any) -> bool:
    """Lambda builds these events, so an HTTP client cannot send another event type."""
    context = event.get("requestContext") if isinstance(event, dict) else None
    return isinstance(context, dict) and "http" in context


def build_scope(event: Message, state: dict[str, Any]) -> Message:
    http = event["requestContext"]["http"]
    headers = {name.lower(): value for name, value in (event.get("headers") or {}).items()}
    if event.get("cookies"):
        headers["cookie"] = "; ".join(event["cookies"])
    path = event.get("rawPath") or http["path"]
    return {
        "type": "http",
        "asgi": _VERSIONS,
        "http_version": "1.1",
        "method": http["method"],
        "scheme": headers.get("x-forwarded-proto", "https"),
        "root_path": "",
        "path": unquote(path),
        "raw_path": _encode_text(path),
        "query_string": _encode_text(event.get("rawQueryString") or ""),
        "headers": [(_encode_text(name), _encode_text(value)) for name, value in headers.items()],
        "client": (http.get("sourceIp", ""), 0),
        "server": None,
        "state": state.copy(),
        "aws.event": event,
    }


def decode_body(event: Message) -> bytes:
    body = event.get("body") or ""
    return a2b_base64(body) if event.get("isBase64Encoded") else _encode_text(body)


def _encode_text(text: str) -> bytes:
    return text.encode(errors="replace")
