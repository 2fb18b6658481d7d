"""Transforms the scalars of a JSON value or JSON text, and preserves its structure."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

type Transform = Callable[[str, str], str]  # Takes a scalar's text and its JSON key.

_JSON_START = re.compile(r'\s*[\[{"]')
_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*:)?|-?[0-9][0-9.eE+-]*|[{}]')
# These keys say nothing about a value, so the parent's key is included: {"card": {"number": ...}}.
_GENERIC_KEYS = frozenset({"number", "num", "no", "value"})


def is_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    try:
        json.loads(text, strict=False, parse_int=str)
    except ValueError, RecursionError:
        return False
    return True


def transform_json_text(
    text: str, transform: Transform, key: str = "", *, numbers: bool = True
) -> str:
    """Preserve the formatting of `text`, and the spelling of each unchanged scalar."""
    parent_keys: list[str] = []

    def replace_scalar(match: re.Match[str]) -> str:
        nonlocal key
        if string := match["string"]:
            old = json.loads(string, strict=False) if "\\" in string else string[1:-1]
        elif numbers and match[0] not in "{}":
            old = _strip_zero_fraction(match[0])
        else:
            if match[0] == "{":
                parent_keys.append(key)
            elif match[0] == "}":
                key = parent_keys.pop()
            return match[0]
        new = transform(old, "" if match["colon"] else key)
        if match["colon"]:
            key = _qualify_key(parent_keys[-1], old)
        if new == old:
            return match[0]
        # A lone surrogate can be encoded in UTF-8 only as an escape.
        quoted = json.dumps(new, ensure_ascii=False).encode(errors="backslashreplace").decode()
        return quoted + (match["colon"] or "")

    return _TOKEN.sub(replace_scalar, text)


def transform_value(
    value: Any, transform: Transform, key: str = "", *, numbers: bool = True
) -> Any:
    if isinstance(value, str):
        return transform(value, key)
    if isinstance(value, int | float) and not isinstance(value, bool):
        if not numbers:
            return value
        old = _strip_zero_fraction(str(value))
        return value if (new := transform(old, key)) == old else new
    if isinstance(value, list | tuple):
        return [transform_value(item, transform, key, numbers=numbers) for item in value]
    if isinstance(value, Mapping):
        result: dict[Any, Any] = {}
        duplicate_counts: dict[Any, int] = {}
        for name, item in value.items():
            new = transform_value(name, transform, numbers=numbers)
            # Two keys may have the same replacement, and both entries must remain.
            while new in result:
                duplicate_counts[new] = duplicate_counts.get(new, 1) + 1
                new = f"{new} ({duplicate_counts[new]})"
            result[new] = transform_value(
                item, transform, _qualify_key(key, str(name)), numbers=numbers
            )
        return result
    if value is None or isinstance(value, bool):
        return value
    from pydantic_core import to_jsonable_python

    # Any other object keeps its class, unless one of its fields changes.
    jsonable = to_jsonable_python(value, bytes_mode="base64", fallback=str)
    return (
        value
        if (new := transform_value(jsonable, transform, key, numbers=numbers)) == jsonable
        else new
    )


def transform_strings(value: Any, transform: Callable[[str], str]) -> Any:
    """Transform strings and keys at any depth, including those in a string that contains JSON."""

    def transform_string(text: str, key: str) -> str:
        if is_json(text):
            return transform_json_text(text, transform_string, numbers=False)
        return transform(text)

    return transform_value(value, transform_string, numbers=False)


def _qualify_key(parent_key: str, key: str) -> str:
    return f"{parent_key[-64:]} {key}" if parent_key and key.lower() in _GENERIC_KEYS else key


def _strip_zero_fraction(number: str) -> str:
    """Data frames convert a column of phone numbers to floats."""
    return number.removesuffix(".0")
