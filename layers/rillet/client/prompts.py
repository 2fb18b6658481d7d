"""Terminal prompts that decide an approval or answer an interrupt."""

import json
import sys
from typing import Any

from rillet.client.connection import JsonObject
from rillet.client.terminal import Terminal, format_printable_json

_SYNONYMS = {"y": "approve", "yes": "approve", "n": "reject", "no": "reject"}


def prompt_decision(terminal: Terminal, pending: JsonObject) -> JsonObject | None:
    """Return the decision to send, or None to leave the input pending."""
    _discard_typeahead()
    if pending["type"] == "interrupt":
        terminal.print_line(
            f"The agent asks: {format_printable_json(pending['value'])}", fg="yellow", bold=True
        )
        text = input("Answer (text or JSON; Enter for later): ").strip()
        return (
            {"id": pending["id"], "type": "answer", "value": _parse_value(text)} if text else None
        )

    group_suffix = f" from the group {pending['group']}" if pending.get("group") else ""
    terminal.print_line(f"{pending['tool']} needs approval{group_suffix}:", fg="yellow", bold=True)
    for name, value in pending["args"].items():
        terminal.print_line(
            f"  {format_printable_json(name)[1:-1]}: {format_printable_json(value)}"
        )
    decision: JsonObject = {"id": pending["id"], "type": _prompt_decision_type(pending["allowed"])}
    if decision["type"] == "edit":
        decision["args"] = _prompt_arguments(terminal, pending)
    elif decision["type"] == "reject" and (reason := input("Reason (optional): ").strip()):
        decision["message"] = reason
    return None if decision["type"] == "later" else decision


def _discard_typeahead() -> None:
    """Discard input typed before the prompt, so that it cannot approve a call."""
    if sys.platform != "win32" and sys.stdin.isatty():
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _prompt_decision_type(allowed: list[str]) -> str:
    choices = [choice for choice in ("approve", "edit", "reject") if choice in allowed] + ["later"]
    prompt = ", ".join(f"[{choice[0]}]{choice[1:]}" for choice in choices)
    while True:
        text = input(f"{prompt}? ").strip().lower()
        for choice in choices:
            if _SYNONYMS.get(text, text) in (choice, choice[0]):
                return choice


def _prompt_arguments(terminal: Terminal, pending: JsonObject) -> JsonObject:
    args, fields = dict(pending["args"]), pending["args_schema"].get("properties", {})
    terminal.print_line(
        'Enter keeps a value. Write JSON in quotes for a line break: "one\\ntwo".', dim=True
    )
    for name in {**args, **fields}:
        if text := input(f"  {format_printable_json(name)[1:-1]}: ").strip():
            value, field = _parse_value(text), fields.get(name)
            is_string_field = isinstance(field, dict) and field.get("type") == "string"
            expects_string = is_string_field or isinstance(args.get(name), str)
            args[name] = text if expects_string and not isinstance(value, str) else value
    return args


def _parse_value(text: str) -> Any:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except ValueError:
        return text
    return value
