"""The real Anthropic and Bedrock chat models, against servers that speak their wire formats."""

import json
import re
import socket
import struct
import threading
import uuid
import zlib
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_aws import ChatBedrockConverse

from rillet import Agent, Gate, Privacy
from rillet.errors import RilletError, SetupError
from rillet.llm.middleware import ModelRetryMiddleware
from rillet.model.factory import create_model
from rillet.settings import Settings
from tests.support.api_client import get_event_types, get_text
from tests.support.graphs import build_chatbot
from tests.support.helpers import filter_events

ANSWER = "An answer in several pieces."
ADDRESS = "ana@example.com"
# Part of it looks like a card number, and must not be masked.
SIGNATURE = "Eq+4111111111111111/Zz=="


@dataclass
class ScriptedResponse:
    text: str = ""
    thinking: str = ""
    arguments: str = ""
    """Of a call to `notify`."""
    stop: str = ""
    cut: str = ""
    """Before the stop reason, the connection is "dropped" or the body is "ended"."""
    status: int = 200

    @property
    def reason(self):
        return self.stop or ("tool_use" if self.arguments else "end_turn")


def split_text(text):
    return re.findall(".{1,5}", text)


class Anthropic:
    content_type = "text/event-stream"

    def model(self, url):
        return ChatAnthropic(model="claude-sonnet-5-6", base_url=url, api_key="none", max_retries=0)

    def encode_frame(self, event_type, **data):
        return f"event: {event_type}\ndata: {json.dumps({'type': event_type, **data})}\n\n".encode()

    def encode_frames(self, response):
        usage = {"input_tokens": 100, "output_tokens": 1}
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude"}
        yield self.encode_frame("message_start", message={**message, "content": [], "usage": usage})
        call = {"type": "tool_use", "id": "toolu_1", "name": "notify", "input": {}}
        blocks = [
            ({"type": "thinking", "thinking": ""}, "thinking_delta", "thinking", response.thinking),
            ({"type": "text", "text": ""}, "text_delta", "text", response.text),
            (call, "input_json_delta", "partial_json", response.arguments),
        ]
        for index, (block, event_type, key, text) in enumerate(item for item in blocks if item[-1]):
            yield self.encode_frame("content_block_start", index=index, content_block=block)
            deltas = [{"type": event_type, key: piece} for piece in split_text(text)]
            if key == "thinking":
                deltas.append({"type": "signature_delta", "signature": SIGNATURE})
            yield from (
                self.encode_frame("content_block_delta", index=index, delta=item) for item in deltas
            )
            if not response.cut or key == "thinking":
                yield self.encode_frame("content_block_stop", index=index)
        if not response.cut:
            usage["output_tokens"] = 20
            yield self.encode_frame(
                "message_delta", delta={"stop_reason": response.reason}, usage=usage
            )
            yield self.encode_frame("message_stop")


