"""Real MCP servers on threads, behind middleware that records requests and injects faults."""

import asyncio
import json
import socket
import threading
import time
from dataclasses import dataclass
from typing import Annotated

import fastmcp
import uvicorn
from fastmcp.exceptions import ToolError as FastToolError
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError as SdkToolError
from pydantic import Field
from starlette.responses import JSONResponse

PASSWORD = "correct horse battery"


def build_shop_server(library, effects):
    server = (
        fastmcp.FastMCP("shop") if library == "fastmcp" else MCPServer("shop", log_level="CRITICAL")
    )

    @server.tool()
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @server.tool()
    def refund(order: str) -> dict:
        effects.append(order)
        return {"refunded": order}

    @server.tool()
    async def wait() -> str:
        effects.append("waiting")
        try:
            await asyncio.sleep(60)
        finally:
            effects.append("stopped")
        return "late"

    @server.tool()
    def crash() -> str:
        raise RuntimeError(f"The database refused {PASSWORD}")

    @server.tool()
    def raise_tool_error() -> str:
        raise (FastToolError if library == "fastmcp" else SdkToolError)("There is no such order.")

    @server.tool()
    def route(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
        return region

    return server


def build_asgi_app(server, **options):
    if isinstance(server, MCPServer):
        return server.streamable_http_app(**options)
    return server.http_app(**options)


def build_scripted_app(pages, build_result=None):
    """Return an app that lists `pages` of tools, including definitions that the SDKs reject."""

    async def app(scope, receive, send):
        request = json.loads((await receive())["body"])
        params = request["params"]
        if request["method"] == "server/discover":
            reply = {"result": {"supportedVersions": ["2026-07-28"]}}
        elif request["method"] == "tools/list":
            page = int(params.get("cursor", 0))
            cursor = str(page + 1) if page + 1 < len(pages) else None
            reply = {"result": {"tools": pages[page], "nextCursor": cursor}}
        else:
            reply = build_result(params)
        await JSONResponse({"jsonrpc": "2.0", "id": request["id"], **reply})(scope, receive, send)

    return app


@dataclass
class RecordedRequest:
    method: str
    headers: dict
    body: bytes
    connection: int


class HttpTestServer:
    """`fault(request)` returns None, a response, "timeout", "disconnect" or "drop_reply"."""

    def __init__(self, build_app, legacy=False):
        self.build_app = build_app
        self.legacy = legacy
        self.fault = lambda request: None
        self.requests = []
        self.port = 0
        self.start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/mcp"

    @property
    def methods(self):
        return [request.method for request in self.requests]

    def start(self):
        self._app = self.build_app()
        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        config = uvicorn.Config(
            self._handle_request,
            interface="asgi3",
            log_config=None,
            timeout_keep_alive=60,
            timeout_graceful_shutdown=0.05,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        while not self._server.started:
            assert self._thread.is_alive()
            time.sleep(0.005)

    def stop(self, wait=True):
        self._server.should_exit = True
        if wait:
            self._thread.join()

    async def _handle_request(self, scope, receive, send):
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        body, has_more_body = b"", True
        while has_more_body:
            part = await receive()
            body, has_more_body = body + part.get("body", b""), part.get("more_body")
        unread_messages = [{"type": "http.request", "body": body}]

        async def receive_recorded():
            return unread_messages.pop() if unread_messages else await receive()

        async def discard_message(message):
            pass

        headers = {name.decode(): value.decode() for name, value in scope["headers"]}
        method = json.loads(body).get("method", "reply") if body else scope["method"]
        self.requests.append(request := RecordedRequest(method, headers, body, scope["client"][1]))
        fault = self.fault(request)
        if not fault and self.legacy and headers.get("mcp-protocol-version") == "2026-07-28":
            error = {"code": -32600, "message": "Bad Request: Missing session ID"}
            fault = JSONResponse({"jsonrpc": "2.0", "id": "server-error", "error": error}, 400)
        if fault == "timeout":
            return await receive()
        if fault == "drop_reply":
            await self._app(scope, receive_recorded, discard_message)
        if fault in ("drop_reply", "disconnect"):
            for connection in list(self._server.server_state.connections):
                if connection.client == tuple(scope["client"]):
                    connection.transport.abort()
            return await receive()
        return await (fault or self._app)(scope, receive_recorded, send)
