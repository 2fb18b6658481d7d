"""Builds the best `response_format` for a schema. `ChatModel` downgrades a rejected one."""

import copy
from collections.abc import Iterator
from typing import Any

from rillet.structured.schema import iterate_subschemas

_ANY_OBJECT = {"type": "object", "additionalProperties": True}


def build_response_format(
    schema: dict[str, Any] | None, *, is_openai: bool, is_retry: bool
) -> dict[str, Any]:
    if schema is None:
        if is_openai or not is_retry:
            return {"type": "json_object"}
        schema = _ANY_OBJECT  # llama.cpp accepts json_object, and then does not enforce it.
    schema = copy.deepcopy(schema)
    if not is_openai:
        # One pattern that llama.cpp cannot turn into a grammar disables the whole grammar.
        for subschema in _iterate_schemas(schema):
            subschema.pop("pattern", None)
    strict = all(
        _is_closed(subschema)
        for subschema in _iterate_schemas(schema)
        if "object" in subschema.get("type", ())
    )
    json_schema = {"name": "answer", "schema": schema, "strict": strict and "type" in schema}
    return {"type": "json_schema", "json_schema": json_schema}


def _iterate_schemas(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        for _, child in iterate_subschemas(schema):
            yield from _iterate_schemas(child)


def _is_closed(schema: dict[str, Any]) -> bool:
    """OpenAI's strict mode accepts only objects that have exactly their named properties."""
    required, named = set(schema.get("required", ())), set(schema.get("properties", ()))
    return schema.get("additionalProperties") is False and required == named
