"""The formats of placeholders, masks, hashes and redactions, and the patterns that match them.

Unlike asterisks and brackets, bullets and guillemets are not Markdown, JSON or HTML syntax.
"""

import re
from functools import lru_cache

from rillet.pii.normalization import ESCAPE, PARTIAL_ESCAPE

ID_LENGTH = 6
_HASH_LENGTH = 12
_BULLETS = "••••"

# The encodings of angle brackets that models emit.
_OPEN = r"(?:\\?<|&(?:amp;)?(?:lt|#60|#x3c);|\\u003c|%(?:25)?3c|＜)"
_CLOSE = r"(?:\\?>|&(?:amp;)?(?:gt|#62|#x3e);|\\u003e|%(?:25)?3e|＞)"
_UNDERSCORE = r"\\?_"
_PARTIAL_ENTITY = r"&(?:amp;)?#?[0-9a-z]{0,3}"


def format_placeholder(entity_type: str, identifier: str) -> str:
    return f"<{entity_type.upper()}_{identifier.lower()}>"


def parse_placeholder(placeholder: str) -> tuple[str, str]:
    """Return the entity type and the identifier."""
    entity_type, _, identifier = placeholder.strip("<>").lower().rpartition("_")
    return entity_type, identifier


def format_redaction(entity_type: str) -> str:
    return f"«{entity_type.upper()} redacted»"


def format_hash(entity_type: str, digest: str) -> str:
    return f"«{entity_type.upper()} {digest[:_HASH_LENGTH]}»"


def format_mask(entity_type: str, value: str) -> str:
    if entity_type == "email":
        local, _, domain = value.rpartition("@")
        return f"{local[:1] if len(local) > 2 else ''}{_BULLETS}@{domain}"
    characters = re.sub(r"[^A-Za-z0-9]", "", value)
    return _BULLETS + (characters[-4:] if len(characters) >= 9 and entity_type != "ip" else "")


class Patterns:
    """Each `streamed_` pattern first tries the group `partial`: a suffix that may yet match."""

    def __init__(self, entity_types: frozenset[str], placeholder_types: frozenset[str]) -> None:
        type_name = f"(?:{format_alternation(entity_types | placeholder_types)})"
        token_type = f"(?:{format_alternation(placeholder_types)})"
        names = sorted(map(str.upper, placeholder_types))
        name_prefix = "|".join(map(_format_prefix_pattern, names)) or "(?!)"
        initials = "".join(sorted({name[0] + name[0].lower() for name in names}))
        self.placeholder_types = placeholder_types

        replacement = (
            rf"(?P<replacement><{type_name}_[0-9a-f]{{{ID_LENGTH}}}>"
            rf"|«{type_name} (?:redacted|[0-9a-f]{{{_HASH_LENGTH}}})»"
            rf"|{_BULLETS}(?:[A-Za-z0-9]{{4}}(?![0-9]))?)"
        )
        self.replacement = re.compile(
            rf"(<{type_name}_[0-9a-f]{{{ID_LENGTH},64}}>|«{type_name} \w+»)"
        )
        special = (
            rf"(?P<escape>{ESCAPE})|{replacement}"
            rf"|(?P<placeholder>(?i:{token_type}_[0-9a-f]{{{ID_LENGTH},64}}))"
        )
        partial = (
            rf"{PARTIAL_ESCAPE}|<[A-Z0-9_]{{0,33}}[0-9a-f]{{0,{ID_LENGTH}}}"
            rf"|«(?:[A-Z0-9_]{{1,32}}(?: [0-9a-z]{{0,{_HASH_LENGTH}}})?)?"
            rf"|•{{1,3}}|{_BULLETS}[A-Za-z0-9]{{0,4}}|(?i:{name_prefix}|{token_type}_[0-9a-f]{{0,64}})"
        )
        lookahead = rf"(?=[\\%&<«•\xad\u200b-\u2069\ufeff{initials}])"
        self.special, self.streamed_special = _compile_pair(lookahead, special, partial, re.A)

        placeholder = (
            rf"(?:(?P<angle>{_OPEN})|(?P<square>\[))?"
            rf"(?P<type>{token_type.replace('_', _UNDERSCORE)})(?:{_UNDERSCORE}|-)"
            rf"(?P<id>[0-9a-f]{{{ID_LENGTH},64}}+)"
            rf"(?(angle){_CLOSE})(?(square)\](?![(\[]))"  # Square brackets may be a Markdown link.
        )
        partial = (
            rf"(?:{_OPEN}|\[)?(?:{name_prefix}|{token_type.replace('_', _UNDERSCORE)}"
            rf"\\?(?:[_-][0-9a-f]{{0,64}}(?:\]|[\\%][0-9a-z]{{0,4}}|{_PARTIAL_ENTITY})?)?)"
            rf"|{_OPEN}|\[|\\(?:u[03]{{0,3}})?|{_PARTIAL_ENTITY}|%(?:25?)?3?"
        )
        lookahead = rf"(?=[\\%&<＜\[{initials}])"
        self.placeholder, self.streamed_placeholder = _compile_pair(
            lookahead, placeholder, partial, re.A | re.I
        )


get_patterns = lru_cache(maxsize=32)(Patterns)


def _compile_pair(
    lookahead: str, complete: str, partial: str, flags: int
) -> tuple[re.Pattern[str], re.Pattern[str]]:
    return (
        re.compile(rf"{lookahead}(?:{complete})", flags),
        re.compile(rf"{lookahead}(?:(?P<partial>(?:{partial})\Z)|{complete})", flags),
    )


def format_alternation(entity_types: frozenset[str]) -> str:
    return "|".join(sorted(map(str.upper, entity_types), reverse=True)) or "(?!)"


def _format_prefix_pattern(type_name: str) -> str:
    """Return a pattern that matches each non-empty prefix of `type_name`."""
    steps = (r"\\?(?:_|\Z)" if letter == "_" else rf"(?:{letter}|\Z)" for letter in type_name[1:])
    return type_name[0] + "".join(steps)
