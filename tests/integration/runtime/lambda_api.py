"""A fake Runtime API server. It parses with h11, independently of the code under test."""

import json
import os
import socket
import subprocess
import sys
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import h11

PREFIX = "/2018-06-01/runtime/"


@dataclass
class ApiRequest:
    connection: socket.socket
    parser: h11.Connection = field(default_factory=lambda: h11.Connection(h11.SERVER))

    def __post_init__(self):
        self.connection.settimeout(60)
        request = self._read_event()
        self.path = request.target.decode().removeprefix(PREFIX)
        self.headers = {name.decode(): value.decode() for name, value in request.headers}

    def _read_event(self):
        while (event := self.parser.next_event()) is h11.NEED_DATA:
            self.parser.receive_data(self.connection.recv(1 << 16))
        return event

    def read_chunk(self):
        """Return the next chunk. At the end, set `trailers` and return None."""
        data = b""
        while isinstance(event := self._read_event(), h11.Data):
            data += event.data
            if event.chunk_end:
                return data
        self.trailers = {name.decode(): value.decode() for name, value in event.headers}
        return data or None

    def read_chunks(self):
        chunks = []
        while not hasattr(self, "trailers"):
            chunks.append(self.read_chunk())
        return [chunk for chunk in chunks if chunk]

    def read_json(self):
        return json.loads(b"".join(self.read_chunks()))

    def send_response(self, status=202, body=b"{}", headers=()):
        """Send the body in two chunks, as Go's HTTP server does for a large body."""
        events = [h11.Response(status_code=status, headers=list(headers))]
        events += [h11.Data(body[:1]), h11.Data(body[1:]), h11.EndOfMessage()]
        self.connection.sendall(b"".join(self.parser.send(event) for event in events))
        self.connection.close()


class FakeLambda:
    def __init__(self, handler, log, **env):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(60)
        self._log = log
        env |= {
            "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{self._listener.getsockname()[1]}",
            "LAMBDA_TASK_ROOT": str(Path(__file__).parent),
            "_HANDLER": handler,
            "PATH": os.environ["PATH"],
        }
        command = [str(files("rillet.runtime") / "bootstrap"), sys.executable, "bootstrap.py"]
        with log.open("w") as output:
            self.process = subprocess.Popen(command, env=env, stdout=output, stderr=output)

    def close(self):
        self.process.kill()
        self.process.wait()
        self._listener.close()

    def read_log(self):
        return self._log.read_text()

    def accept_request(self):
        return ApiRequest(self._listener.accept()[0])

    def invoke(self, event, **headers):
        """Respond to `invocation/next` with `event`, and return the runtime's next request."""
        next_request = self.accept_request()
        assert next_request.path == "invocation/next"
        next_request.read_chunks()
        headers = {"Aws-Request-Id": "r1", "Deadline-Ms": "1900000000500"} | {
            name.replace("_", "-"): value for name, value in headers.items()
        }
        response_headers = [(f"Lambda-Runtime-{name}", value) for name, value in headers.items()]
        next_request.send_response(200, json.dumps(event).encode(), response_headers)
        return self.accept_request()

    def get_result(self, event, **headers):
        request = self.invoke(event, **headers)
        value = request.read_json()
        request.send_response()
        return value


def build_http_event(path, **fields):
    return {"rawPath": path, "requestContext": {"http": {"method": "POST"}}, **fields}
