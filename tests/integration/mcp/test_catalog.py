import os
import random
import subprocess
import sys

import pytest

from rillet import McpServer
from rillet.dynamodb.items import FORMAT_VERSION
from rillet.errors import SetupError
from rillet.mcp import connection
from tests.integration.mcp.servers import build_scripted_app


def build_tools(*get_tool_names):
    return [{"name": name} for name in get_tool_names]


def echo_tool_name(params):
    return {"result": {"content": [{"type": "text", "text": params["name"]}]}}


@pytest.fixture
def serve_tools(start_server):
    return lambda *pages: start_server(lambda: build_scripted_app(pages, echo_tool_name))


def test_tool_list_pages_are_concatenated(serve_tools, create_environment):
    http_server = serve_tools(build_tools("a", "b"), [], build_tools("c"))

    assert create_environment(McpServer("one", url=http_server.url)).get_tool_names() == [
        "a",
        "b",
        "c",
    ]


def test_cold_start_uses_stale_cached_list(serve_tools, create_environment, advance_clock):
    server = McpServer("one", url=(http_server := serve_tools(build_tools("a"))).url)
    create_environment(server).refresh()
    http_server.requests.clear()
    advance_clock(3600)

    assert create_environment(server).get_tool_names() == ["a"]
    assert http_server.requests == []


def test_cold_start_imports_no_mcp_library_or_transport(http_server, table):
    script = f"""
import asyncio, sys
from rillet import McpServer
from rillet.mcp.catalog import Catalog
from rillet.settings import Settings

async def turn():
    catalog = Catalog([McpServer("shop", url="{http_server.url}")], Settings(table="{table}"))
    assert (await catalog.list_tools()).tools
    await catalog.refresh_tool_lists()

asyncio.run(turn())
heavy_modules = "mcp", "mcp_types", "fastmcp", "langchain", "httpx2", "jsonschema"
print(*(name for name in heavy_modules if name in sys.modules))
"""
    first, cold = (subprocess.check_output([sys.executable, "-c", script]) for _ in range(2))

    assert (first.split(), cold.split()) == ([b"httpx2", b"jsonschema"], [])


def test_refresh_is_shared_between_environments(serve_tools, create_environment, advance_clock):
    server = McpServer("one", url=(http_server := serve_tools(tools := build_tools("a"))).url)
    first, second = create_environment(server), create_environment(server)
    before = first.get_listing()
    assert second.get_tool_names() == ["a"]
    tools += build_tools("b")

    first.refresh()
    assert first.get_listing() is before
    advance_clock(301)
    first.refresh()
    second.refresh()

    assert first.get_tool_names() == second.get_tool_names() == ["a", "b"]
    assert http_server.methods.count("tools/list") == 2


def test_local_reload_refreshes_after_its_first_turn(serve_tools, create_environment):
    server = McpServer("one", url=serve_tools(tools := build_tools("a")).url)
    create_environment(server, local=True).refresh()
    tools += build_tools("b")

    reloaded = create_environment(server, local=True)
    reloaded.get_listing()
    reloaded.refresh()

    assert reloaded.get_tool_names() == ["a", "b"]


def test_changed_url_misses_the_cache(serve_tools, create_environment):
    create_environment(McpServer("one", url=serve_tools(build_tools("old")).url)).refresh()

    assert create_environment(
        McpServer("one", url=serve_tools(build_tools("new")).url)
    ).get_tool_names() == ["new"]


def test_large_list_is_cached_in_parts_and_refetched_if_incomplete(
    serve_tools, create_environment, dynamodb, table
):
    generator = random.Random(1)
    tools = [{"name": f"t{n}", "description": generator.randbytes(40_000).hex()} for n in range(30)]
    server = McpServer("one", url=(http_server := serve_tools(tools)).url)
    create_environment(server).refresh()

    stored = create_environment(server).get_listing().tools
    assert [tool.description for tool in stored] == [tool["description"] for tool in tools]
    assert http_server.methods.count("tools/list") == 1

    item = dynamodb.scan(TableName=table, Limit=1)["Items"][0]
    assert (item["PK"]["S"][:8], item["v"]) == ("MCP#one#", {"N": str(FORMAT_VERSION)})
    dynamodb.delete_item(TableName=table, Key={"PK": item["PK"], "SK": {"S": "1"}})
    assert (
        len(create_environment(server).get_tool_names())
        == len(create_environment(server).get_tool_names())
        == 30
    )
    assert http_server.methods.count("tools/list") == 2


