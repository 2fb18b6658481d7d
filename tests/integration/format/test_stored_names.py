"""Stored and wire names equal stored_names.json.

Deployed stacks hold data with these names. Add a new name to the snapshot, but never rename or
remove one: give the Python field an alias instead.
"""

import ast
import dataclasses
import json
from pathlib import Path
from typing import Literal, TypeAliasType, get_args, get_origin

import pytest

import rillet
from rillet.events import Usage
from rillet.identity import Principal
from rillet.runs.request import DecisionRequest
from rillet.testing import Reply
from rillet.threads.entries import Entry
from rillet.threads.record import PendingRun, ThreadRecord
from rillet.tools.base import Outcome, ToolContext
from rillet.tools.call_record import ToolCallRecord
from tests.support.helpers import wait_until

SNAPSHOT = json.loads(Path(__file__).with_name("stored_names.json").read_text())


def iterate_leaf_types(annotation):
    """Yield the classes and `Literal` types inside aliases, unions and containers."""
    if isinstance(annotation, TypeAliasType):
        yield from iterate_leaf_types(annotation.__value__)
    elif get_origin(annotation) is Literal or not get_args(annotation):
        yield annotation
    else:
        for argument in get_args(annotation):
            yield from iterate_leaf_types(argument)


def format_field(name, annotation):
    literals = (leaf for leaf in iterate_leaf_types(annotation) if get_origin(leaf) is Literal)
    values = sorted(value for literal in literals for value in get_args(literal))
    return f"{name}={'|'.join(values)}" if values else name


def list_stored_fields(model):
    if dataclasses.is_dataclass(model):
        return sorted(format_field(field.name, field.type) for field in dataclasses.fields(model))
    schema = model.model_json_schema(mode="serialization")
    fields = {f.serialization_alias or name: f for name, f in model.model_fields.items()}
    assert model.model_config["serialize_by_alias"]
    return sorted(format_field(name, fields[name].annotation) for name in schema["properties"])


def collect_records():
    models = [ThreadRecord, PendingRun, Usage, Principal, DecisionRequest]
    models += [ToolCallRecord, ToolContext, Outcome]
    return {model.__name__: list_stored_fields(model) for model in models}


def collect_log_entries():
    models = iterate_leaf_types(Entry)
    return {model.model_fields["type"].default: list_stored_fields(model) for model in models}


def collect_metrics():
    metrics = {"add_count": set(), "add_duration": set()}
    for path in Path(rillet.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Call(ast.Attribute(attr=method), [name, *_]) if method in metrics:
                    metrics[method].add(ast.literal_eval(name))
    return {"count": sorted(metrics["add_count"]), "duration": sorted(metrics["add_duration"])}


@pytest.mark.parametrize(
    ("section", "collect_names"),
    [
        ("records", collect_records),
        ("log_entries", collect_log_entries),
        ("metrics", collect_metrics),
    ],
)
def test_names_match_snapshot(section, collect_names):
    assert collect_names() == SNAPSHOT[section]


def test_lambda_events_match_snapshot(stack, user):
    expected = SNAPSHOT["lambda_events"]
    stack.model.script(Reply(calls=[("record", {"label": "a"})]), "Done.")
    user.post("/api/chat", {"message": "go", "thread_id": "t", "background": True})
    wait_until(lambda: user.get_thread()["active_run"] is None)

    invocations = list(stack.host.invocations)
    resume_event = next(event for _, event in invocations if event.get("rillet") == "resume")
    tool_event = next(event for name, event in invocations if name.endswith("-record"))
    assert sorted(resume_event) == expected["resume"]
    assert sorted(tool_event) == expected["tool_call"]
    assert stack.host.invoke("AgentFunction", expected["sweep"]) == expected["sweep_response"]
