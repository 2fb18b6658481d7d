"""Tools that record their side effects, and can block until a test releases them."""

import json
import os
import time
from pathlib import Path

from rillet import ToolContext, ToolError, tool

# A tool's timeout includes its cold start, which is slow on a busy machine.
TIMEOUT_SECONDS = 120


def record_effect(label, hold=False, **details):
    directory = Path(os.environ["EFFECTS"])
    with (directory / "effects").open("a") as effects:
        effects.write(json.dumps({"label": label, "pid": os.getpid(), **details}) + "\n")
    while hold and not (directory / f"release-{label}").exists():
        time.sleep(0.02)
    return f"did {label}"


@tool(timeout=TIMEOUT_SECONDS)
def record(label: str, context: ToolContext, hold: bool = False, seconds: float = 0) -> str:
    """Has an effect that must not happen twice."""
    result = record_effect(label, hold, user=context.user, key=context.idempotency_key)
    time.sleep(seconds)
    return result


@tool(timeout=TIMEOUT_SECONDS, repeatable=True)
def lookup(label: str, context: ToolContext, hold: bool = False, answer: str = "") -> str:
    """Is safe to repeat."""
    result = record_effect(label, hold, key=context.idempotency_key)
    return answer[::-1] or result  # Reversed, so that the result is absent from the arguments.


@tool(timeout=TIMEOUT_SECONDS)
def notify(label: str, to: str) -> str:
    """Needs the owner's approval."""
    record_effect(label, to=to)
    return f"told {to}"


@tool(timeout=TIMEOUT_SECONDS)
def refund(label: str, amount: int) -> str:
    """Needs a manager's approval above 100."""
    return record_effect(label, amount=amount)


@tool(timeout=TIMEOUT_SECONDS)
def misbehave(how: str) -> str:
    """Fails as asked."""
    match how:
        case "raise":
            raise RuntimeError("password=hunter2")
        case "explain":
            raise ToolError("No such order.")
        case "exit":
            os._exit(1)
    return "x" * 7_000_000 if how == "flood" else ""


@tool(timeout=2)
def hang(label: str) -> str:
    """Outlasts its timeout."""
    return record_effect(label, hold=True)


def legacy(event, context):
    return {"answer": record_effect(**event)}
