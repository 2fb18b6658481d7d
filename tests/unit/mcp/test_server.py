import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rillet import McpServer
from rillet.errors import SetupError
from rillet.mcp.http import HttpTransport
from rillet.mcp.protocol import NotExecutedError

URL = "https://shop.example/mcp"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "either url or command"),
        ({"url": URL, "command": "shop"}, "either url or command"),
        ({"url": "shop.example/mcp"}, "must start with https://"),
        ({"url": URL, "sigv4": True, "token_secret": "shop"}, "either token_secret or sigv4"),
        ({"url": URL, "env": {"A": "b"}}, "env requires command"),
        ({"url": URL, "repeatable": "find"}, "lists of names"),
        ({"url": URL, "prefix": "a b"}, "prefix must be"),
        ({"url": URL, "timeout": 0}, "timeout must be positive, got 0"),
        ({"command": "shop", "sigv4": True}, "require url"),
    ],
)
def test_invalid_option_raises_setup_error(options, expected):
    with pytest.raises(SetupError, match=expected):
        McpServer("shop", **options)


def test_token_requires_https():
    with pytest.raises(NotExecutedError, match="needs an https"):
        HttpTransport(McpServer("shop", url="http://shop.example/mcp", token_secret="shop"))


@given(st.text(min_size=1, max_size=200))
def test_any_tool_name_is_converted_to_a_valid_one(name):
    assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", McpServer("shop", url=URL).build_tool_name(name))


def test_long_and_chinese_names_do_not_collide():
    get_tool_names = ["查询", "退款", "a" * 70 + "1", "a" * 70 + "2"]

    assert len(set(map(McpServer("shop", url=URL).build_tool_name, get_tool_names))) == 4
