"""Strict JSON parsing, into values that checkpoints and events can serialize."""

import math
from typing import Any

import jiter

MAX_DEPTH = 32


def parse_strict_json(text: str) -> Any:
    """Parse one complete document, or raise `ValueError` with a reason that a model can act on."""
    value = jiter.from_json(
        text.encode(errors="surrogatepass"), allow_inf_nan=False, catch_duplicate_keys=True
    )
    check_serializable(value)
    return value


def check_serializable(value: Any, depth: int = 0) -> None:
    """Raise `ValueError` for valid JSON that a checkpoint or an event cannot serialize."""
    if isinstance(value, dict | list):
        if depth >= MAX_DEPTH:
            raise ValueError(f"nested more than {MAX_DEPTH} levels deep")
        for item in value.values() if isinstance(value, dict) else value:
            check_serializable(item, depth + 1)
    elif isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise ValueError("an integer does not fit in 64 bits")
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("a number is out of range")


def normalize_surrogates(text: str) -> str:
    """Join surrogate pairs and replace lone surrogates, which UTF-8 cannot encode."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def restore_numbers(original: Any, filtered: Any) -> Any:
    """Tokenizing and detokenizing turns a number into a string. Restore such numbers."""
    if isinstance(original, dict) and isinstance(filtered, dict):
        return {key: restore_numbers(original.get(key), item) for key, item in filtered.items()}
    if isinstance(original, list) and isinstance(filtered, list):
        return list(map(restore_numbers, original, filtered, strict=True))
    return original if isinstance(original, int | float) and filtered == str(original) else filtered
