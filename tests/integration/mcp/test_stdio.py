import json
import os
import shlex
import signal
import sys
from pathlib import Path

import pytest

from rillet import McpServer

SCRIPT = str(Path(__file__).with_name("stdio_server.py"))


def declare_server(variant, env=None, **options):
    env = {"FASTMCP_CHECK_FOR_UPDATES": "off", **(env or {})}
    return McpServer("local", command=[sys.executable, SCRIPT, variant], env=env, **options)


def describe_process(environment):
    return json.loads(environment.call_tool("describe").content)


@pytest.mark.parametrize("variant", ["sdk", "fastmcp", "legacy", "crashes", "ignores"])
def test_command_is_started_once(variant, create_environment, advance_clock):
    environment = create_environment(
        declare_server(variant, timeout=3 if variant == "ignores" else 60)
    )
    environment.refresh()
    pid = describe_process(environment)["pid"]
    advance_clock(3600)
    environment.refresh()

    assert describe_process(environment)["pid"] == pid


def test_command_inherits_only_declared_secrets(create_environment, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "model key")
    monkeypatch.setenv("SHOP_KEY", "shop key")

    env = describe_process(
        create_environment(declare_server("legacy", env={"KEY": "${SHOP_KEY}"}))
    )["env"]

    assert env["KEY"] == "shop key"
    assert not [name for name in env if name.startswith(("AWS_", "OPENAI_", "SHOP_"))]


def test_command_may_be_one_string(create_environment):
    command = shlex.join([sys.executable, SCRIPT, "legacy"])

    assert create_environment(McpServer("local", command=command)).get_tool_names() == [
        "describe",
        "exit_process",
    ]


def test_exit_during_a_call_is_unknown_and_the_next_call_restarts_it(create_environment):
    environment = create_environment(declare_server("legacy"))
    pid = describe_process(environment)["pid"]

    assert environment.call_tool("exit_process").content.startswith("Outcome unknown")
    assert describe_process(environment)["pid"] != pid


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP])
def test_process_killed_or_stopped_while_idle_is_replaced(
    signal_number, create_environment, advance_clock
):
    environment = create_environment(declare_server("legacy", timeout=4.5))
    pid = describe_process(environment)["pid"]
    os.kill(pid, signal_number)
    advance_clock(60)

    assert describe_process(environment)["pid"] != pid
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@pytest.mark.parametrize(
    ("command", "expected"),
    [("/no/such/program", "cannot be started"), ([sys.executable, "-c", "1/0"], "exited")],
)
def test_command_start_failure_adds_a_status(command, expected, create_environment):
    listing = create_environment(McpServer("local", command=command)).get_listing()

    assert listing.tools == []
    assert expected in listing.statuses[0]
