"""Limits a schema's patterns. Even a linear-time engine is slow with many states."""

import math
import re

from rillet.structured.schema import Path, build_schema_error, format_path

MAX_PATTERNS = 100
MAX_LARGE_PATTERNS = 5
MAX_LENGTH = 1000
MAX_COMPILED_BYTES = 4_000_000  # Unicode classes are big: this is about 64 letters of any script.

_LARGE_BYTES = 200_000
_SIZES = (3_000, 12_000, 50_000, _LARGE_BYTES, 1_000_000, MAX_COMPILED_BYTES)
_STATE_BYTES = 32
_FREE_SPACING = re.compile(r"\(\?[a-zA-Z-]*x")


class PatternLimiter:
    def __init__(self) -> None:
        self._sizes: list[int] = []

    def check_pattern(self, pattern: str, path: Path) -> float:
        """Return the maximum number of active states, or raise `InvalidRequestError`."""
        if len(self._sizes) == MAX_PATTERNS:
            raise build_schema_error(
                format_path(path), f"a schema may have at most {MAX_PATTERNS} patterns"
            )
        if len(pattern) > MAX_LENGTH:
            raise build_schema_error(
                format_path(path), f"a pattern may have at most {MAX_LENGTH:,} characters"
            )
        size = next((size for size in _SIZES if _compiles_within(pattern, size)), None)
        if size is None:
            raise build_schema_error(
                format_path(path),
                "the pattern is invalid, too large, or uses look-around or back-references, "
                "which cannot be matched in linear time",
            )
        self._sizes.append(size)
        if sum(size > _LARGE_BYTES for size in self._sizes) > MAX_LARGE_PATTERNS:
            raise build_schema_error(
                format_path(path), "too many patterns have large repeats; use maxLength"
            )
        return min(size / _STATE_BYTES, _estimate_unrolled_length(pattern))


def _estimate_unrolled_length(pattern: str) -> float:
    """Return an upper bound, as if every number in the pattern repeated all of it."""
    if _FREE_SPACING.search(pattern):  # There, one number can be written as several.
        return math.inf
    return len(pattern) * math.prod(int(number) or 1 for number in re.findall("[0-9]+", pattern))


def _compiles_within(pattern: str, size: int) -> bool:
    import jsonschema_rs

    options = jsonschema_rs.RegexOptions(size_limit=size)
    try:
        jsonschema_rs.Draft202012Validator({"pattern": pattern}, pattern_options=options)
    except ValueError:
        return False
    return True
