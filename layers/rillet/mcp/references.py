"""Checks that a schema's references can be inlined, as LangChain does for every model request."""

import math
from typing import Any
from urllib.parse import unquote

from rillet.mcp.protocol import Message

MAX_DEPTH = 100
MAX_CHARACTERS = 250_000
# These keywords apply to the same value as their parent, so a cycle through them never ends.
_IN_PLACE_KEYWORDS = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")


class InvalidSchemaError(Exception):
    """The message never quotes the server, and completes "its input schema ..."."""


def resolve_reference(reference: object, root: Message) -> Message | bool:
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        raise InvalidSchemaError("has a $ref that is not a local JSON pointer")
    target: Any = root
    for token in unquote(reference).split("/")[1:]:
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        key = token.replace("~1", "/").replace("~0", "~")
        is_valid_token = token.count("~") == token.count("~0") + token.count("~1")
        target = target.get(key) if isinstance(target, dict) and is_valid_token else None
    if not isinstance(target, dict | bool):
        raise InvalidSchemaError("has a dangling $ref")
    return target


def check_references(root: Message) -> None:
    """Raise `InvalidSchemaError` unless `root` inlines to valid JSON of bounded size and depth.

    A recursive schema, such as a tree's, is accepted: LangChain stops inlining at the repetition.
    """
    character_count = 0

    def visit_node(
        node: object, depth: int, active: set[str], in_place: set[str], follow: bool
    ) -> None:
        """`active` holds the references being inlined; `in_place`, those for the current value."""
        nonlocal character_count
        character_count += 2 + (len(node) if isinstance(node, str) else 0)
        if character_count > MAX_CHARACTERS:
            raise InvalidSchemaError(f"expands to more than {MAX_CHARACTERS:,} characters")
        if depth > MAX_DEPTH:
            raise InvalidSchemaError(f"is nested more than {MAX_DEPTH} levels deep")
        if isinstance(node, float) and not math.isfinite(node):
            raise InvalidSchemaError("contains NaN or Infinity")
        if isinstance(node, list):
            for item in node:
                visit_node(item, depth + 1, active, in_place, follow)
        elif isinstance(node, dict):
            # LangChain follows "$ref" in any object, including `default` and `properties`.
            if follow and "$ref" in node:
                target = resolve_reference(reference := node["$ref"], root)
                if reference in in_place:
                    raise InvalidSchemaError("has a cyclic $ref")
                if reference not in active:
                    visit_node(
                        target, depth + 1, {*active, reference}, {*in_place, reference}, True
                    )
            for key, value in node.items():
                character_count += len(key)
                inherited = in_place if key in _IN_PLACE_KEYWORDS else set()
                visit_node(value, depth + 1, active, inherited, follow and key != "$defs")

    visit_node(root, 0, set(), set(), True)