def test_missing_table_is_a_cache_miss(serve_tools, create_environment):
    assert create_environment(
        McpServer("one", url=serve_tools(build_tools("a")).url), table="absent"
    ).get_tool_names() == ["a"]


@pytest.mark.parametrize(
    ("version", "fetch_count"), [(1, 1), (FORMAT_VERSION, 1), (FORMAT_VERSION + 1, 2)]
)
def test_only_a_newer_format_version_is_a_cache_miss(
    version, fetch_count, serve_tools, create_environment, dynamodb, table
):
    server = McpServer("one", url=(http_server := serve_tools(build_tools("a"))).url)
    create_environment(server).refresh()
    for item in dynamodb.scan(TableName=table)["Items"]:
        dynamodb.put_item(TableName=table, Item=item | {"v": {"N": str(version)}})

    assert create_environment(server).get_tool_names() == ["a"]
    assert http_server.methods.count("tools/list") == fetch_count


def test_unreachable_server_affects_only_its_tools_until_it_recovers(
    serve_tools, create_environment, advance_clock
):
    up, down = serve_tools(build_tools("a")), serve_tools(build_tools("b"))
    down.stop()
    environment = create_environment(McpServer("up", url=up.url), McpServer("down", url=down.url))

    assert environment.get_tool_names() == ["a"]
    assert environment.get_listing().statuses == [
        "The MCP server down is unavailable: it cannot be reached."
    ]

    down.start()
    advance_clock(60)
    environment.refresh()
    assert environment.get_tool_names() == ["a", "b"]
    assert environment.get_listing().statuses == []


def test_outage_keeps_listed_tools_and_reports_calls_as_not_run(
    serve_tools, create_environment, advance_clock
):
    environment = create_environment(
        McpServer("one", url=(http_server := serve_tools(build_tools("a"))).url)
    )
    environment.get_listing()
    http_server.stop()

    assert (
        environment.call_tool("a").content
        == "The tool was not run: the MCP server one cannot be reached."
    )
    advance_clock(60)
    environment.refresh()
    assert environment.get_listing().statuses

    http_server.start()
    assert environment.call_tool("a").ok
    assert not environment.get_listing().statuses


def test_listing_timeout_is_cached(serve_tools, create_environment):
    server = McpServer("quiet", url=(http_server := serve_tools(build_tools("a"))).url, timeout=1)
    http_server.fault = lambda request: "timeout"
    environment = create_environment(server)
    assert "did not respond within 1 s" in environment.get_listing().statuses[0]
    http_server.requests.clear()

    for next_environment in (environment, create_environment(server)):
        assert next_environment.get_listing().statuses
        next_environment.refresh()
    assert http_server.requests == []


def test_first_listing_wait_times_out(serve_tools, create_environment, monkeypatch):
    monkeypatch.setattr(connection, "FIRST_WAIT_SECONDS", 0.1)
    http_server = serve_tools(build_tools("a"))
    http_server.fault = lambda request: "timeout"

    assert (
        "has not responded yet"
        in create_environment(McpServer("slow", url=http_server.url)).get_listing().statuses[0]
    )


def test_calls_fail_fast_after_a_connection_timeout(serve_tools, create_environment, advance_clock):
    http_server = serve_tools(build_tools("a"))
    create_environment(McpServer("one", url=http_server.url)).refresh()
    environment = create_environment(McpServer("one", url=http_server.url, timeout=2.5))
    http_server.fault = lambda request: "timeout"

    assert (
        environment.call_tool("a").content
        == "The tool was not run: the MCP server one is not responding."
    )
    http_server.requests.clear()
    assert not environment.call_tool("a").ok
    assert http_server.requests == []

    http_server.fault = lambda request: None
    advance_clock(31)
    assert environment.call_tool("a").ok


