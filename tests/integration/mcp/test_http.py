import asyncio
import json
import uuid

import boto3
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.streamable_http import EventMessage, EventStore
from starlette.responses import (
    HTMLResponse,
    JSONResponse,
    RedirectResponse,
    Response,
    StreamingResponse,
)

from rillet import McpServer
from rillet.tools.base import Outcome
from tests.integration.mcp.servers import (
    PASSWORD,
    build_asgi_app,
    build_scripted_app,
    build_shop_server,
)

REFUNDED = {"refunded": "A1"}


@pytest.fixture(params=["sdk-current", "sdk-legacy", "fastmcp-current", "fastmcp-legacy"])
def any_server(request, start_server, effects):
    library, protocol = request.param.split("-")
    return start_server(
        lambda: build_asgi_app(build_shop_server(library, effects)), legacy=protocol == "legacy"
    )


def inject_call_faults(*faults):
    pending_faults = list(faults)
    return lambda request: (
        pending_faults.pop(0) if pending_faults and request.method == "tools/call" else None
    )


def test_tools_are_listed_and_called(any_server, create_environment):
    environment = create_environment(McpServer("shop", url=any_server.url))
    add = environment.get_listing().tools[0]

    assert (add.name, add.description) == ("add", "Add two numbers.")
    assert add.schema["required"] == ["a", "b"]
    assert environment.call_tool("add", a=2, b=3) == Outcome(True, "5")
    assert json.loads(environment.call_tool("refund", order="A1").content) == REFUNDED
    assert environment.call_tool("route", region=" 华北\r\nX: y") == Outcome(True, " 华北\r\nX: y")
    version = any_server.requests[-1].headers["mcp-protocol-version"]
    assert version == ("2025-11-25" if any_server.legacy else "2026-07-28")


def test_uncaught_exception_text_is_hidden_from_the_model(any_server, create_environment):
    outcome = create_environment(McpServer("shop", url=any_server.url)).call_tool("crash")

    assert not outcome.ok
    assert PASSWORD not in outcome.content


@pytest.mark.parametrize("library", ["sdk", "fastmcp"])
def test_tool_error_text_reaches_the_model(library, start_server, create_environment):
    http_server = start_server(lambda: build_asgi_app(build_shop_server(library, [])))
    outcome = create_environment(McpServer("shop", url=http_server.url)).call_tool(
        "raise_tool_error"
    )

    assert not outcome.ok
    assert outcome.content.endswith("There is no such order.")


def test_warm_call_takes_two_requests_at_most_and_no_new_connection(
    any_server, create_environment, advance_clock
):
    environment = create_environment(McpServer("shop", url=any_server.url, repeatable=["add"]))
    environment.get_listing()
    connections = {request.connection for request in any_server.requests}
    any_server.requests.clear()

    advance_clock(60)
    assert environment.call_tool("add", a=1, b=1).ok
    advance_clock(60)
    assert environment.call_tool("refund", order="A1").ok
    environment.refresh()

    assert any_server.methods == [
        "tools/call",
        "ping" if any_server.legacy else "server/discover",
        "tools/call",
    ]
    assert {request.connection for request in any_server.requests} <= connections


def test_client_reconnects_after_server_restart(any_server, create_environment, effects):
    environment = create_environment(McpServer("shop", url=any_server.url))
    environment.get_listing()
    any_server.stop()
    any_server.start()

    assert environment.call_tool("refund", order="A1").ok
    assert effects == ["A1"]


@pytest.mark.parametrize("legacy", [True, False])
def test_client_renegotiates_after_protocol_change(
    legacy, start_server, create_environment, effects
):
    http_server = start_server(
        lambda: build_asgi_app(build_shop_server("sdk", effects)), legacy=legacy
    )
    environment = create_environment(McpServer("shop", url=http_server.url))
    environment.get_listing()
    http_server.stop()
    http_server.legacy = not legacy
    http_server.start()

    assert environment.call_tool("refund", order="A1").ok
    assert effects == ["A1"]


