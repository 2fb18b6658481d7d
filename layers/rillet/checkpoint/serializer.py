"""The default serializer, which calls only the constructors in its allowlist."""

import dataclasses
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde import jsonplus
from langgraph.types import Send
from pydantic import BaseModel, RootModel

from rillet.checkpoint.allowlist import (
    TypeName,
    add_subclasses,
    collect_classes,
    find_class,
    get_type_name,
    is_extensible,
)
from rillet.checkpoint.compat import (
    MSGPACK_OPTIONS,
    DeltaSnapshot,
    TranscriptRef,
    TranscriptWrite,
    build_allowlist,
    enable_schema_allowlists,
    encode_extension,
    get_entrypoint_annotations,
    get_schemas,
)
from rillet.checkpoint.errors import UnserializableValueError

_OPTIONS = MSGPACK_OPTIONS | ormsgpack.OPT_PASSTHROUGH_BIG_INT | ormsgpack.OPT_PASSTHROUGH_TUPLE
_COLLECTIONS = (tuple, set, frozenset, deque)


class StrictSerializer(jsonplus.JsonPlusSerializer):
    """LangGraph's format and decoder, with an encoder for big ints, tuples and subclasses."""

    def __init__(self) -> None:
        super().__init__(allowed_msgpack_modules=[int, tuple])
        self._declared_types: frozenset[TypeName] = frozenset()

    def with_msgpack_allowlist(
        self, extra_allowlist: Iterable[TypeName | type]
    ) -> jsonplus.JsonPlusSerializer:
        names = add_subclasses(
            get_type_name(t) if isinstance(t, type) else t for t in extra_allowlist
        )
        clone = super().with_msgpack_allowlist(names)
        if clone is not self and isinstance(clone, StrictSerializer):
            clone._declared_types = self._declared_types | names
        return clone

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        if obj is None or isinstance(obj, bytes | bytearray):
            return super().dumps_typed(obj)
        return "msgpack", self._pack_value(obj)

    def _pack_value(self, value: Any) -> bytes:
        errors: list[UnserializableValueError] = []

        def encode_nested(nested: Any) -> Any:
            try:
                return self._encode_object(nested)
            except UnserializableValueError as error:
                errors.append(error)  # ormsgpack replaces the exceptions of its `default` hook.
                raise

        try:
            return ormsgpack.packb(value, default=encode_nested, option=_OPTIONS)
        except ormsgpack.MsgpackEncodeError as error:
            fix = "Convert it to plain data, a dataclass or a Pydantic model."
            raise (
                errors[0] if errors else UnserializableValueError(type(value), f"{error}. {fix}")
            ) from error

    def _encode_object(self, value: Any) -> Any:
        cls = type(value)

        def pack_call(code: int, *arguments: Any) -> ormsgpack.Ext:
            return ormsgpack.Ext(code, self._pack_value([*get_type_name(cls), *arguments]))

        if cls is int:  # Hexadecimal, since Python limits the length of decimal conversions.
            return pack_call(jsonplus.EXT_CONSTRUCTOR_POS_ARGS, [hex(value), 16])
        if cls in _COLLECTIONS:
            return pack_call(jsonplus.EXT_CONSTRUCTOR_SINGLE_ARG, list(value))
        if cls is Send:
            timeout = [] if value.timeout is None else [value.timeout]
            return pack_call(jsonplus.EXT_CONSTRUCTOR_POS_ARGS, [value.node, value.arg, *timeout])
        self._check_loadable(cls)
        if isinstance(value, BaseModel):
            return pack_call(
                jsonplus.EXT_PYDANTIC_V2, self._dump_model(value), "model_validate_json"
            )
        if dataclasses.is_dataclass(cls):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}
            return pack_call(jsonplus.EXT_CONSTRUCTOR_KW_ARGS, fields)
        if hasattr(cls, "_asdict") and cls not in (DeltaSnapshot, TranscriptRef, TranscriptWrite):
            return pack_call(jsonplus.EXT_CONSTRUCTOR_KW_ARGS, value._asdict())
        return encode_extension(value)

    def _check_loadable(self, cls: type) -> None:
        """Raise if the graph declares `cls` or a base of it, and it would load as plain data."""
        if get_type_name(cls) not in self._declared_types:
            if any(
                get_type_name(b) in self._declared_types and is_extensible(b) for b in cls.__mro__
            ):
                fix = "Define this subclass at module level, and import it before compile()."
                raise UnserializableValueError(cls, fix)
        elif find_class(get_type_name(cls)) is not cls:
            raise UnserializableValueError(cls, "Define the class at module level.")
        elif dataclasses.is_dataclass(cls) and not all(f.init for f in dataclasses.fields(cls)):
            raise UnserializableValueError(cls, "Remove init=False from its fields.")

    def _dump_model(self, model: BaseModel) -> Any:
        is_declared = get_type_name(type(model)) in self._declared_types
        fields = model.model_dump()
        if is_declared and isinstance(model, RootModel):
            fields = {"root": fields}
        if not is_declared or not isinstance(fields, dict):
            return fields
        for name, field in type(model).model_fields.items():
            if name not in fields:
                continue
            # `model_dump` drops the class of a nested instance, and the fields of a subclass.
            if any(map(self._keeps_class, _iterate_instances(value := getattr(model, name)))):
                fields[name] = value
            if isinstance(field.validation_alias, str):
                fields[field.validation_alias] = fields.pop(name)
        return fields

    def _keeps_class(self, instance: Any) -> bool:
        # The parent's validation restores a declared class that has no module-level name.
        name = get_type_name(type(instance))
        return name not in self._declared_types or find_class(name) is type(instance)


def _iterate_instances(value: Any) -> Iterator[Any]:
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        yield value
    elif isinstance(value, (dict, list, *_COLLECTIONS)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_instances(item)


def create_serializer() -> StrictSerializer:
    enable_schema_allowlists()
    return StrictSerializer()


def types_of(graph: Any) -> set[tuple[str, ...]]:
    """Return the types that a compiled graph and its subgraphs declare, for `with_allowlist`."""
    annotations: list[Any] = []
    for member in (graph, *(subgraph for _, subgraph in graph.get_subgraphs(recurse=True))):
        annotations += [*get_schemas(member), *get_entrypoint_annotations(member)]
        annotations.append(getattr(member, "context_schema", None))
        for channel in getattr(member, "channels", {}).values():
            annotations += [getattr(channel, name, None) for name in ("ValueType", "UpdateType")]
    return build_allowlist(schemas=annotations) | set(
        map(get_type_name, collect_classes(annotations))
    )