def test_url_is_read_from_the_environment(serve_tools, create_environment, monkeypatch):
    server = McpServer("one", url="${SHOP_URL}/mcp")
    assert "SHOP_URL" not in os.environ
    unset = create_environment(server)
    unset.refresh()
    assert unset.get_listing().statuses == [
        "The MCP server one is unavailable: it needs the variable SHOP_URL, which is not set."
    ]

    monkeypatch.setenv("SHOP_URL", "not a url")
    assert "not an https://" in create_environment(server).get_listing().statuses[0]

    monkeypatch.setenv("SHOP_URL", serve_tools(build_tools("a")).url.removesuffix("mcp"))
    assert create_environment(server).get_tool_names() == ["a"]


def test_name_collision_keeps_the_first_tool_and_adds_a_status(serve_tools, create_environment):
    one, two = serve_tools(build_tools("find")), serve_tools(build_tools("find", "other"))
    environment = create_environment(McpServer("one", url=one.url), McpServer("two", url=two.url))

    assert environment.get_tool_names() == ["find", "other"]
    assert (
        "find of the MCP server two is excluded: one has" in environment.get_listing().statuses[0]
    )
    assert environment.call_tool("find").ok
    assert "tools/call" not in two.methods


def test_prefixed_tool_is_called_by_its_remote_name(serve_tools, create_environment):
    http_server = serve_tools(build_tools("files.read", "write", "unlisted"))
    options = {"prefix": "fs_", "tools": ["files.read", "fs_write"], "repeatable": ["files.read"]}
    environment = create_environment(McpServer("one", url=http_server.url, **options))

    tools = environment.get_listing().tools
    assert [(t.name, t.repeatable) for t in tools] == [("fs_files_read", True), ("fs_write", False)]
    assert environment.call_tool("fs_files_read").content == "files.read"


def test_unknown_declared_tool_adds_a_status(serve_tools, create_environment):
    environment = create_environment(
        McpServer("one", url=serve_tools(build_tools("find")).url, repeatable=["fnid"])
    )

    assert "has no tool fnid" in environment.get_listing().statuses[0]


def test_invalid_definition_excludes_only_that_tool(serve_tools, create_environment):
    bad = {"name": "bad", "inputSchema": {"properties": {"a": {"type": "text"}}}}
    environment = create_environment(
        McpServer("one", url=serve_tools([None, {"name": 1}, bad, *build_tools("good")]).url)
    )

    assert environment.get_tool_names() == ["good"]
    assert "bad of the MCP server one is excluded" in environment.get_listing().statuses[0]


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ({"inputSchema": {"properties": {"a": {"$ref": "#/$defs/Gone"}}}}, "dangling $ref"),
        ({"inputSchema": {"$schema": "http://["}}, "is not valid"),
        ({"inputSchema": {"$schema": []}}, "is not valid"),
        ({"description": "x" * 250_001}, "description has more than 250,000"),
    ],
)
def test_unconvertible_tool_is_excluded_from_fetched_and_cached_lists(
    definition, expected, serve_tools, create_environment
):
    http_server = serve_tools([{"name": "bad", **definition}, *build_tools("good")])
    server = McpServer("one", url=http_server.url, prefix="x_")

    for environment in (create_environment(server), create_environment(server)):
        assert environment.get_tool_names() == ["x_good"]
        (status,) = environment.get_listing().statuses
        assert status.startswith("The tool x_bad of the MCP server one is excluded")
        assert expected in status
        assert environment.get_listing().excluded == {"one.bad", "one.x_bad"}
    assert http_server.methods.count("tools/list") == 1


def test_model_schema_is_flattened_and_validation_uses_the_original(
    serve_tools, create_environment
):
    alternatives = [
        {"properties": {"ids": {"type": "array"}}, "required": ["ids"]},
        {"properties": {"word": {"pattern": r"^\p{L}+$"}}, "required": ["word"]},
    ]
    http_server = serve_tools([{"name": "find", "inputSchema": {"anyOf": alternatives}}])
    (tool,) = create_environment(McpServer("one", url=http_server.url)).get_listing().tools

    assert tool.schema == {
        "type": "object",
        "properties": {"ids": {"type": "array", "items": {}}, "word": {"pattern": r"^\p{L}+$"}},
    }
    assert tool.validate_arguments({})
    assert tool.validate_arguments({"ids": [1]}) == tool.validate_arguments({"word": "é"}) == []


def test_duplicate_server_name_raises_setup_error(create_environment):
    with pytest.raises(SetupError, match="Two MCP servers are named one"):
        create_environment(McpServer("one", command="a"), McpServer("one", command="b"))
