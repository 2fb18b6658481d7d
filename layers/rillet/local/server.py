"""A loopback HTTP server with a thread per connection. It can stream and abort responses."""

import json
import select
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from http.server import BaseHTTPRequestHandler
from typing import Any

type Headers = Iterable[tuple[str, str]]
_FRAMING_HEADERS = {"connection", "content-length", "transfer-encoding"}


class Exchange(BaseHTTPRequestHandler):
    """One request and its response. Writing to a disconnected client raises `OSError`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Any
    status = 0

    def _serve_request(self) -> None:
        vars(self).pop("body", None)  # One object serves every request on a connection.
        self.server.handle(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _serve_request

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def iterate_body(self) -> Iterator[bytes]:
        """Yield the request body as it arrives, then store its trailers in `trailers`."""
        self.trailers: dict[str, str] = {}
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            content_length = self._parse_size(self.headers.get("content-length", "0"), 10)
            yield from self._read_chunks(content_length)
            return
        while size := self._parse_size(
            self.rfile.readline(100).decode("latin-1").split(";")[0], 16
        ):
            yield from self._read_chunks(size)
            self.rfile.readline(2)
        while line := self.rfile.readline().strip():
            name, _, value = line.decode("latin-1").partition(":")
            self.trailers[name.lower()] = value.strip()

    def _read_chunks(self, size: int) -> Iterator[bytes]:
        while size > 0:
            chunk = self.rfile.read(min(size, 1 << 20))
            if not chunk:
                raise ConnectionError("The request is truncated.")
            size -= len(chunk)
            yield chunk

    @staticmethod
    def _parse_size(text: str, base: int) -> int:
        try:
            return int(text, base)
        except ValueError:
            raise ConnectionError("The request is truncated, or is not HTTP.") from None

    @cached_property
    def body(self) -> bytes:
        return b"".join(self.iterate_body())

    def read_limited_body(self, limit: int, reject: Callable[[], None]) -> bytes | None:
        """Call `reject` once the body exceeds `limit`, then drain it so the client can read."""
        chunks, body = self.iterate_body(), bytearray()
        for chunk in chunks:
            body += chunk
            if len(body) > limit:
                reject()
                deque(chunks, maxlen=0)
                return None
        return bytes(body)

    def send_complete_response(
        self, status: int, body: object = b"", headers: Headers = ()
    ) -> None:
        """Send a complete response. A `body` that is not bytes is sent as JSON."""
        if not isinstance(body, bytes):
            body = json.dumps(body, ensure_ascii=False).encode(errors="backslashreplace")
            headers = ({"content-type": "application/json"} | dict(headers)).items()
        self._send_head(status, headers, ("content-length", str(len(body))))
        if self._has_body:
            self.wfile.write(body)

    def start_response(self, status: int, headers: Headers) -> None:
        self._chunked = self.request_version == "HTTP/1.1"  # nginx uses 1.0 by default.
        framing = ("transfer-encoding", "chunked") if self._chunked else ("connection", "close")
        self._send_head(status, headers, framing)

    def write(self, chunk: bytes) -> None:
        if chunk and self._has_body:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk) if self._chunked else chunk)

    def end_response(self) -> None:
        if self._has_body and self._chunked:
            self.wfile.write(b"0\r\n\r\n")

    def abort_connection(self) -> None:
        """Close the connection without finishing the response."""
        self.close_connection = True
        _shut_down_socket(self.connection)

    def wait_for_disconnect(self, seconds: float) -> bool:
        """Wait up to `seconds`. Return True if the client disconnects first."""
        poll = select.poll()
        poll.register(self.connection, select.POLLIN)
        try:
            return bool(poll.poll(seconds * 1000)) and not self.connection.recv(1, socket.MSG_PEEK)
        except OSError:
            return True

    def _send_head(self, status: int, headers: Headers, framing: tuple[str, str]) -> None:
        self._has_body = self.command != "HEAD" and status not in (204, 304)
        self.status = status
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in _FRAMING_HEADERS:
                self.send_header(name, value)
        if status not in (204, 304):
            self.send_header(*framing)
        self.end_headers()


class Server:
    """Calls `handle` for each request, from construction until `close`."""

    def __init__(self, handle: Callable[[Exchange], None], port: int = 0) -> None:
        self.handle = handle
        self._listener = socket.create_server(("127.0.0.1", port), backlog=512)
        self.port: int = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._connections: set[socket.socket] = set()
        self._closed = False
        self._accept_thread = threading.Thread(target=self._accept_connections, daemon=True)
        self._accept_thread.start()

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        with suppress(OSError):  # Only a connection wakes accept() on every platform.
            socket.create_connection(("127.0.0.1", self.port)).close()
        self._accept_thread.join()
        self._listener.close()
        for connection in self._connections.copy():
            _shut_down_socket(connection)

    def _accept_connections(self) -> None:
        while not self._closed:
            with suppress(ConnectionError):
                connection, address = self._listener.accept()
                self._connections.add(connection)
                threading.Thread(
                    target=self._serve_connection, args=(connection, address), daemon=True
                ).start()

    def _serve_connection(self, connection: socket.socket, address: tuple[str, int]) -> None:
        with connection, suppress(ConnectionError):
            try:
                Exchange(connection, address, self)  # type: ignore[arg-type]
            finally:
                self._connections.discard(connection)


def _shut_down_socket(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
