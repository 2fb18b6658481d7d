"""Function URL emulation: converts a request to an event, and the result to a response."""

import base64
import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any
from urllib.parse import parse_qs

from rillet.local.invocation import MAX_SYNC_PAYLOAD_BYTES, FunctionError, Invocation
from rillet.local.pool import FunctionPool, ThrottledError
from rillet.local.request_guard import reject_request, send_problem
from rillet.local.server import Exchange

_TEXT_CONTENT_TYPE = re.compile(r"text/|application/(json|xml|javascript)", re.IGNORECASE)
_SIGV4_HEADER = re.compile(r"AWS4-HMAC-SHA256 Credential=\S+/lambda/aws4_request,.*Signature=\w+")


def serve_request(exchange: Exchange, pool: FunctionPool) -> None:
    def reject_too_large() -> None:
        send_problem(exchange, 413, "too_large", "The request exceeds Lambda's limit of 6 MB.")

    needs_signature = (pool.function.url_config or {}).get("AuthType") == "AWS_IAM"
    if needs_signature and not _SIGV4_HEADER.match(exchange.headers.get("authorization", "")):
        return reject_request(
            exchange, 403, "unsigned", "This URL needs a SigV4 signature for lambda."
        )
    if (body := exchange.read_limited_body(MAX_SYNC_PAYLOAD_BYTES, reject_too_large)) is None:
        return None
    event = json.dumps(_build_event(exchange, body), ensure_ascii=False).encode()
    if len(event) > MAX_SYNC_PAYLOAD_BYTES:
        return reject_too_large()
    try:
        _forward_result(exchange, pool.invoke(event))
    except ThrottledError:
        send_problem(exchange, 429, "throttled", "Every execution environment is busy.")
    except FunctionError as error:
        code, description = (
            ("start_failed", "could not start") if error.during_init else ("crashed", "failed")
        )
        send_problem(exchange, 502, code, f"{pool.function.logical_id} {description}. {error}")


def _build_event(exchange: Exchange, body: bytes) -> dict[str, Any]:
    path, _, query = exchange.path.partition("?")
    headers = {
        name.lower(): ",".join(exchange.headers.get_all(name, ())) for name in exchange.headers
    }
    headers |= {"x-forwarded-proto": "http", "x-forwarded-for": "127.0.0.1"}
    http = {
        "method": exchange.command,
        "path": path,
        "protocol": exchange.request_version,
        "sourceIp": "127.0.0.1",
        "userAgent": headers.get("user-agent"),
    }
    event: dict[str, Any] = {
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": path,
        "rawQueryString": query,
        "headers": headers,
        "requestContext": {"http": http, "stage": "$default", "timeEpoch": int(time.time() * 1000)},
        "isBase64Encoded": False,
    }
    if query:
        event["queryStringParameters"] = {
            key: ",".join(values) for key, values in parse_qs(query).items()
        }
    if "cookie" in headers:
        event["cookies"] = headers["cookie"].split("; ")
    if not body:
        return event
    if _TEXT_CONTENT_TYPE.match(headers.get("content-type", "")):
        with suppress(UnicodeDecodeError):
            return event | {"body": body.decode()}
    return event | {"body": base64.b64encode(body).decode(), "isBase64Encoded": True}


def _forward_result(exchange: Exchange, invocation: Invocation) -> None:
    chunks = invocation.iterate_result()
    first_chunk = next(chunks, b"")
    if not invocation.is_streamed:
        return _send_buffered_response(exchange, first_chunk)
    prelude, body_start = _split_prelude(chain([first_chunk], chunks))
    exchange.start_response(prelude["statusCode"], _get_headers(prelude))
    try:
        for chunk in chain([body_start], chunks):
            exchange.write(chunk)
    except FunctionError:
        return exchange.abort_connection()
    return exchange.end_response()


def _split_prelude(chunks: Iterator[bytes]) -> tuple[dict[str, Any], bytes]:
    buffer = b""
    for chunk in chunks:
        buffer += chunk
        prelude, separator, body_start = buffer.partition(bytes(8))
        if separator:
            return json.loads(prelude), body_start
    return {"statusCode": 200}, buffer


def _send_buffered_response(exchange: Exchange, payload: bytes) -> None:
    result = json.loads(payload)
    if not isinstance(result, dict) or "statusCode" not in result:
        return exchange.send_complete_response(200, result)
    body = result.get("body") or ""
    if result.get("isBase64Encoded"):
        body = base64.b64decode(body)
    content = body.encode() if isinstance(body, str) else body
    return exchange.send_complete_response(int(result["statusCode"]), content, _get_headers(result))


def _get_headers(result: dict[str, Any]) -> list[tuple[str, str]]:
    cookies = (("set-cookie", cookie) for cookie in result.get("cookies") or ())
    headers = [*(result.get("headers") or {}).items(), *cookies]
    if any(re.search(r"[\r\n]", f"{name}{value}") for name, value in headers):
        raise FunctionError.from_message("InvalidResponse", "A header contains a line break.")
    return headers
