"""Metadata of the current Lambda invocation."""

from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Invocation:
    request_id: str
    function_arn: str
    deadline: float
    """When the invocation times out, in epoch seconds."""


current_invocation: ContextVar[Invocation | None] = ContextVar("invocation", default=None)


def get_current_invocation() -> Invocation | None:
    """Return None outside Lambda, such as under uvicorn."""
    return current_invocation.get()
