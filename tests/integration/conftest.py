"""The agent on the local host (`stack`) or under uvicorn (`serve`)."""

import socket
import threading

import pytest
import uvicorn

from rillet import create_app
from tests.support.api_client import Client
from tests.support.helpers import wait_until
from tests.support.stack import LONG_LEASE_SECONDS, start_stack


@pytest.fixture(scope="session")
def shared_stack():
    with start_stack() as stack:
        yield stack


@pytest.fixture
def stack(shared_stack):
    shared_stack.reset()
    yield shared_stack
    print(*shared_stack.host.logs, sep="\n")


@pytest.fixture
def user(stack):
    return stack.create_user()


@pytest.fixture
def serve(table, scripted_model, monkeypatch):
    """Serve an agent under uvicorn, for tests that need no execution environment."""
    servers = []

    def serve_agent(agent, **settings):
        defaults = {
            "RILLET_TABLE": table,
            "RILLET_LOCAL": "1",
            "RILLET_LEASE_SECONDS": LONG_LEASE_SECONDS,
            "OPENAI_BASE_URL": scripted_model.url,
        }
        for name, value in (defaults | settings).items():
            monkeypatch.setenv(name, value)
        server = uvicorn.Server(uvicorn.Config(create_app(agent), log_config=None, ws="none"))
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        servers.append((server, thread))
        wait_until(lambda: server.started)
        return Client(f"http://127.0.0.1:{listener.getsockname()[1]}")

    yield serve_agent
    for server, thread in servers:
        server.should_exit = server.force_exit = True
        thread.join()
