import os
import signal
import socket
from contextlib import ExitStack

import botocore.auth
import httpx2
import pytest
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from rillet.testing import Host
from tests.integration.local.processes import PROJECT, get_process_state
from tests.support.helpers import wait_until


def open_gated_stream(client, gate, **params):
    return client.stream("GET", "/gated", params={"gate": str(gate), **params})


def test_first_chunk_arrives_before_function_finishes(client, tmp_path):
    with open_gated_stream(client, tmp_path / "gate") as response:
        lines = response.iter_lines()
        assert next(lines).isdigit()
        (tmp_path / "gate").touch()
        assert list(lines) == ["more"] * 50


def test_function_finishes_after_client_disconnect(host, client, tmp_path):
    with open_gated_stream(client, tmp_path / "gate") as response:
        next(response.iter_lines())
    (tmp_path / "gate").touch()
    wait_until(lambda: "finished gate" in host.logs)


def test_each_stream_has_its_own_execution_environment(host, client, tmp_path):
    with ExitStack() as stack:
        streams = [
            stack.enter_context(open_gated_stream(client, tmp_path / "g")).iter_lines()
            for _ in "abc"
        ]
        pids = {int(next(stream)) for stream in streams}
        assert len(pids) == 3
        assert {env.pid for env in host.sandboxes("AgentFunction") if env.busy} == pids
        (tmp_path / "g").touch()


def test_idle_environment_is_frozen_and_reused(host, client):
    wait_until(lambda: not any(env.busy for env in host.sandboxes("AgentFunction")))
    pid = client.get("/info").json()["pid"]
    wait_until(lambda: get_process_state(pid) == "T")
    assert client.get("/info").json()["pid"] == pid


def test_killed_environment_aborts_stream(client, tmp_path):
    with open_gated_stream(client, tmp_path / "never") as response:
        lines = response.iter_lines()
        os.kill(int(next(lines)), signal.SIGKILL)
        with pytest.raises(httpx2.TransportError):
            list(lines)
    assert client.get("/info").status_code == 200


def test_busy_environment_can_be_stopped_and_continued(client, tmp_path):
    with open_gated_stream(client, tmp_path / "gate") as response:
        lines = response.iter_lines()
        pid = int(next(lines))
        os.kill(pid, signal.SIGSTOP)
        (tmp_path / "gate").touch()
        assert client.get("/info").json()["pid"] != pid
        assert get_process_state(pid) == "T"
        os.kill(pid, signal.SIGCONT)
        assert len(list(lines)) == 50


def test_function_error_aborts_stream(client, tmp_path):
    with pytest.raises(httpx2.TransportError):
        client.get("/gated", params={"gate": str(tmp_path), "raise": "1"})


def test_timeout_kills_environment_and_aborts_stream(tmp_path):
    with Host(PROJECT, timeout=1) as host, httpx2.Client(base_url=host.url, timeout=60) as client:
        assert client.get("/info").json()["remaining_seconds"] <= 1
        with open_gated_stream(client, tmp_path / "never") as response:
            lines = response.iter_lines()
            pid = int(next(lines))
            with pytest.raises(httpx2.TransportError):
                list(lines)
        assert not get_process_state(pid)
        assert "Sandbox.Timedout: Task timed out after 1.00 seconds" in host.logs


@pytest.mark.parametrize("content_type", ["application/json", "application/octet-stream"])
@pytest.mark.parametrize(
    "body", ["北京 \0".encode(), b"\xff" + bytes(9), b"a" * 3_000_000], ids=len
)
def test_body_reaches_the_app_unchanged(client, content_type, body):
    assert (
        client.post("/echo", content=body, headers={"content-type": content_type}).content == body
    )


@pytest.mark.parametrize("size", [5_000_000, 20_000_000], ids=["as base64", "raw"])
def test_request_over_six_megabytes_returns_413(client, size):
    response = client.post("/echo", content=bytes(size))
    assert (response.status_code, response.json()["code"]) == (413, "too_large")


def test_empty_responses_keep_connection_usable(client):
    assert client.get("/empty?status=204").content == b""
    assert client.head("/info").content == b""
    assert client.get("/info").json()["version"] == 1


def test_http_1_0_response_is_not_chunked(host):
    with socket.create_connection(("127.0.0.1", httpx2.URL(host.url).port)) as connection:
        connection.sendall(b"POST /echo HTTP/1.0\r\nHost: localhost\r\nContent-Length: 2\r\n\r\nhi")
        assert connection.makefile("rb").read().endswith(b"\r\n\r\nhi")


@pytest.mark.parametrize("name", ["evil.example", "localhost.evil.example", "127.0.0.1.example:80"])
def test_foreign_host_header_returns_403_on_every_port(host, client, name):
    for url in (host.url, host.aws_url, host.get_function_url("PrivateFunction")):
        response = client.get(url, headers={"host": name})
        assert (response.status_code, response.json()["code"]) == (403, "foreign_host")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://evil.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({}, 200),
        ({"origin": "http://localhost:9", "host": "localhost:9"}, 200),
        ({"origin": "http://localhost:5173", "sec-fetch-site": "same-origin"}, 200),
        ({"origin": "https://allowed.example", "sec-fetch-site": "cross-site"}, 200),
        ({"origin": "https://other.example"}, 200),
    ],
)
def test_post_requires_same_site_or_allowed_origin(client, headers, status):
    assert client.post("/echo", content=b"hi", headers=headers).status_code == status


def test_iam_url_needs_a_signature(client):
    url = client.get("/info").json()["env"]["PRIVATE_URL"] + "mcp"
    assert client.post(url, content=b"{}").status_code == 403

    request = AWSRequest("POST", url, data=b"{}")
    botocore.auth.SigV4Auth(Credentials("a", "b"), "lambda", "us-east-1").add_auth(request)
    response = client.post(url, content=b"{}", headers=dict(request.headers))
    assert (response.status_code, response.text) == (201, "/mcp")
    assert response.headers.get_list("set-cookie") == ["a=1", "b=2"]