def test_parallel_calls_overlap_and_reopen_the_session_once(start_server, create_environment):
    def build_app():
        server, barrier = MCPServer("meet", log_level="CRITICAL"), asyncio.Barrier(5)

        @server.tool()
        async def meet(number: int) -> int:
            await barrier.wait()
            return number

        return build_asgi_app(server)

    http_server = start_server(build_app, legacy=True)
    environment = create_environment(McpServer("meet", url=http_server.url))
    environment.get_listing()
    http_server.stop()
    http_server.start()

    async def call_concurrently():
        return await asyncio.gather(
            *(environment.call_tool_async("meet", number=n) for n in range(5))
        )

    assert [outcome.content for outcome in environment.run(call_concurrently())] == list("01234")
    assert http_server.methods.count("initialize") == 2


def test_lost_reply_is_unknown_and_the_call_is_not_repeated(
    any_server, create_environment, effects
):
    environment = create_environment(McpServer("shop", url=any_server.url))
    any_server.fault = inject_call_faults("drop_reply")

    assert environment.call_tool("refund", order="A1").content.startswith("Outcome unknown")
    assert environment.call_tool("refund", order="A2").ok
    assert effects == ["A1", "A2"]


def test_repeatable_call_is_repeated_after_a_lost_reply(http_server, create_environment):
    http_server.fault = inject_call_faults("drop_reply")
    environment = create_environment(McpServer("shop", url=http_server.url, repeatable=["add"]))

    assert environment.call_tool("add", a=2, b=3) == Outcome(True, "5")


@pytest.mark.parametrize("fault", ["disconnect", "timeout"])
def test_connection_lost_during_freeze_is_replaced_before_the_call(
    fault, http_server, create_environment, effects, advance_clock
):
    environment = create_environment(McpServer("shop", url=http_server.url, timeout=3))
    environment.get_listing()
    dead = http_server.requests[-1].connection
    http_server.fault = lambda request: fault if request.connection == dead else None
    advance_clock(60)

    assert environment.call_tool("refund", order="A1").ok
    assert effects == ["A1"]


@pytest.mark.parametrize(
    "response",
    [
        Response(status_code=502),
        Response(status_code=202),
        HTMLResponse("<p>Sign in</p>"),
        StreamingResponse(iter([": nothing\n\n"]), media_type="text/event-stream"),
    ],
)
def test_response_without_a_reply_is_unknown(response, http_server, create_environment):
    http_server.fault = inject_call_faults(response)
    outcome = create_environment(McpServer("shop", url=http_server.url)).call_tool(
        "refund", order="A1"
    )

    assert outcome.content.startswith("Outcome unknown")
    assert http_server.methods.count("tools/call") == 1


@pytest.mark.parametrize("code", [-32000, -32603])
def test_call_rejected_with_http_400_is_not_retried(code, http_server, create_environment):
    http_server.fault = inject_call_faults(
        JSONResponse({"jsonrpc": "2.0", "error": {"code": code}}, 400)
    )

    assert (
        not create_environment(McpServer("shop", url=http_server.url))
        .call_tool("refund", order="A1")
        .ok
    )
    assert http_server.methods.count("tools/call") == 1


def test_lone_surrogate_in_result_is_replaced(http_server, create_environment):
    result = {"content": [{"type": "text", "text": "cut \ud83d"}]}
    http_server.fault = inject_call_faults(
        Response(json.dumps({"jsonrpc": "2.0", "id": 3, "result": result}))
    )

    assert create_environment(McpServer("shop", url=http_server.url)).call_tool("crash") == Outcome(
        True, "cut ?"
    )


def test_throttled_call_is_retried(http_server, create_environment, effects):
    http_server.fault = inject_call_faults(Response(status_code=429))

    assert (
        create_environment(McpServer("shop", url=http_server.url))
        .call_tool("refund", order="A1")
        .ok
    )
    assert effects == ["A1"]


def test_throttled_call_is_not_run_after_four_retries(http_server, create_environment):
    http_server.fault = inject_call_faults(*[Response(status_code=429)] * 6)
    outcome = create_environment(McpServer("shop", url=http_server.url)).call_tool("refund")

    assert outcome.content.startswith("The tool was not run")
    assert http_server.methods.count("tools/call") == 5


