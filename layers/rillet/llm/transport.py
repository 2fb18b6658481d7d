"""Sends one streaming HTTP request, and decodes its server-sent events as JSON."""

import asyncio
import json
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

import httpx2

from rillet.llm.accumulator import MAX_CHARACTERS, ResponseAccumulator
from rillet.llm.errors import ModelRequestError

REASONING_TIMEOUT_FACTOR = 5
"""The stall timeout is this many times longer while the model may be reasoning."""
_CONNECT_SECONDS = 5
_KEEPALIVE_SECONDS = 120  # AWS's NAT gateway silently drops a connection that is idle for 350.
_USAGE_SECONDS = 3  # How long a finished response waits for its usage,
_CLOSE_SECONDS = 0.25  # and then for the end of the body, which makes the connection reusable.
_MAX_LINE_BYTES = 8 * MAX_CHARACTERS
_STALE_CONNECTION_ERRORS = (httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError)

_clients: dict[tuple[asyncio.AbstractEventLoop, str | None], httpx2.AsyncClient] = {}
_decode_json = json.JSONDecoder(strict=False).decode

type EventHandler = Callable[[dict[str, Any]], None]


def get_shared_client(proxy: str | None) -> httpx2.AsyncClient:
    """Return the running event loop's connection pool."""
    key = (asyncio.get_running_loop(), proxy)
    if key not in _clients:
        for closed_key in [other for other in list(_clients) if other[0].is_closed()]:
            _clients.pop(closed_key, None)
        _clients[key] = httpx2.AsyncClient(
            proxy=proxy,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=_KEEPALIVE_SECONDS),
        )
    return _clients[key]


async def stream_response(
    client: httpx2.AsyncClient,
    request: httpx2.Request,
    response: ResponseAccumulator,
    handle_event: EventHandler,
    stall_seconds: float | None,
) -> None:
    """Pass each event to `handle_event`, which fills `response`. Raise `ModelRequestError`."""
    headers = httpx2.Headers()
    try:
        first_output_seconds = stall_seconds and stall_seconds * REASONING_TIMEOUT_FACTOR
        async with (
            asyncio.timeout(first_output_seconds) as timeout,
            aclosing(await _send_request(client, request)) as http_response,
        ):
            headers = http_response.headers
            if not http_response.is_success:
                body = (await http_response.aread()).decode(errors="replace")
                raise ModelRequestError.from_response(http_response.status_code, body, headers)
            response.is_accepted = True
            await _read_body(http_response, response, handle_event, timeout, stall_seconds)
    except ModelRequestError as error:
        error.record_request_id(headers)
        raise
    except TimeoutError, httpx2.ReadTimeout:
        code = "model_stalled"
    except httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError:
        code = "model_unreachable"
    except httpx2.RequestError:
        code = "model_cut_off" if response.is_accepted else "model_unreachable"
    else:
        code = "model_cut_off"
    if response.finish_reason is None:
        incomplete_error = ModelRequestError(code)
        incomplete_error.record_request_id(headers)
        raise incomplete_error


async def _send_request(client: httpx2.AsyncClient, request: httpx2.Request) -> httpx2.Response:
    try:
        return await client.send(request, stream=True)
    except _STALE_CONNECTION_ERRORS:  # The peer may close it while the environment is frozen.
        return await client.send(request, stream=True)


async def _read_body(
    http_response: httpx2.Response,
    response: ResponseAccumulator,
    handle_event: EventHandler,
    timeout: asyncio.Timeout,
    stall_seconds: float | None,
) -> None:
    content_type = http_response.headers.get("content-type", "")
    if content_type.startswith("text/html"):
        response.is_accepted = False
        raise ModelRequestError("model_url")
    if content_type.startswith("application/json"):  # The server does not stream.
        _decode_event(await http_response.aread(), handle_event)
        if response.finish_reason is None and not response.character_count:
            raise ModelRequestError("model_url")
        return

    get_time = asyncio.get_running_loop().time
    character_count, was_reasoning, next_reschedule, is_finishing = 0, True, 0.0, False
    async with aclosing(_iterate_payloads(http_response)) as payloads:
        async for payload in payloads:
            if payload == b"[DONE]":
                if response.finish_reason is None:
                    return
                timeout.reschedule(get_time() + _CLOSE_SECONDS)
                continue
            _decode_event(payload, handle_event)
            if response.exceeds_limits:
                response.finish_reason = "length"
                return
            if response.is_reasoning != was_reasoning:
                was_reasoning, next_reschedule = response.is_reasoning, 0.0
            # Only output extends the timeout: a proxy's pings continue after its model hangs.
            elif response.character_count == character_count:
                if response.finish_reason and not is_finishing:
                    is_finishing = True
                    timeout.reschedule(get_time() + _USAGE_SECONDS)
                continue
            character_count = response.character_count
            if stall_seconds and not is_finishing and get_time() > next_reschedule:
                next_reschedule = get_time() + stall_seconds / 20
                factor = REASONING_TIMEOUT_FACTOR if was_reasoning else 1
                timeout.reschedule(next_reschedule + stall_seconds * factor)


async def _iterate_payloads(http_response: httpx2.Response) -> AsyncGenerator[bytes]:
    """Yield the value of each `data:` line. Splitting bytes keeps a U+2028 in the text."""
    pending = bytearray()
    async for received in http_response.aiter_bytes():
        end = max(received.rfind(b"\n"), received.rfind(b"\r")) + 1
        if end:
            for line in (bytes(pending) + received[:end]).splitlines():
                if line.startswith(b"data:") and (payload := line[5:].strip()):
                    yield payload
            pending.clear()
        pending += received[end:]
        if len(pending) > _MAX_LINE_BYTES:
            raise ModelRequestError("model_cut_off")
    if pending.startswith(b"data:"):
        yield bytes(pending[5:].strip())


def _decode_event(payload: bytes, handle_event: EventHandler) -> None:
    try:
        event: dict[str, Any] = _decode_json(payload.decode(errors="replace"))
        details = event.get("error")
        if (event_type := event.get("type") or event.get("object")) == "response.failed":
            details = event["response"].get("error") or "The response failed."
        if details := details or (event_type == "error" and event):
            status = details.get("code", 0) if isinstance(details, dict) else 0
            body = json.dumps({"error": details}, ensure_ascii=False)
            error = ModelRequestError.from_response(
                status if status in range(400, 600) else 0, body, {}
            )
            error.in_stream = True
            raise error
        handle_event(event)
    except ValueError, TypeError, AttributeError, LookupError, RecursionError:
        # Skipping a malformed event would leave a gap in the response.
        raise ModelRequestError("model_cut_off") from None
