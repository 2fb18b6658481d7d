"""An HTTP server with scripted responses, for OpenAI's and Anthropic's APIs."""

import json
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from typing import Self

from rillet.local import demo
from rillet.local.embeddings import answer_embeddings_request
from rillet.local.model_events import ResponsesEncoder
from rillet.local.model_messages import MessagesEncoder, convert_messages_request
from rillet.local.model_requests import (
    convert_responses_request,
    find_chat_error,
    find_responses_error,
)
from rillet.local.reply import Json, Reply
from rillet.local.server import Exchange, Server


class ScriptedModel:
    """Answers from its script, in order, and then from `respond`: the demo, unless replaced."""

    def __init__(self, *, record: bool = True) -> None:
        self.respond: Callable[[Json], Reply | str] = demo.respond
        self.requests: list[Json] = []
        """The body of every request, in Chat Completions form whichever API was called."""
        self.raw_requests: list[Json] = []
        """The body of every request, as it was sent."""
        self.headers: list[dict[str, str]] = []
        """The headers of every request, with lower-case names."""
        self.aborted: list[Json] = []
        """The requests whose streams the client closed early."""
        self.embedding_requests: list[Json] = []
        """The body of every embeddings request. No other list has them."""
        self._record = record
        self._script: deque[Reply | str] = deque()
        self._server = Server(self._handle_request)
        self.url = f"{self._server.url}/v1"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._server.close()

    def script(self, *replies: Reply | str) -> None:
        """Add replies to the end of the script."""
        self._script.extend(replies)

    def reset(self) -> None:
        """Clear the script, `respond` and all requests."""
        self.respond = demo.respond
        for record in (self._script, self.requests, self.raw_requests, self.headers, self.aborted):
            record.clear()
        self.embedding_requests.clear()

    def _handle_request(self, exchange: Exchange) -> None:
        content, path = exchange.body, exchange.path.partition("?")[0]
        if path.endswith("/v1/embeddings"):
            status, embeddings = answer_embeddings_request(content)
            if self._record and status == 200:
                self.embedding_requests.append(json.loads(content))
            return exchange.send_complete_response(status, embeddings)
        is_responses = path.endswith("/v1/responses")
        is_messages = path.endswith("/v1/messages")
        if not (is_responses or is_messages or path.endswith("/v1/chat/completions")):
            message = "This model serves /v1/ responses, chat/completions, embeddings and messages."
            return exchange.send_complete_response(404, _build_error(message))
        try:
            body = json.loads(content)
            if is_responses:
                request = convert_responses_request(body)
                error = find_responses_error(body, request)
            else:
                request = convert_messages_request(body) if is_messages else body
                error = find_chat_error(request)
        except ValueError, LookupError, TypeError, AttributeError:
            message = "The body must be JSON with a valid list of messages or input items."
            return exchange.send_complete_response(400, _build_error(message))
        if self._record:
            self.headers.append({name.lower(): value for name, value in exchange.headers.items()})
            self.raw_requests.append(body)
            self.requests.append(request)
        if error:
            return exchange.send_complete_response(400, _build_error(error))

        reply = self._get_next_reply(request)
        if reply.status != 200 or reply.body is not None:
            default = _build_error(f"The scripted status is {reply.status}.")
            payload = default if reply.body is None else reply.body
            payload = payload.encode() if isinstance(payload, str) else payload
            return exchange.send_complete_response(reply.status, payload, reply.headers.items())
        identified = request | {"id": f"chatcmpl-{uuid.uuid4().hex}"}
        encoder: ResponsesEncoder | MessagesEncoder | None = None
        if is_responses:
            encoder = ResponsesEncoder(reply, body, identified)
        elif is_messages:
            encoder = MessagesEncoder(reply, identified)
        if not request.get("stream"):
            payload = encoder.build_response() if encoder else reply.build_completion(identified)
            return exchange.send_complete_response(200, payload, reply.headers.items())
        frames = encoder.iterate_frames() if encoder else reply.iterate_frames(identified)
        try:
            _write_stream(exchange, reply, frames)
        except OSError:
            if self._record:
                self.aborted.append(request)
            exchange.abort_connection()

    def _get_next_reply(self, request: Json) -> Reply:
        try:
            reply = self._script.popleft()
        except IndexError:
            reply = self.respond(request)
        return Reply(reply) if isinstance(reply, str) else reply


def _write_stream(exchange: Exchange, reply: Reply, frames: Iterator[bytes]) -> None:
    exchange.start_response(200, ({"content-type": "text/event-stream"} | reply.headers).items())
    for index, frame in enumerate(frames):
        if index == reply.hold_after:
            reply.holding.set()
            while not reply.released.is_set():
                _wait_while_connected(exchange, 0.01)
        if index == reply.cut_after:
            exchange.abort_connection()
            return
        if index and reply.delay:
            _wait_while_connected(exchange, reply.delay)
        exchange.write(frame)
    exchange.end_response()


def _wait_while_connected(exchange: Exchange, seconds: float) -> None:
    if exchange.wait_for_disconnect(seconds):
        raise ConnectionError


def _build_error(message: str) -> Json:
    return {"error": {"message": message, "type": "invalid_request_error", "code": None}}
