"""Validates LangGraph's store operations, and copies their values as JSON."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from langgraph.store.base import (
    InvalidNamespaceError,
    ListNamespacesOp,
    Op,
    PutOp,
    SearchOp,
    validate_op_namespace,
)
from pydantic_core import PydanticSerializationError, to_jsonable_python

from rillet.store.options import is_path_list, is_valid_ttl


def prepare_operation(op: Op) -> Op:
    """Return `op` with a copy of its value or filter, which the caller may then mutate."""
    if not isinstance(op, Op):
        raise TypeError(f"Expected a store operation, got {type(op).__name__}.")
    for name in ("namespace", "namespace_prefix"):
        if isinstance(getattr(op, name, None), str):
            raise InvalidNamespaceError(f"{name} must be a tuple of labels, not a string.")
    validate_op_namespace(op)
    if isinstance(op, SearchOp | ListNamespacesOp):
        for name in ("limit", "offset", "max_depth"):
            number = getattr(op, name, None)
            if number is not None and (not isinstance(number, int) or number < 0):
                raise ValueError(f"{name} must be a non-negative integer, got {number!r}.")
    if isinstance(op, ListNamespacesOp):
        for match_type, _ in op.match_conditions or ():
            if match_type not in ("prefix", "suffix"):
                raise ValueError(f"match_type must be 'prefix' or 'suffix', got {match_type!r}.")
        return op
    if isinstance(op, SearchOp):
        conditions = _copy_object("filter", op.filter) if op.filter else None
        return op._replace(namespace_prefix=tuple(op.namespace_prefix), filter=conditions)
    op = op._replace(namespace=tuple(op.namespace), key=str(op.key))
    if not isinstance(op, PutOp) or op.value is None:
        return op
    if not op.namespace:
        raise InvalidNamespaceError("namespace must have at least one label.")
    if not is_valid_ttl(op.ttl):
        raise ValueError(f"ttl must be a positive number of minutes or None, got {op.ttl!r}.")
    if not (op.index is None or op.index is False or is_path_list(op.index)):
        raise ValueError(f"index must be None, False or a list of JSON paths, got {op.index!r}.")
    return op._replace(value=_copy_object("value", op.value))


def _copy_object(name: str, value: object) -> dict[str, Any]:
    def convert_object(unknown: object) -> Any:
        if isinstance(unknown, Mapping):
            return dict(unknown)
        if not isinstance(unknown, bytes | bytearray):  # They would be read back as a string.
            with suppress(PydanticSerializationError):
                return to_jsonable_python(unknown)
        raise TypeError(f"{name} must be JSON-serializable, but holds a {type(unknown).__name__}.")

    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a mapping, got {type(value).__name__}.")
    copy: dict[str, Any] = json.loads(json.dumps(value, default=convert_object))
    return copy