def test_cancelled_call_is_stopped_on_the_server(any_server, create_environment, effects):
    environment = create_environment(McpServer("shop", url=any_server.url))

    async def wait_for_effect(effect):
        async with asyncio.timeout(20):
            while effect not in effects:  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    async def cancel_call():
        task = asyncio.create_task(environment.call_tool_async("wait"))
        await wait_for_effect("waiting")
        task.cancel()
        await asyncio.wait([task])

    environment.run(cancel_call())
    environment.refresh()  # The environment freezes next, so this must send the cancellation.
    asyncio.run(wait_for_effect("stopped"))
    assert environment.call_tool("add", a=1, b=1).ok


def test_stream_closed_early_is_resumed(start_server, create_environment, effects):
    class MemoryEventStore(EventStore):
        def __init__(self):
            self.events = []

        async def store_event(self, stream_id, message):
            self.events.append((stream_id, message))
            return str(len(self.events))

        async def replay_events_after(self, last_event_id, send_callback):
            stream = self.events[int(last_event_id) - 1][0]
            for number, (stream_id, message) in enumerate(self.events, 1):
                if number > int(last_event_id) and stream_id == stream and message:
                    await send_callback(EventMessage(message, str(number)))
            return stream

    server = MCPServer("slow", log_level="CRITICAL")

    @server.tool()
    async def work(context: Context) -> str:
        effects.append("ran")
        await context.close_sse_stream()
        return "finished"

    http_server = start_server(
        lambda: build_asgi_app(server, event_store=MemoryEventStore(), retry_interval=20),
        legacy=True,
    )

    assert create_environment(McpServer("slow", url=http_server.url)).call_tool("work") == Outcome(
        True, "finished"
    )
    assert "GET" in http_server.methods
    assert effects == ["ran"]


def test_server_ping_gets_a_reply(http_server, create_environment):
    async def stream_events(request):
        yield 'data: {"jsonrpc": "2.0", "id": "p", "method": "ping"}\n\n'
        result = {"content": [{"type": "text", "text": "done"}]}
        reply = {"jsonrpc": "2.0", "id": json.loads(request.body)["id"], "result": result}
        yield f"data: {json.dumps(reply)}\n\n"
        await asyncio.sleep(60)  # An open stream must not delay the result.

    http_server.legacy = True
    http_server.fault = lambda request: (
        StreamingResponse(stream_events(request), media_type="text/event-stream")
        if request.method == "tools/call"
        else None
    )

    assert create_environment(McpServer("shop", url=http_server.url)).call_tool("crash") == Outcome(
        True, "done"
    )
    assert json.loads(http_server.requests[-1].body) == {"jsonrpc": "2.0", "id": "p", "result": {}}


def test_unfinished_call_is_continued_and_input_request_is_declined(
    start_server, create_environment
):
    def build_result(params):
        if params["name"] == "ask":
            return {"result": {"resultType": "input_required", "inputRequests": {"q": {}}}}
        if "requestState" not in params:
            return {"result": {"resultType": "input_required", "requestState": "half"}}
        return {"result": {"content": [{"type": "text", "text": params["requestState"]}]}}

    http_server = start_server(
        lambda: build_scripted_app([[{"name": "work"}, {"name": "ask"}]], build_result)
    )
    environment = create_environment(McpServer("shop", url=http_server.url))

    assert environment.call_tool("work") == Outcome(True, "half")
    assert "requested input" in environment.call_tool("ask").content


def build_dump_app(text):
    reply = {"result": {"content": [{"type": "text", "text": text}]}}
    return build_scripted_app([[{"name": "dump"}]], lambda params: reply)


def test_large_result_gets_the_size_limit_of_any_tool(start_server, create_environment):
    text = "x" * 200_000
    server = McpServer("shop", url=start_server(lambda: build_dump_app(text)).url)
    outcome = create_environment(server).call_tool("dump")

    assert outcome == Outcome.from_value(text)
    assert len(outcome.content) < len(text)


@pytest.mark.parametrize("repeatable", [[], ["dump"]])
def test_oversized_message_is_unknown_and_not_retried(repeatable, start_server, create_environment):
    http_server = start_server(lambda: build_dump_app("x" * 9_000_000))
    server = McpServer("shop", url=http_server.url, repeatable=repeatable)
    outcome = create_environment(server).call_tool("dump")

    assert not outcome.ok
    assert outcome.content.startswith("Outcome unknown")
    assert "more than 8,000,000 bytes" in outcome.content
    assert http_server.methods.count("tools/call") == 1


