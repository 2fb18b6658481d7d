"""The streamable HTTP transport. Connections are reused across invocations."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass

import httpx2
from pydantic_core import to_json

from rillet.mcp import protocol
from rillet.mcp.auth import BearerTokenAuth, RoleAuth
from rillet.mcp.headers import build_headers
from rillet.mcp.protocol import Message, NotExecutedError, ResponseLostError, Session
from rillet.mcp.server import McpServer, expand_variables
from rillet.retry import Backoff

# Below the 350 s after which AWS's network drops an idle connection.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=16, keepalive_expiry=300)
_CONNECT_ERRORS = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
_THROTTLE_BACKOFF = Backoff(initial_seconds=0.25, max_seconds=2, max_attempts=5)
_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
# The JSON-RPC error codes that servers return with HTTP 400 for an unknown session or version.
_STALE_CODES = (None, -32000, -32001, -32600, protocol.UNSUPPORTED_VERSION)


@dataclass
class _Position:
    """The position from which to resume a reply's event stream."""

    event_id: str = ""
    retry_ms: int = 100


class HttpTransport:
    def __init__(self, server: McpServer) -> None:
        """Blocks while it loads certificates."""
        try:
            self._url = httpx2.URL(server.resolve_target()[0])
        except httpx2.InvalidURL:
            self._url = httpx2.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise NotExecutedError("has a url that is not an https:// or http:// address")
        self.secrets = [self._url.password, *self._url.params.values()]
        self._auth: httpx2.Auth | None = RoleAuth() if server.sigv4 else None
        if server.token_secret:
            if self._url.scheme == "http" and self._url.host not in _LOOPBACK_HOSTS:
                raise NotExecutedError("needs an https:// url, as http:// would expose its token")
            self._auth = BearerTokenAuth(expand_variables(server.token_secret), self.secrets)
        self._ssl_context = httpx2.create_ssl_context() if self._url.scheme == "https" else None
        self._client = self._create_client()
        self._in_flight_count = 0

    async def send(self, message: Message, session: Session, schema: Message) -> Message:
        self._in_flight_count += 1
        position = _Position()
        try:
            headers = build_headers(message, session, schema)
            async with self._open_response("POST", headers, to_json(message)) as response:
                if not response.is_success:
                    return await self._read_error_reply(response, session)
                if message.get("method") == "initialize":
                    session.id = response.headers.get("Mcp-Session-Id")
                if "method" not in message or "id" not in message:
                    return await _read_message(response)
                reply = await self._read_reply(response, message["id"], session, position)
            return reply or await self._resume_stream(message["id"], session, position)
        except httpx2.RequestError as error:
            raise ResponseLostError("closed the connection before it replied") from error
        finally:
            self._in_flight_count -= 1

    async def reset(self) -> None:
        if not self._in_flight_count:
            old, self._client = self._client, self._create_client()
            await old.aclose()

    async def close(self) -> None:
        await self._client.aclose()

    def _create_client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            auth=self._auth,
            verify=self._ssl_context or True,
            limits=_LIMITS,
            timeout=httpx2.Timeout(None, connect=5),
        )

    @asynccontextmanager
    async def _open_response(
        self, method: str, headers: dict[str, str], body: bytes = b""
    ) -> AsyncIterator[httpx2.Response]:
        """Retry only after HTTP 429, which means that the request was not executed."""
        async for attempt in _THROTTLE_BACKOFF.iterate_attempts():
            async with aclosing(await self._send_request(method, headers, body)) as response:
                if response.status_code != 429 or attempt + 1 == _THROTTLE_BACKOFF.max_attempts:
                    yield response
                    return

    async def _send_request(
        self, method: str, headers: dict[str, str], body: bytes, max_redirects: int = 4
    ) -> httpx2.Response:
        request = self._client.build_request(method, self._url, headers=headers, content=body)
        try:
            response = await self._client.send(request, stream=True)
        except _CONNECT_ERRORS as error:
            raise NotExecutedError("cannot be reached") from error
        if max_redirects and (url := _get_redirect_url(response)):
            self._url = url
            await response.aclose()
            return await self._send_request(method, headers, body, max_redirects - 1)
        return response

    async def _read_error_reply(self, response: httpx2.Response, session: Session) -> Message:
        status = response.status_code
        if status >= 500 or status == 408:  # A gateway can return these after execution.
            raise ResponseLostError(f"returned HTTP {status}")
        if status in (401, 403):
            raise NotExecutedError(f"denied access (HTTP {status}); check token_secret or IAM")
        if status == 429:
            raise NotExecutedError("is throttling requests (HTTP 429)")
        reply = await _read_message(response)
        code = error.get("code") if isinstance(error := reply.get("error"), dict) else None
        if code not in _STALE_CODES and not (status == 404 and session.id):
            return reply
        text = f"returned HTTP {status}; check that its url is a streamable HTTP endpoint"
        if status in (400, 404):
            raise protocol.StaleSessionError(text, code)
        raise NotExecutedError(text)

    async def _read_reply(
        self, response: httpx2.Response, request_id: int, session: Session, position: _Position
    ) -> Message:
        """Return the reply to `request_id`, or an empty message if the response has none."""
        if "text/event-stream" not in response.headers.get("Content-Type", "").lower():
            return await _read_message(response)
        reply: Message = {}
        try:
            async with asyncio.timeout(None) as drain_timeout:
                async for event in httpx2.EventSource(response, protocol.MAX_MESSAGE_BYTES):
                    position.event_id = event.id or position.event_id
                    position.retry_ms = event.retry or position.retry_ms
                    message = protocol.parse_message(event.data)
                    if "method" in message and "id" in message:
                        with suppress(protocol.McpError):
                            await self.send(protocol.build_reply(message), session, {})
                    elif not reply and message.get("id", "") in (request_id, None):
                        reply = message
                        # A connection is reusable only after its stream is drained.
                        drain_timeout.reschedule(asyncio.get_running_loop().time() + 0.25)
        except httpx2.SSEError as error:
            raise protocol.ResponseTooLargeError from error
        except httpx2.RequestError, TimeoutError:
            pass
        return reply

    async def _resume_stream(
        self, request_id: int, session: Session, position: _Position
    ) -> Message:
        """Fetch the rest of a stream that the server closed early, as legacy versions allow."""
        while position.event_id and session.version != protocol.CURRENT_VERSION:
            await asyncio.sleep(position.retry_ms / 1000)
            headers = {**build_headers({}, session, {}), "Last-Event-ID": position.event_id}
            try:
                async with self._open_response("GET", headers) as response:
                    if not response.is_success:
                        break
                    if reply := await self._read_reply(response, request_id, session, position):
                        return reply
            except NotExecutedError:  # This applies to the GET request, not to the tool call.
                break
        raise ResponseLostError("ended its response with no MCP reply")


def _get_redirect_url(response: httpx2.Response) -> httpx2.URL | None:
    """Return the target of a same-origin redirect, which may receive the credentials."""
    if response.status_code not in (307, 308) or not response.next_request:
        return None
    old, new = response.request.url, response.next_request.url
    return new if (old.scheme, old.netloc) == (new.scheme, new.netloc) else None


async def _read_message(response: httpx2.Response) -> Message:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > protocol.MAX_MESSAGE_BYTES:
            raise protocol.ResponseTooLargeError
    return protocol.parse_message(bytes(body))
