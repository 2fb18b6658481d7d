import os
import signal

import pytest

from rillet.testing import Fault, Reply
from rillet.tools.base import MAX_RESULT_BYTES
from tests.support.api_client import get_event_types, get_text
from tests.support.helpers import filter_events, wait_until


def call_tool(stack, user, tool, **args):
    stack.model.script(Reply(calls=[(tool, args)]), "Noted.")
    return get_tool_result(stack, user.chat("go"))


def get_tool_result(stack, events):
    assert events[-1]["reason"] == "completed"
    (result,) = filter_events(events, "tool_result")
    assert stack.get_last_prompt()[-1] == ("tool", result["content"])
    return result


def start_blocked_tool(stack, user, tool):
    stack.model.script(Reply(calls=[(tool, {"label": "a", "hold": True})]), "Noted.")
    stream = user.start_chat("go")
    wait_until(stack.get_effects)
    return stream


def test_tool_schema_is_derived_from_function_without_context(stack, user):
    user.chat("hi")
    tools = [tool.get("function", tool) for tool in stack.model.requests[0]["tools"]]
    schemas = {tool["name"]: tool for tool in tools}
    assert schemas["record"]["description"] == "Has an effect that must not happen twice."
    assert list(schemas["record"]["parameters"]["properties"]) == ["label", "hold", "seconds"]
    assert [name for name, _ in stack.host.invocations if "Agent" not in name] == []


def test_parallel_calls_run_concurrently(stack, user):
    calls = [("record", {"label": label, "hold": True}) for label in "abc"]
    stack.model.script(Reply(calls=calls), "Noted.")
    stream = user.start_chat("go")
    wait_until(lambda: len(stack.get_effects()) == 3)
    for label in "abc":
        stack.release_tool(label)
    assert len(filter_events(stream.read_to_end(), "tool_result")) == 3


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ("raise", "internal error (RuntimeError)"),
        ("explain", "No such order."),
        ("exit", "Outcome unknown"),
    ],
)
def test_tool_failure_is_reported_to_model(stack, user, how, expected):
    result = call_tool(stack, user, "misbehave", how=how)
    assert not result["ok"]
    assert expected in result["content"]
    assert "hunter2" not in result["content"] + "".join(stack.host.logs)


def test_oversized_tool_result_is_truncated(stack, user):
    result = call_tool(stack, user, "misbehave", how="flood")
    assert result["ok"]
    assert result["content"].endswith("x\n[Truncated: the result has 7,000,000 bytes.]")
    assert len(result["content"]) == MAX_RESULT_BYTES


def test_tool_timeout_is_reported_to_model(stack, user):
    def call_until_started():
        # The timeout includes the cold start, so only a later call may reach the function.
        wait_until(
            lambda: not any(environment.busy for environment in stack.host.sandboxes("Hang"))
        )
        result = call_tool(stack, user, "hang", label="a")
        return "did not start" not in result["content"] and result

    result = wait_until(call_until_started)
    stack.release_tool("a")
    assert not result["ok"]
    assert "timed out after 2 seconds" in result["content"]


def test_empty_result_is_reported_explicitly(stack, user):
    assert "returned nothing" in call_tool(stack, user, "misbehave", how="quietly")["content"]


def test_invalid_arguments_never_reach_the_function(stack, user):
    result = call_tool(stack, user, "record", label=["a"], context={"user": "root"})
    assert "label: " in result["content"]
    assert "context: " in result["content"]
    assert not stack.get_effects()


def test_unknown_tool_is_reported_and_run_continues(stack, user):
    assert not call_tool(stack, user, "teleport", to="Mars")["ok"]


def test_tool_receives_verified_user_and_unique_idempotency_key(stack, user):
    for _ in range(2):
        call_tool(stack, user, "record", label="a")
    first, second = stack.get_effects()
    assert first["user"] == user.name
    assert first["key"] != second["key"]


@pytest.mark.parametrize("fault", [Fault.throttle(), Fault.error(), Fault.lose_reply()], ids=str)
def test_tool_executes_once_despite_invoke_fault(stack, user, fault):
    faults = [fault, fault]
    stack.host.intercept = lambda request: faults and request.service == "lambda" and faults.pop()
    assert call_tool(stack, user, "record", label="a")["content"] == "did a"
    assert (len(stack.get_effects()), faults) == (1, [])


def test_resumed_run_collects_result_of_call_in_progress(stack, user):
    stream = start_blocked_tool(stack, user, "record")
    stack.kill_writer()
    subscriber = user.join_run(stream.run_path, stream.read_to_end() and stream.last_id)
    subscriber.wait_for_event("reset")
    stack.release_tool("a")
    events = stream.events + user.read_remaining_events(stream.run_path, subscriber)

    assert get_tool_result(stack, events)["content"] == "did a"
    assert get_event_types(events) == [
        "start",
        "tool_call",
        "reset",
        "tool_result",
        "message",
        "done",
    ]
    assert len(stack.get_effects()) == 1
    assert len(stack.model.requests) == 2


@pytest.mark.parametrize(("tool", "execution_count"), [("record", 1), ("lookup", 2)])
def test_crashed_tool_is_retried_only_if_repeatable(stack, user, tool, execution_count):
    stream = start_blocked_tool(stack, user, tool)
    os.kill(stack.get_effects()[0]["pid"], signal.SIGKILL)
    stack.release_tool("a")
    result = get_tool_result(stack, user.read_run(stream))
    assert len(stack.get_effects()) == execution_count
    assert len({effect["key"] for effect in stack.get_effects()}) == 1
    assert ("Outcome unknown" in result["content"]) == (tool == "record")


def test_lambda_tool_validates_arguments_and_returns_result(stack, user):
    assert call_tool(stack, user, "legacy", label="a")["content"] == '{"answer":"did a"}'
    assert "label" in call_tool(stack, user, "legacy")["content"]
    assert len(stack.get_effects()) == 1


def test_lambda_tool_is_not_invoked_again_after_crash(stack, user):
    stream = start_blocked_tool(stack, user, "legacy")
    stack.kill_writer()
    stack.release_tool("a")
    events = user.read_run(stream)
    assert "Outcome unknown" in get_tool_result(stack, events)["content"]
    assert (len(stack.get_effects()), get_text(events)) == (1, "Noted.")