class Bedrock:
    content_type = "application/vnd.amazon.eventstream"

    def model(self, url):
        name = "us.anthropic.claude-sonnet-5-6"
        return ChatBedrockConverse(model=name, endpoint_url=url, max_retries=0)

    def encode_frame(self, event_type, **data):
        headers = b"".join(
            struct.pack(f">B{len(name)}sBH{len(value)}s", len(name), name, 7, len(value), value)
            for name, value in [(b":message-type", b"event"), (b":event-type", event_type.encode())]
        )
        rest = headers + json.dumps(data).encode()
        prelude = struct.pack(">II", len(rest) + 16, len(headers))
        message = prelude + struct.pack(">I", zlib.crc32(prelude)) + rest
        return message + struct.pack(">I", zlib.crc32(message))

    def encode_frames(self, response):
        yield self.encode_frame("messageStart", role="assistant")
        thinking = [{"reasoningContent": {"text": item}} for item in split_text(response.thinking)]
        blocks = [
            thinking and [*thinking, {"reasoningContent": {"signature": SIGNATURE}}],
            [{"text": item} for item in split_text(response.text)],
            [{"toolUse": {"input": item}} for item in split_text(response.arguments)],
        ]
        for index, deltas in enumerate(filter(None, blocks)):
            if "toolUse" in deltas[0]:
                start = {"toolUse": {"toolUseId": "tooluse_1", "name": "notify"}}
                yield self.encode_frame("contentBlockStart", contentBlockIndex=index, start=start)
            for delta in deltas:
                yield self.encode_frame("contentBlockDelta", contentBlockIndex=index, delta=delta)
            if not response.cut or "reasoningContent" in deltas[0]:
                yield self.encode_frame("contentBlockStop", contentBlockIndex=index)
        if not response.cut:
            yield self.encode_frame("messageStop", stopReason=response.reason)
            usage = {"inputTokens": 100, "outputTokens": 20, "totalTokens": 120}
            yield self.encode_frame("metadata", usage=usage, metrics={"latencyMs": 1})


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        provider = self.server
        provider.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        provider.headers = self.headers
        response = provider.script.pop(0)
        if callable(response):
            response = response(json.dumps(provider.requests[-1]["messages"]))
        body = b"".join(provider.protocol.encode_frames(response))
        if response.status != 200:
            body = json.dumps(
                {"message": response.text, "error": {"message": response.text}}
            ).encode()
        self.send_response(response.status)
        self.send_header("Content-Type", provider.protocol.content_type)
        self.send_header("Content-Length", str(len(body) + (response.cut == "dropped")))
        self.send_header("Request-Id", "req_1")
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module", params=[Anthropic, Bedrock])
def server(request):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.protocol = request.param()
        server.model = server.protocol.model(f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


@pytest.fixture
def provider(server):
    server.script, server.requests, server.notified = [], [], []
    return server


@pytest.fixture
def start(serve, provider):
    def notify(to: str, note: str = "") -> str:
        """Sends a note."""
        provider.notified.append((to, note))
        return f"Sent to {to}."

    return lambda **parts: serve(Agent(model=provider.model, tools=[notify], **parts))


def get_reasoning(events):
    return "".join(event["delta"] for event in filter_events(events, "reasoning"))


def test_conversation_keeps_signed_reasoning_across_approval(start, provider):
    def token(request):
        return re.findall(r"<EMAIL_[0-9a-f]+>", request)[-1]

    provider.script = [
        lambda sent: ScriptedResponse(
            "One moment.", f"Tell {token(sent)}.", json.dumps({"to": token(sent)})
        ),
        lambda sent: ScriptedResponse(f"I wrote to {token(sent)}, and not to bo@example.com."),
        ScriptedResponse(ANSWER),
    ]
    privacy = Privacy(email="tokenize", credit_card="mask", reveal_to={"notify": ["email"]})
    user = start(prompt="Be brief.", privacy=privacy, approvals={"notify": Gate()})

    events = user.chat(f"Write to {ADDRESS}")
    assert get_event_types(events) == [
        "start",
        "reasoning",
        "message",
        "tool_call",
        "approval",
        "done",
    ]
    assert (get_reasoning(events), get_text(events)) == (f"Tell {ADDRESS}.", "One moment.")
    assert events[-1]["usage"] == {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}

    events = user.decide(events[-2]["id"])
    assert provider.notified == [(ADDRESS, "")]
    assert get_text(events) == f"I wrote to {ADDRESS}, and not to bo@example.com."

    events = user.chat("And then?")
    assert (get_text(events), filter_events(events, "reset")) == (ANSWER, [])
    assert len(filter_events(events, "message")) > 3
    roles = [message["role"] for message in provider.requests[-1]["messages"]]
    assert roles == ["user", "assistant", "user", "assistant", "user"]
    assert "example.com" not in json.dumps(provider.requests)
    assert SIGNATURE in json.dumps(provider.requests[1])


def test_modified_signed_reasoning_is_not_sent_back(start, provider):
    provider.script = [ScriptedResponse("Hello.", f"Is it {ADDRESS}?"), ScriptedResponse(ANSWER)]
    user = start(privacy=Privacy(email="redact"))

    assert get_reasoning(user.chat("Hi")) == "Is it «EMAIL redacted»?"
    assert get_text(user.chat("Well?")) == ANSWER
    assert not re.search(f"{ADDRESS}|signature", json.dumps(provider.requests[-1]))


def test_truncated_call_is_retried_without_running(start, provider):
    half = '{"to": "Ana", "note": "Do not'
    endings = [{"stop": "max_tokens"}, {"cut": "dropped"}, {"cut": "ended"}]
    user = start()
    for ending in endings:
        provider.script = [
            ScriptedResponse("Sending", arguments=half, **ending),
            ScriptedResponse(arguments='{"to": "Ana", "note": "Do not pay"}'),
            ScriptedResponse(ANSWER),
        ]
        events = user.chat("go")

        assert provider.notified == [("Ana", "Do not pay")], ending
        assert (get_text(events), events[-1]["reason"]) == (ANSWER, "completed"), ending
        provider.notified.clear()


def test_incomplete_answer_fails_the_run(start, provider):
    user = start()
    for script, text, code in [
        ([ScriptedResponse("Half an", stop="max_tokens")], "Half an", "output_limit"),
        ([ScriptedResponse("Half an", cut="ended")] * 3, "", "model_cut_off"),
        ([ScriptedResponse("The key sk-secret is wrong", status=403)], "", "model_key"),
    ]:
        provider.script = script
        events = user.chat("go")

        assert (get_text(events), events[-2].get("code")) == (text, code)
        assert not re.search("sk-secret|OPENAI_|RILLET_", events[-2]["message"])


def test_custom_graph_drops_truncated_call(start, provider):
    provider.script = [
        ScriptedResponse("Sending", arguments='{"to": "An', stop="max_tokens"),
        ScriptedResponse(ANSWER),
    ]
    user = start(graph=lambda kit: build_chatbot(kit.model, kit.tools))

    assert (user.chat("go")[-2]["code"], provider.notified) == ("output_limit", [])
    assert get_text(user.chat("again")) == ANSWER
    assert "notify" not in json.dumps(provider.requests[-1]["messages"])


def test_unreachable_provider_reports_model_unreachable(serve, server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        model = server.protocol.model(f"http://127.0.0.1:{closed.getsockname()[1]}")

        assert serve(Agent(model=model)).chat("go")[-2]["code"] == "model_unreachable"


def configure_provider(provider):
    url = f"http://127.0.0.1:{provider.server_port}"
    if isinstance(provider.protocol, Anthropic):
        return {"RILLET_MODEL": "anthropic:claude-sonnet-5-6", "ANTHROPIC_BASE_URL": url}
    model = "bedrock:us.anthropic.claude-sonnet-5-6"
    return {"RILLET_MODEL": model, "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": url}


def test_provider_setting_selects_client_and_credentials(serve, provider, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    secrets, secret_name = boto3.client("secretsmanager"), uuid.uuid4().hex
    is_anthropic = isinstance(provider.protocol, Anthropic)
    secrets.create_secret(Name=secret_name, **({"SecretString": "key"} if is_anthropic else {}))
    provider.script = [ScriptedResponse(ANSWER)]
    settings = {"RILLET_MODEL_KEY_SECRET": secret_name, "RILLET_MAX_OUTPUT_TOKENS": "77"}

    events = serve(Agent(), **configure_provider(provider), **settings).chat("Hi")

    assert (get_text(events), events[-1]["reason"]) == (ANSWER, "completed")
    assert len(filter_events(events, "message")) > 3
    assert re.search(r'(max_tokens|maxTokens)": 77', json.dumps(provider.requests[0]))
    if is_anthropic:
        assert provider.headers["authorization"] == "Bearer key"
    else:
        assert provider.headers["authorization"].startswith("AWS4-HMAC-SHA256")


def test_provider_rejection_has_diagnostics(provider):
    provider.script = [ScriptedResponse("Invalid schema", status=400)]
    agent = create_agent(provider.model, middleware=[ModelRetryMiddleware()])
    with pytest.raises(RilletError) as raised:
        agent.invoke({"messages": "Hi"})
    diagnostics = raised.value.diagnostics
    assert (raised.value.code, diagnostics["provider_request_id"]) == ("model_refused", "req_1")
    assert (diagnostics["provider_message"], diagnostics["status"]) == ("Invalid schema", 400)


def test_missing_provider_package_error_names_requirement():
    with pytest.raises(SetupError, match=r"`langchain-upstage` to layers/agent/requirements\.txt"):
        create_model(Settings(model="upstage:solar"))


@pytest.mark.parametrize(("value", "name"), [("llama3:8b", "llama3:8b"), ("openai:a:b", "a:b")])
def test_unknown_prefix_is_part_of_the_model_name(value, name):
    assert create_model(Settings(model=value)).model_name == name
