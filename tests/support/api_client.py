"""An HTTP client of the API that can hold a stream open and disconnect it."""

import json
import socket
import threading
import time
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

import httpx2

from tests.support.helpers import filter_events, wait_until

DELTA_TYPES = ("message", "reasoning", "partial")
_http = httpx2.Client(timeout=120, trust_env=False)


def get_event_types(events):
    """Return the event types in order, without `status`, merging consecutive deltas."""
    types = [event["type"] for event in events if event["type"] != "status"]
    return [
        name
        for index, name in enumerate(types)
        if name not in DELTA_TYPES or types[index - 1] != name
    ]


def get_text(events):
    text = ""
    for event in events:
        if event["type"] == "message":
            text += event["delta"]
        elif event["type"] == "reset":
            assert event["keep"] <= len(text)
            text = text[: event["keep"]]
    return text


class Stream:
    """An SSE response, read by a background thread."""

    def __init__(self, url, method, path, headers, body=None):
        self.events, self.ids, self.lines = [], [], []
        self.after = headers.get("Last-Event-ID")
        self._connection = HTTPConnection(urlsplit(url).netloc, timeout=120)
        self._connection.request(method, path, body and json.dumps(body), headers)
        self._socket = self._connection.sock
        self._response = self._connection.getresponse()
        self.status, self.headers = self._response.status, self._response.headers
        self.problem = json.load(self._response) if self.status != 200 else None
        self._reader = threading.Thread(target=self._read_events, daemon=True)
        self._reader.start()

    def _read_events(self):
        event_id = None
        with suppress(OSError, HTTPException):
            while (line := self._response.readline()).endswith(b"\n"):
                self.lines.append((time.monotonic(), line))
                if line.startswith(b"id: "):
                    event_id = line[4:-1].decode()
                elif line.startswith(b"data: "):
                    self.ids.append(event_id)
                    self.events.append(json.loads(line[6:]))
                    event_id = None
        self._connection.close()

    @property
    def last_id(self):
        return next(filter(None, reversed(self.ids)), None)

    @property
    def is_open(self):
        return self._reader.is_alive()

    @property
    def run_path(self):
        start = self.wait_for_event("start")
        return f"/api/threads/{start['thread_id']}/runs/{start['run_id']}"

    def wait_for_event(self, event_type):
        assert self.status == 200, self.problem
        wait_until(lambda: not self.is_open or filter_events(self.events, event_type))
        matches = filter_events(self.events, event_type)
        assert matches, f"The stream ended without a {event_type!r} event: {self.events[-3:]}"
        return matches[0]

    def wait_for_text(self, text):
        wait_until(lambda: not self.is_open or text in get_text(self.events))
        assert text in get_text(self.events), f"The stream ended early: {self.events[-3:]}"

    def disconnect(self):
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._reader.join()

    def read_to_end(self):
        assert self.status == 200, self.problem
        wait_until(lambda: not self.is_open)
        return self.events


class Client:
    def __init__(self, url, token=None, name="local"):
        self.url, self.name = url, name
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def request(self, method, path, headers=None, **options):
        headers = self.headers | (headers or {})
        return _http.request(method, self.url + path, headers=headers, **options)

    def get(self, path, **params):
        response = self.request("GET", path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def post(self, path, body=None, **options):
        return self.request("POST", path, json=body, **options)

    def open_stream(self, path, body, key=None):
        headers = self.headers | ({"Idempotency-Key": key} if key else {})
        return Stream(self.url, "POST", path, headers, body)

    def start_chat(self, message, thread_id="t", key=None, **body):
        return self.open_stream(
            "/api/chat", {"message": message, "thread_id": thread_id, **body}, key
        )

    def chat(self, message, thread_id="t", **body):
        return self.read_run(self.start_chat(message, thread_id, **body))

    def start_decisions(self, *decisions, thread_id="t"):
        return self.open_stream(f"/api/threads/{thread_id}/approvals", {"decisions": decisions})

    def decide(self, id, type="approve", thread_id="t", **fields):
        decision = {"id": id, "type": type, **fields}
        return self.read_run(self.start_decisions(decision, thread_id=thread_id))

    def join_run(self, run_path, after=None):
        headers = self.headers | ({"Last-Event-ID": after} if after else {})
        return Stream(self.url, "GET", f"{run_path}/events", headers)

    def read_run(self, stream):
        """Return every event of the stream's run, rejoining after each disconnect."""
        return self.read_remaining_events(stream.run_path, stream)

    def read_remaining_events(self, run_path, stream, timeout=180):
        events, last_id = [], stream.after
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            events += [
                event for event in stream.read_to_end() if event.get("reason") != "reconnect"
            ]
            if events and events[-1]["type"] == "done":
                return events
            last_id = stream.last_id or last_id
            stream = self.join_run(run_path, last_id)
        raise AssertionError(f"{run_path} did not end in timeout={timeout} seconds: {events[-3:]}")

    def get_thread(self, thread_id="t"):
        return self.get(f"/api/threads/{thread_id}")

    def get_messages(self, thread_id="t"):
        messages = self.get_thread(thread_id)["messages"]
        return [(message["role"], message["content"]) for message in messages if message["content"]]