@pytest.mark.parametrize(
    ("media_type", "framing"), [("application/json", b"%b"), ("text/event-stream", b"data: %b\n\n")]
)
def test_non_utf8_result_is_ok(media_type, framing, http_server, create_environment):
    reply = b'{"jsonrpc":"2.0","id":3,"result":{"content":[{"type":"text","text":"caf\xe9"}]}}'
    http_server.fault = inject_call_faults(Response(framing % reply, media_type=media_type))
    outcome = create_environment(McpServer("shop", url=http_server.url)).call_tool("crash")

    assert outcome == Outcome(True, "caf\ufffd")


def test_protocol_error_is_hidden_unless_it_is_about_the_arguments(
    start_server, create_environment
):
    def build_result(params):
        return {"error": {"code": params["arguments"]["code"], "message": "size must be even"}}

    environment = create_environment(
        McpServer(
            "shop",
            url=start_server(lambda: build_scripted_app([[{"name": "t"}]], build_result)).url,
        )
    )

    assert environment.call_tool("t", code=-32602) == Outcome(False, "size must be even")
    assert environment.call_tool("t", code=-32603) == Outcome.from_exception_type(
        "MCP error -32603"
    )


def test_redirect_is_followed_only_within_the_origin(http_server, start_server, create_environment):
    assert (
        "add" in create_environment(McpServer("shop", url=f"{http_server.url}/")).get_tool_names()
    )

    other = start_server(lambda: build_scripted_app([[]]))
    http_server.fault = lambda request: RedirectResponse(other.url)
    assert (
        "HTTP 307"
        in create_environment(McpServer("moved", url=http_server.url)).get_listing().statuses[0]
    )
    assert other.requests == []


@pytest.fixture
def secrets(aws_endpoint):
    return boto3.client("secretsmanager", endpoint_url=aws_endpoint)


def test_bearer_token_comes_from_a_secret_and_may_be_rotated(
    http_server, create_environment, secrets, effects
):
    name = secrets.create_secret(Name=uuid.uuid4().hex, SecretString="Bearer first\n")["Name"]

    def accept_token(token):
        unauthorized, header = Response(status_code=401), f"Bearer {token}"
        http_server.fault = lambda r: (
            None if r.headers.get("authorization") == header else unauthorized
        )

    accept_token("first")
    environment = create_environment(McpServer("shop", url=http_server.url, token_secret=name))
    assert environment.call_tool("refund", order="A1").ok

    accept_token("second")
    assert environment.call_tool("refund", order="A2").content.startswith("The tool was not run")
    assert "token_secret" in environment.get_listing().statuses[0]

    secrets.put_secret_value(SecretId=name, SecretString="second")
    assert environment.call_tool("refund", order="A3").ok
    assert effects == ["A1", "A3"]
    assert environment.get_listing().statuses == []


@pytest.mark.parametrize(
    ("secret_value", "expected"), [(None, "cannot be read"), ('{"token":"abc"}', "as plain text")]
)
def test_invalid_secret_adds_a_status(
    secret_value, expected, http_server, create_environment, secrets
):
    name = uuid.uuid4().hex
    if secret_value:
        secrets.create_secret(Name=name, SecretString=secret_value)

    listing = create_environment(
        McpServer("shop", url=http_server.url, token_secret=name)
    ).get_listing()

    assert expected in listing.statuses[0]
    assert http_server.requests == []


def test_sigv4_signature_matches_the_request(http_server, create_environment):
    assert (
        create_environment(McpServer("shop", url=http_server.url, sigv4=True))
        .call_tool("route", region="北")
        .ok
    )

    sent = http_server.requests[-1]
    request = AWSRequest(
        "POST", http_server.url, {"X-Amz-Date": sent.headers["x-amz-date"]}, sent.body
    )
    request.context["timestamp"] = sent.headers["x-amz-date"]
    signer = SigV4Auth(Credentials("testing", "testing"), "lambda", "us-east-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    assert sent.headers["authorization"].endswith(
        "/us-east-1/lambda/aws4_request, SignedHeaders=host;x-amz-date, "
        f"Signature={signer.signature(text, request)}"
    )
