"""Blocks DNS rebinding and cross-site requests: the host has a model key and no login."""

import re
from collections.abc import Collection
from http import HTTPStatus

from rillet.local.server import Exchange

_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|\[::1\]|([\w-]+\.)*localhost)(:\d+)?", re.IGNORECASE)


def admit_request(exchange: Exchange, origins: Collection[str] = ()) -> bool:
    """Return True for a same-site request to a loopback host name. Reject any other."""
    host = exchange.headers.get("host", "")
    if not _LOCAL_HOST.fullmatch(host):
        detail = "rillet dev accepts only requests addressed to localhost or 127.0.0.1."
        reject_request(exchange, 403, "foreign_host", detail)
    elif exchange.command not in ("GET", "HEAD", "OPTIONS") and _is_cross_site(exchange, origins):
        detail = "Another site sent this request. To allow it, add it to RILLET_CORS_ORIGINS."
        reject_request(exchange, 403, "cross_site", detail)
    else:
        return True
    return False


def reject_request(exchange: Exchange, status: int, code: str, detail: str) -> None:
    """Send an error response, then drain the unread request body."""
    send_problem(exchange, status, code, detail)
    for _ in exchange.iterate_body():
        pass


def send_problem(exchange: Exchange, status: int, code: str, detail: str) -> None:
    title = HTTPStatus(status).phrase
    body = {"type": "about:blank", "title": title, "status": status, "code": code, "detail": detail}
    exchange.send_complete_response(status, body, [("content-type", "application/problem+json")])


def _is_cross_site(exchange: Exchange, origins: Collection[str]) -> bool:
    origin, site = exchange.headers.get("origin"), exchange.headers.get("sec-fetch-site")
    # A front end's dev proxy rewrites Host, but the browser's Sec-Fetch-Site stays valid.
    if site == "same-origin" or origin in origins or "*" in origins:
        return False
    if origin is None:
        return site in ("cross-site", "same-site")
    return bool(origin != f"http://{exchange.headers['host']}")
