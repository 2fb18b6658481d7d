"""Conversion of tool definitions for providers. A rejected definition would fail every turn."""

from typing import Any

from rillet.mcp.protocol import Message
from rillet.mcp.references import InvalidSchemaError, check_references, resolve_reference

_FORBIDDEN_ROOT_KEYWORDS = ("oneOf", "anyOf", "allOf", "enum", "const", "not")
_SCHEMA_MAP_KEYWORDS = ("properties", "patternProperties", "$defs", "definitions")
_SUBSCHEMA_KEYWORDS = ("items", "prefixItems", "additionalProperties", "oneOf", "anyOf", "allOf")


def parse_definitions(listed: list[Any], previous: list[Message]) -> list[Message]:
    """Return the fields to cache for each tool in `listed`. An invalid schema becomes None."""
    validated = {tool["name"]: tool["schema"] for tool in previous}  # Validation is slow.
    tools = []
    for tool in listed:
        if isinstance(tool, dict) and isinstance(name := tool.get("name"), str) and name:
            schema = tool.get("inputSchema") or {"type": "object"}
            is_valid = schema == validated.get(name) or _is_valid_schema(schema)
            description = str(tool.get("description") or tool.get("title") or name)
            tools.append(
                {"name": name, "description": description, "schema": schema if is_valid else None}
            )
    return tools


def _is_valid_schema(schema: object) -> bool:
    from jsonschema import Draft202012Validator, validators

    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        return False
    try:
        dialect = validators.validator_for(schema, default=Draft202012Validator)
        return dialect(dialect.META_SCHEMA).is_valid(schema)
    except Exception:  # Such as a malformed `$schema`. It must not fail the whole listing.
        return False


def build_model_schema(schema: Message | None) -> Message:
    """Return the schema to send to the model, or raise `InvalidSchemaError`."""
    if schema is None:
        raise InvalidSchemaError("is not valid")
    check_references(schema)
    try:
        model_schema = _flatten_root(_inline_root_reference(schema))
    except (TypeError, ValueError, AttributeError) as error:
        # An older draft's metaschema does not check the keywords of later drafts.
        raise InvalidSchemaError("is not valid") from error
    check_references(model_schema)  # Flattening can remove a reference's target.
    return model_schema


def _inline_root_reference(schema: Message) -> Message:
    inlined = dict(schema)
    while "$ref" in inlined:  # `check_references` has excluded cycles.
        target = resolve_reference(inlined.pop("$ref"), schema)
        inlined = (target if isinstance(target, dict) else {}) | inlined
    return inlined


def _flatten_root(schema: Message) -> Message:
    """Adapt `schema` for OpenAI, which requires an object at the root and `items` on arrays."""
    root = {key: value for key, value in schema.items() if key not in _FORBIDDEN_ROOT_KEYWORDS}
    properties: Message = {}
    for key in ("oneOf", "anyOf", "allOf"):
        for branch in schema.get(key, []):
            properties |= branch.get("properties", {}) if isinstance(branch, dict) else {}
    root |= {"type": "object", "properties": properties | schema.get("properties", {})}
    return dict(_add_array_items(root))


def _add_array_items(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_add_array_items(subschema) for subschema in schema]
    if not isinstance(schema, dict):
        return schema
    schema = schema | {
        key: _add_array_items(schema[key]) for key in _SUBSCHEMA_KEYWORDS if key in schema
    }
    for key in _SCHEMA_MAP_KEYWORDS:
        if isinstance(schema.get(key), dict):
            schema[key] = {name: _add_array_items(value) for name, value in schema[key].items()}
    types = schema.get("type")
    if types == "array" or (isinstance(types, list) and "array" in types):
        schema.setdefault("items", {})
    return schema
