"""One invocation: its event, and its result as a stream of chunks."""

import json
import queue
import secrets
import time
import uuid
from collections.abc import Iterator
from typing import Any

MAX_SYNC_PAYLOAD_BYTES = 6 * 1024 * 1024
MAX_ASYNC_PAYLOAD_BYTES = 1024 * 1024


class FunctionError(Exception):
    """The function raised, crashed, timed out or could not start."""

    def __init__(self, payload: dict[str, Any], during_init: bool = False) -> None:
        super().__init__(f"{payload.get('errorType')}: {payload.get('errorMessage')}")
        self.payload = payload
        self.during_init = during_init

    @classmethod
    def from_message(
        cls, error_type: str, message: str, during_init: bool = False
    ) -> FunctionError:
        return cls({"errorType": error_type, "errorMessage": message}, during_init)

    @classmethod
    def from_body(cls, body: bytes, during_init: bool = False) -> FunctionError:
        try:
            return cls(dict(json.loads(body)), during_init)
        except ValueError, TypeError:
            return cls.from_message("Runtime.Unknown", body.decode(errors="replace"), during_init)


class Invocation:
    def __init__(self, event: bytes, lineage: str = "") -> None:
        self.id = str(uuid.uuid4())
        self.event = event
        self.trace_header = (
            f"Root=1-{int(time.time()):x}-{secrets.token_hex(12)};Sampled=0{lineage}"
        )
        self.is_streamed = False
        self.ended = False
        # Unbounded, so that a slow or disconnected caller never blocks the function.
        self._chunks: queue.SimpleQueue[bytes | FunctionError | None] = queue.SimpleQueue()

    def write(self, chunk: bytes) -> None:
        self._chunks.put(chunk)

    def end(self, error: FunctionError | None = None) -> None:
        """End the result. Only the first call has an effect on the reader."""
        self.ended = True
        self._chunks.put(error)

    def iterate_result(self) -> Iterator[bytes]:
        while isinstance(chunk := self._chunks.get(), bytes):
            yield chunk
        if chunk:
            raise chunk
