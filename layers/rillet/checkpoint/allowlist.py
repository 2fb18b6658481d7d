"""The types that stored data may name: those that a graph declares, and their subclasses."""

import dataclasses
import sys
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from typing import (
    Annotated,
    Any,
    Literal,
    NewType,
    TypeAliasType,
    get_args,
    get_origin,
    get_type_hints,
)

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from pydantic import BaseModel

type TypeName = tuple[str, ...]  # Module and class name.

# Their subclasses include models, tools and clients, which stored data must not construct.
_FRAMEWORK_PREFIXES = ("builtins", "enum", "pydantic", "langchain", "langgraph")


def get_type_name(cls: type) -> TypeName:
    return cls.__module__, cls.__name__


def find_class(name: TypeName) -> type | None:
    """Return the module-level class called `name`. Never import a module."""
    cls = getattr(sys.modules.get(name[0]), name[-1], None)
    return cls if isinstance(cls, type) else None


def is_extensible(cls: type) -> bool:
    """Return whether allowing `cls` also allows its subclasses."""
    is_framework_type = cls.__module__.startswith(_FRAMEWORK_PREFIXES)
    return not is_framework_type or issubclass(cls, BaseMessage | Document)


def add_subclasses(names: Iterable[TypeName]) -> set[TypeName]:
    """Return `names` with their module-level subclasses that are already imported."""
    result = set(names)
    pending = [cls for cls in map(find_class, result) if cls and is_extensible(cls)]
    while pending:
        subclasses: list[type] = type.__subclasses__(pending.pop())
        for subclass in subclasses:
            name = get_type_name(subclass)
            if name not in result and find_class(name) is subclass:
                result.add(name)
                pending.append(subclass)
    return result


def collect_classes(annotations: Iterable[Any]) -> list[type]:
    """Return the models, dataclasses, named tuples and enums that `annotations` reach."""
    classes: list[type] = []
    visited: dict[int, Any] = {}  # Keeps each annotation alive, so that its id is not reused.
    pending = list(annotations)
    while pending:
        annotation = pending.pop()
        if id(annotation) in visited:
            continue
        visited[id(annotation)] = annotation
        if isinstance(annotation, type) and _is_record_class(annotation):
            classes.append(annotation)
        # A name that is imported only for type checking has no class to allow.
        with suppress(NameError):
            pending += _get_nested_annotations(annotation)
    return classes


def _is_record_class(cls: type) -> bool:
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
    return is_named_tuple or issubclass(cls, BaseModel | Enum) or dataclasses.is_dataclass(cls)


def _get_nested_annotations(annotation: Any) -> list[Any]:
    origin, arguments = get_origin(annotation), list(get_args(annotation))
    if origin is Annotated:
        return arguments[:1]
    if origin is Literal:
        return [type(argument) for argument in arguments]
    if origin is not None:
        return [origin, *arguments]
    if isinstance(annotation, TypeAliasType):
        return [annotation.__value__]
    if isinstance(annotation, NewType):
        return [annotation.__supertype__]
    if not isinstance(annotation, type):
        return []
    if issubclass(annotation, BaseModel):
        return [field.annotation for field in annotation.model_fields.values()]
    # `is_typeddict` does not recognize the TypedDict of typing_extensions.
    has_fields = _is_record_class(annotation) or hasattr(annotation, "__required_keys__")
    return list(get_type_hints(annotation).values()) if has_fields else []
