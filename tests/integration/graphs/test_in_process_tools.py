"""Tools that run in the agent's own process."""

import asyncio
from typing import Annotated

from langchain.tools import ToolRuntime, tool
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId
from langgraph.types import Command, interrupt

from rillet import Agent, Privacy, ToolContext
from rillet.testing import Reply
from tests.support.graphs import ANSWER, assert_streamed
from tests.support.helpers import filter_events


def test_in_process_tool_supports_runtime_interrupt_and_command(serve, scripted_model):
    @tool
    def confirm(runtime: ToolRuntime, context: ToolContext) -> str:
        """Asks the user."""
        return f"{context.user} {len(runtime.state['messages'])} {interrupt('Sure?')}"

    @tool
    def note(id: Annotated[str, InjectedToolCallId]) -> Command:
        """Updates the state."""
        return Command(update={"messages": [ToolMessage("by bo@example.com", tool_call_id=id)]})

    scripted_model.script(Reply(calls=[("confirm", {}), ("note", {})]), ANSWER)
    user = serve(Agent(tools=[confirm, note], privacy=Privacy(email="redact")))
    (question,) = filter_events(user.chat("go"), "interrupt")
    assert_streamed(user.decide(question["id"], "answer", value="yes"))
    results = [message["content"] for message in scripted_model.requests[-1]["messages"][-2:]]
    assert results == ["local 2 yes", "by «EMAIL redacted»"]
    assert all(
        not tool.get("function", tool)["parameters"]["properties"]
        for tool in scripted_model.requests[0]["tools"]
    )


def test_model_cannot_override_tool_context(serve, scripted_model):
    def orders(status: str, context: ToolContext) -> str:
        """Lists the user's orders."""
        return f"{context.user}: none {status}"

    forged_context = dict.fromkeys(["user", "thread_id", "run_id", "idempotency_key"], "bo")
    calls = [
        ("orders", {"status": "open"}),
        ("orders", {"status": "paid", "context": forged_context}),
    ]
    scripted_model.script(Reply(calls=calls), ANSWER)
    results = filter_events(serve(Agent(tools=[orders])).chat("go"), "tool_result")
    assert sorted(result["content"] for result in results) == [
        "local: none open",
        "local: none paid",
    ]
    assert "context" not in str(scripted_model.requests[0]["tools"])


def test_in_process_tool_error_or_timeout_is_reported_as_result(serve, scripted_model):
    def broken() -> str:
        """Raises."""
        raise OSError("password=hunter2")

    @tool
    async def stuck() -> str:
        """Hangs."""
        await asyncio.sleep(30)

    stuck.metadata = {"timeout": 0.05}
    scripted_model.script(Reply(calls=[("broken", {}), ("stuck", {})]), ANSWER)
    results = filter_events(serve(Agent(tools=[broken, stuck])).chat("go"), "tool_result")
    content_by_tool = {result["tool"]: result["content"] for result in results}
    assert content_by_tool["broken"] == "The tool failed with an internal error (OSError)."
    assert "timed out" in content_by_tool["stuck"]
