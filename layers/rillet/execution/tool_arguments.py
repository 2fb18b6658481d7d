"""Detokenizes a tool call's arguments."""

import re
from collections.abc import Callable
from typing import Any

from rillet.pii import Shield

_INTEGER = re.compile(r"[+-]?[0-9]{1,64}")


def reveal_arguments(
    shield: Shield, args: dict[str, Any], get_schema: Callable[[], dict[str, Any]]
) -> dict[str, Any]:
    """A placeholder is a string, so its value becomes an integer where the schema needs one."""
    revealed: dict[str, Any] = shield.reveal_json(args)
    if revealed == args:
        return revealed

    from jsonschema import Draft202012Validator
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        errors = [*Draft202012Validator(get_schema(), registry=Registry()).iter_errors(revealed)]
    except Unresolvable:
        return revealed
    while errors:
        error = errors.pop()
        errors += error.context or ()  # The errors of each `anyOf` branch.
        types: Any = error.validator_value if error.validator == "type" else ()
        needs_number = "integer" in types or "number" in types
        if needs_number and isinstance(error.instance, str) and _INTEGER.fullmatch(error.instance):
            *parent_path, key = error.absolute_path
            parent: Any = revealed
            for name in parent_path:
                parent = parent[name]
            parent[key] = int(error.instance)
    return revealed
