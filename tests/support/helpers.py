"""Helpers that tests of every package use."""

import base64
import inspect
import json
import pydoc_data.topics
import time

# Realistic text for size measurements: the language reference that ships with Python.
WORDS = [word for word in " ".join(pydoc_data.topics.topics.values()).split() if word.isalpha()]


def wait_until(condition, timeout=120):
    """Poll `condition` and return its first truthy result. Fail after `timeout` seconds."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() >= deadline:
            source = _describe_callable(condition)
            raise AssertionError(f"Still {result!r} after timeout={timeout} seconds: {source}")
        time.sleep(0.02)
    return result


def _describe_callable(function):
    try:
        return inspect.getsource(function).strip()
    except OSError, TypeError:  # A built-in has no source.
        return repr(function)


def filter_events(events, event_type):
    return [event for event in events if event["type"] == event_type]


def load_table_dump(path):
    """Return the items of the table dump at `path`, in the format of `put_item`."""

    def decode_binary(value):
        return {"B": base64.b64decode(value["B"])} if "B" in value else value

    return [json.loads(line, object_hook=decode_binary) for line in path.read_text().splitlines()]
