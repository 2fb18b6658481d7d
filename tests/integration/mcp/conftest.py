import asyncio
import time

import pytest

from rillet.mcp.catalog import Catalog
from rillet.settings import Settings
from rillet.tools.base import ToolContext
from tests.integration.mcp.servers import HttpTestServer, build_asgi_app, build_shop_server


class Environment:
    """A catalog whose event loop is frozen between calls, as in a Lambda execution environment."""

    def __init__(self, servers, settings):
        self.runner = asyncio.Runner()
        self.catalog = Catalog(servers, settings)

    def run(self, awaitable):
        return self.runner.run(awaitable)

    def get_listing(self):
        return self.run(self.catalog.list_tools())

    def get_tool_names(self):
        return [tool.name for tool in self.get_listing().tools]

    def refresh(self):
        self.run(self.catalog.refresh_tool_lists())

    async def call_tool_async(self, name, **args):
        (tool,) = [tool for tool in (await self.catalog.list_tools()).tools if tool.name == name]
        return await tool.call(args, ToolContext("user", "thread", "run", "key"))

    def call_tool(self, name, **args):
        return self.run(self.call_tool_async(name, **args))


@pytest.fixture
def create_environment(table):
    instances = []

    def create(*servers, **settings):
        instances.append(Environment(servers, Settings(**{"table": table, **settings})))
        return instances[-1]

    yield create
    for environment in instances:
        environment.run(environment.catalog.close())
        environment.runner.close()


@pytest.fixture
def start_server():
    instances = []

    def create(build_app, **options):
        instances.append(HttpTestServer(build_app, **options))
        return instances[-1]

    yield create
    for http_server in instances:
        http_server.stop(wait=False)


@pytest.fixture
def effects():
    return []


@pytest.fixture
def http_server(start_server, effects):
    return start_server(lambda: build_asgi_app(build_shop_server("sdk", effects)))


@pytest.fixture
def advance_clock(monkeypatch):
    """Return a function that advances the wall clock, as a freeze does."""

    def advance(seconds):
        get_time = time.time
        monkeypatch.setattr(time, "time", lambda: get_time() + seconds)

    return advance
