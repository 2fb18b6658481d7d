"""Validates the `store` object of langgraph.json, without importing LangChain."""

import math
from collections.abc import Mapping
from typing import Any

from rillet.errors import SetupError
from rillet.store.schema import validate_dimensions

# The last two change nothing: DynamoDB deletes expired items, and no read returns one.
_TTL_KEYS = ("default_ttl", "refresh_on_read", "sweep_interval_minutes", "omit_expired")


def validate_store_options(options: Mapping[str, Any]) -> None:
    """Raise `SetupError` for an unknown key or an invalid value."""
    _validate_keys("store", options, ("index", "ttl"))
    if (index := options.get("index")) is not None:
        _validate_keys("store.index", index, ("embed", "dims", "fields"))
        validate_dimensions(index.get("dims"))
        embed = index.get("embed")
        is_name = isinstance(embed, str) and embed.strip()
        if not (is_name or callable(embed) or hasattr(embed, "embed_documents")):
            raise SetupError(
                'store.index.embed must be "provider:model", "file.py:attribute", an Embeddings '
                f"or a function, got {embed!r}."
            )
        if not (index.get("fields") is None or is_path_list(index["fields"])):
            raise SetupError(
                f"store.index.fields must be a list of JSON paths, got {index['fields']!r}."
            )
    if (ttl := options.get("ttl")) is not None:
        _validate_keys("store.ttl", ttl, _TTL_KEYS)
        if not is_valid_ttl(minutes := ttl.get("default_ttl")):
            raise SetupError(
                f"store.ttl.default_ttl must be a positive number of minutes, got {minutes!r}."
            )
        if not isinstance(refresh := ttl.get("refresh_on_read", True), bool):
            raise SetupError(f"store.ttl.refresh_on_read must be a boolean, got {refresh!r}.")


def is_valid_ttl(minutes: object) -> bool:
    if isinstance(minutes, int | float) and not isinstance(minutes, bool):
        return 0 < minutes < math.inf
    return minutes is None


def is_path_list(paths: object) -> bool:
    return isinstance(paths, list | tuple) and all(isinstance(path, str) for path in paths)


def _validate_keys(name: str, options: object, known_keys: tuple[str, ...]) -> None:
    if not isinstance(options, Mapping):
        raise SetupError(f"{name} must be an object with keys from {known_keys}, got {options!r}.")
    if unknown_keys := [key for key in options if key not in known_keys]:
        raise SetupError(f"{name} has the unknown key {unknown_keys[0]!r}. Use {known_keys}.")
