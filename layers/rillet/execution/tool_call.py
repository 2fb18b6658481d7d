"""A tool call as the graph makes it, and its result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rillet.tools.base import Outcome, ToolDefinition


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    tool: ToolDefinition
    policy_name: str
    args: dict[str, Any]
    """JSON, as the caller passed it. It may hold placeholders."""
    position: tuple[str | None, ...]
    """Equal whenever the same step of the graph runs again. Independent of `args`."""
    get_schema: Callable[[], dict[str, Any]]
    """Deferred, because few calls of a graph's own tools need it."""
    provider_call_id: str = ""
    round_id: str | None = None
    node_execution: object = None
    """Differs when LangGraph runs the node again within one attempt, as by a retry policy."""


@dataclass(frozen=True)
class ValueOutcome(Outcome):
    """The outcome of a tool whose caller receives a Python value, or an exception."""

    serialize_value: Callable[[], dict[str, Any]]
    """Its result is logged, so that a replay can return or raise what the tool did."""
    text: str | None = None
    """The value, if it is only text. It is then stored only if the logged result differs."""


@dataclass(frozen=True)
class ToolCallResult:
    outcome: Outcome
    """Protected for the model. It starts with `edit_notice`."""
    stored_value: dict[str, Any] | None
    edit_notice: str
    is_withheld: bool = False
    """The privacy policy blocked the tool's result."""
