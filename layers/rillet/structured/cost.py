"""Bounds the cost of validation in advance, since the validator cannot be interrupted."""

from dataclasses import dataclass, field
from typing import Any

from rillet.errors import RilletError
from rillet.structured.schema import (
    DEFINITION_KEYWORDS,
    IN_PLACE_KEYWORDS,
    ITEM_KEYWORDS,
    MEMBER_KEYWORDS,
    Path,
    build_schema_error,
    format_path,
)

MAX_EXPANDED = 20_000
MAX_REFERENCE_DEPTH = 100
MAX_STEPS = 300_000

_STATE_VISITS_PER_STEP = 200


@dataclass(eq=False)
class SchemaNode:
    """A subschema, linked to the subschemas that it applies, including through `$ref`."""

    path: Path
    children: dict[str, list[SchemaNode]] = field(default_factory=dict)
    properties: dict[str, SchemaNode] = field(default_factory=dict)
    steps: float = 1
    """The cost of its own keywords, for any value."""
    states: float = 0
    """The regex states visited for each character of a string or property name."""

    def get_children(self, keywords: set[str]) -> list[SchemaNode]:
        return [node for name, nodes in self.children.items() if name in keywords for node in nodes]


def check_expansion(nodes: list[SchemaNode]) -> None:
    """Reject reference cycles that consume no input, and exponential expansion."""
    for keywords in (IN_PLACE_KEYWORDS, None):
        sizes: dict[SchemaNode, int | None] = {}
        for node in nodes:
            _count_expanded(node, keywords, sizes, 0)


def _count_expanded(
    node: SchemaNode, keywords: set[str] | None, sizes: dict[SchemaNode, int | None], depth: int
) -> int:
    if node in sizes:
        if sizes[node] is None and keywords:
            raise build_schema_error(format_path(node.path), "it refers to itself without end")
        return sizes[node] or 1
    if depth > MAX_REFERENCE_DEPTH:
        raise build_schema_error(
            format_path(node.path), f"references nest deeper than {MAX_REFERENCE_DEPTH}"
        )
    sizes[node] = None
    children = node.get_children(keywords or set(node.children) - DEFINITION_KEYWORDS)
    size = sizes[node] = 1 + sum(
        _count_expanded(child, keywords, sizes, depth + 1) for child in children
    )
    if size > MAX_EXPANDED:
        raise build_schema_error(
            format_path(node.path), f"it expands to more than {MAX_EXPANDED:,} subschemas"
        )
    return size


def check_steps(root: SchemaNode, value: Any) -> None:
    """Count as if every branch were evaluated: recursive alternatives double at each level."""
    steps = 0.0
    pending = [(root, value)]
    while pending:
        node, value = pending.pop()
        steps += node.steps
        if isinstance(value, str):
            steps += len(value) * (node.states + 1) / _STATE_VISITS_PER_STEP
        elif isinstance(value, list):
            steps += len(value)
            for child in node.get_children(ITEM_KEYWORDS):
                is_positional = child.path[-1].isdigit()
                items = value[int(child.path[-1]) :][:1] if is_positional else value
                pending += [(child, item) for item in items]
                if len(pending) > MAX_STEPS:
                    break
        elif isinstance(value, dict):
            steps += len(value) + sum(map(len, value)) * node.states / _STATE_VISITS_PER_STEP
            pending += [(node.properties[k], v) for k, v in value.items() if k in node.properties]
            for child in node.get_children(MEMBER_KEYWORDS):
                members = value if child.path[-1] == "propertyNames" else value.values()
                pending += [(child, member) for member in members]
        if node.children:
            pending += [(child, value) for child in node.get_children(IN_PLACE_KEYWORDS)]
        if steps + len(pending) > MAX_STEPS:
            raise RilletError(
                "schema_too_costly",
                "Checking the answer against this schema would take too long. "
                "Use fewer alternatives, patterns or levels of recursion.",
            )
