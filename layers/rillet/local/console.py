"""Formats log lines for a terminal."""

import json
import re
import threading
import time
from typing import Any

import typer

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_COLORS = {"WARNING": "yellow", "ERROR": "red", "CRITICAL": "red"}
_STANDARD_FIELDS = re.compile(
    r"level|message|timestamp|location|service|cold_start|xray_trace_id|sampling_rate"
    r"|function_.*|exception.*|stack_trace"
)
# AWS's runtime prints this before every unhandled exception.
_BOILERPLATE = re.compile(r"\[WARNING\].*\tLAMBDA_WARNING: Unhandled exception")
_LEVEL_PREFIX = re.compile(r"\[(ERROR|WARNING)\]")
_PROVIDER_FIELDS = ("provider_message", "provider_code", "provider_request_id")
_lock = threading.Lock()


def print_log_line(source: str, line: str) -> None:
    level, lines = format_log_line(line)
    timestamp = typer.style(time.strftime("%H:%M:%S"), dim=True)
    name = typer.style(f"{source.removesuffix('Function').lower():<9}", fg="cyan")
    with _lock:
        for text in lines:
            typer.echo(f"{timestamp} {name} {typer.style(text, fg=_COLORS.get(level))}")


def format_log_line(line: str) -> tuple[str, list[str]]:
    """Return the level and the lines to print. Metrics are omitted, control characters escaped."""
    try:
        record = json.loads(line)
    except ValueError, RecursionError:
        record = None
    if (isinstance(record, dict) and "_aws" in record) or _BOILERPLATE.match(line):
        return "", []
    if isinstance(record, dict) and "level" in record and "message" in record:
        level, text = str(record["level"]), _format_record(record)
    else:
        # AWS's runtime separates the lines of a traceback with carriage returns.
        prefix = _LEVEL_PREFIX.match(line)
        level, text = prefix[1] if prefix else "", line.replace("\r", "\n")
    text = _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text.strip("\n"))
    first_line, *other_lines = text.split("\n")
    return level, [first_line, *(f"  {other_line}" for other_line in other_lines)] if text else []


def _format_record(record: dict[str, Any]) -> str:
    extras = {key: value for key, value in record.items() if not _STANDARD_FIELDS.fullmatch(key)}
    details = [f"{key}: {value}" for key in _PROVIDER_FIELDS if (value := extras.pop(key, None))]
    fields = (f"{key}={value}" for key, value in extras.items())
    level = () if record["level"] == "INFO" else (record["level"],)
    # The message of a SetupError is sufficient, so its traceback is omitted.
    cause = str(record.get("exception", "")).rpartition("\nrillet.errors.SetupError: ")[2]
    summary = " ".join(map(str, (*level, record["message"], *fields)))
    return "\n".join([summary, *details, cause])
