"""A client for the tools of one server, on the current or a legacy protocol version.

Importing the official SDK's client adds about 30 MB to each execution environment.
The tests run this one against that SDK's server and against FastMCP.
"""

import asyncio
import itertools
import math
import time
from contextlib import suppress
from typing import Any

from rillet import aws
from rillet.mcp import protocol
from rillet.mcp.protocol import (
    CURRENT_VERSION,
    LEGACY_VERSIONS,
    JsonRpcError,
    McpError,
    Message,
    NotExecutedError,
    ResponseLostError,
    ResponseTooLargeError,
    Session,
    StaleSessionError,
    Transport,
)
from rillet.mcp.server import McpServer

_CLIENT_INFO = {"name": "rillet", "version": "1"}
_REQUEST_METADATA = {
    "io.modelcontextprotocol/protocolVersion": CURRENT_VERSION,
    "io.modelcontextprotocol/clientInfo": _CLIENT_INFO,
    "io.modelcontextprotocol/clientCapabilities": {},
}
_PROBE_AFTER_IDLE_SECONDS = 1
_FAIL_FAST_SECONDS = 30
_MAX_PAGES = 1000


class Client:
    def __init__(self, server: McpServer, *, local: bool = False) -> None:
        self._server = server
        self._local = local
        self._transport: Transport | None = None
        self._session: Session | None = None
        self._session_lock = asyncio.Lock()
        self._request_ids = itertools.count(1)
        self._cancel_tasks: set[asyncio.Task[None]] = set()
        self._probe_timeout = min(5, server.timeout / 3)
        # Wall-clock times, which advance while the execution environment is frozen.
        self._last_reply_at: float | None = None
        self._timed_out_at = -math.inf

    @property
    def version(self) -> str | None:
        return self._session.version if self._session else None

    @property
    def secrets(self) -> list[str]:
        return self._transport.secrets if self._transport else []

    async def list_tools(self) -> list[Any]:
        tools: list[Any] = []
        params: Message = {}
        for _ in range(_MAX_PAGES):
            page = await self._call_method("tools/list", params, {}, repeatable=True)
            if not isinstance(page.get("tools"), list):
                raise McpError("sent a tool list that is not valid")
            tools += page["tools"]
            if not page.get("nextCursor"):
                return tools
            params = {"cursor": page["nextCursor"]}
        raise McpError(f"sent a tool list of more than {_MAX_PAGES:,} pages")

    async def call_tool(self, tool: Message, args: Message, repeatable: bool) -> Message:
        await self._ensure_connected(repeatable)
        params, schema = {"name": tool["name"], "arguments": args}, tool["schema"]
        result = await self._call_method("tools/call", params, schema, repeatable=repeatable)
        # A `requestState` without `inputRequests` means unfinished: resending it continues.
        while result.get("resultType") == "input_required" and not result.get("inputRequests"):
            if not isinstance(state := result.get("requestState"), str):
                break
            await asyncio.sleep(0.25)
            try:
                result = await self._call_method(
                    "tools/call", {**params, "requestState": state}, schema, repeatable=repeatable
                )
            except NotExecutedError as error:
                raise ResponseLostError(str(error)) from error
        return result

    async def flush_cancellations(self) -> None:
        """Wait until every pending cancellation notification has been sent."""
        await asyncio.gather(*self._cancel_tasks)

    async def close(self) -> None:
        await self.flush_cancellations()
        if self._transport:
            await self._transport.close()

    async def _ensure_connected(self, repeatable: bool) -> None:
        """Detect a dead server, connection or session before the call is sent."""
        if time.time() - self._timed_out_at < _FAIL_FAST_SECONDS:
            raise NotExecutedError("is not responding")
        needs_probe = self._last_reply_at is None or (
            not repeatable and time.time() - self._last_reply_at > _PROBE_AFTER_IDLE_SECONDS
        )
        try:
            async with asyncio.timeout(self._server.timeout * 0.8):
                if self._session and needs_probe:
                    await self._probe_session(self._session)
                await self._open_session()
        except TimeoutError:
            self._timed_out_at = time.time()
            raise NotExecutedError("is not responding") from None

    async def _probe_session(self, session: Session) -> None:
        method = "server/discover" if session.version == CURRENT_VERSION else "ping"
        try:
            async with asyncio.timeout(self._probe_timeout):
                await self._send_request(session, method, {}, {})
        except JsonRpcError:
            pass  # An error response also proves that the connection works.
        except StaleSessionError, ResponseLostError, TimeoutError:
            await self._reset_session(session)

    async def _call_method(
        self, method: str, params: Message, schema: Message, *, repeatable: bool
    ) -> Message:
        session = await self._open_session()
        try:
            return await self._send_request(session, method, params, schema)
        except StaleSessionError:
            await self._reset_session(session)
            if await self._open_session() == session:  # The server rejected the request itself.
                raise
        except ResponseLostError as error:
            if not repeatable or isinstance(error, ResponseTooLargeError):
                raise
            await self._reset_session(session)
        return await self._send_request(await self._open_session(), method, params, schema)

    async def _reset_session(self, session: Session) -> None:
        async with self._session_lock:
            if self._transport and self._session is session:  # Otherwise another call reset it.
                self._session = None
                await self._transport.reset()

    async def _open_session(self) -> Session:
        async with self._session_lock:
            self._transport = self._transport or await aws.run_in_thread(self._create_transport)
            try:
                self._session = self._session or await self._discover_session()
                self._session = self._session or await self._initialize_session()
            except McpError as error:
                raise NotExecutedError(str(error)) from error
            return self._session

    def _create_transport(self) -> Transport:
        if self._server.command:
            from rillet.mcp.stdio import StdioTransport

            # A server's stderr can contain user data, so a deployed function discards it.
            return StdioTransport(self._server, show_stderr=self._local)
        from rillet.mcp.http import HttpTransport

        return HttpTransport(self._server)

    async def _discover_session(self) -> Session | None:
        """Return None for a legacy server, which may return an error, time out or crash."""
        session = Session(CURRENT_VERSION)
        try:
            async with asyncio.timeout(self._probe_timeout if self._server.command else None):
                result = await self._send_request(session, "server/discover", {}, {})
        except McpError, TimeoutError:
            return None
        versions = result.get("supportedVersions")
        return session if isinstance(versions, list) and CURRENT_VERSION in versions else None

    async def _initialize_session(self) -> Session:
        session = Session()
        newest, *_, oldest = LEGACY_VERSIONS
        params = {"protocolVersion": newest, "capabilities": {}, "clientInfo": _CLIENT_INFO}
        try:
            result = await self._send_request(session, "initialize", params, {})
            version = result.get("protocolVersion")
        except (JsonRpcError, StaleSessionError) as error:
            if error.code != protocol.UNSUPPORTED_VERSION:
                raise
            if discovered := await self._discover_session():  # It was slow to start.
                return discovered
            version = None
        if version not in LEGACY_VERSIONS:
            raise NotExecutedError(f"supports no MCP version from {oldest} to {CURRENT_VERSION}")
        session.version = version
        await self._send_notification(session, "initialized", {})
        return session

    async def _send_request(
        self, session: Session, method: str, params: Message, schema: Message
    ) -> Message:
        assert self._transport
        if session.version == CURRENT_VERSION:
            params = {**params, "_meta": _REQUEST_METADATA}
        request_id = next(self._request_ids)
        request = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
        try:
            reply = await self._transport.send(request, session, schema)
        except BaseException as error:
            self._last_reply_at = None
            if method == "tools/call" and isinstance(error, asyncio.CancelledError):
                task = asyncio.create_task(self._cancel_request(session, request_id))
                self._cancel_tasks.add(task)
                task.add_done_callback(self._cancel_tasks.discard)
            raise
        self._last_reply_at, self._timed_out_at = time.time(), -math.inf
        if isinstance(result := reply.get("result"), dict):
            return result
        if isinstance(rpc_error := reply.get("error"), dict):
            raise JsonRpcError(rpc_error)
        raise ResponseLostError("sent a reply that is not valid")

    async def _cancel_request(self, session: Session, request_id: int) -> None:
        if self._server.url and session.version == CURRENT_VERSION:
            return  # Closing the response stream signals the cancellation.
        with suppress(McpError, TimeoutError):
            async with asyncio.timeout(self._probe_timeout):
                await self._send_notification(session, "cancelled", {"requestId": request_id})

    async def _send_notification(self, session: Session, name: str, params: Message) -> None:
        assert self._transport
        message = {"jsonrpc": "2.0", "method": f"notifications/{name}", "params": params}
        await self._transport.send(message, session, {})
