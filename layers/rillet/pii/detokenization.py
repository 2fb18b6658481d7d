"""Restores the values behind placeholders, and finds the placeholders that cannot be restored."""

import html
import re
from collections.abc import Container, Iterator
from functools import lru_cache
from urllib.parse import quote, unquote

from rillet.pii import replacements
from rillet.pii.normalization import normalize_characters
from rillet.pii.vault import TokenVault

_BACKSLASH_OR_INVISIBLE = re.compile(r"[\\\xad\u200b-\u200f\u2060\ufeff]")
_HEX_ID = re.compile(rf"[0-9a-f]{{{replacements.ID_LENGTH},64}}", re.I)


def restore_value(
    match: re.Match[str], vault: TokenVault, entity_types: Container[str] | None = None
) -> str | None:
    """Return the value for a match of `Patterns.placeholder`, or None if unknown or withheld.

    `entity_types` limits the result to those types and to ambiguous values.
    """
    entity_type = match["type"].replace("\\", "").lower()
    placeholder = replacements.format_placeholder(entity_type, match["id"])
    value = vault.get_value(placeholder)
    is_permitted = entity_types is None or entity_type in entity_types
    if value is None or not (is_permitted or vault.is_ambiguous(placeholder)):
        return None
    # A percent-encoded placeholder is part of a URL, where a literal "+" would mean a space.
    bracket = match["angle"] or ""
    if bracket.startswith("%"):
        value = quote(value, safe="@%", errors="surrogatepass")
    return quote(value) if bracket.startswith("%25") else value


def find_placeholder_types(
    text: str, vault: TokenVault, entity_types: frozenset[str]
) -> Iterator[str]:
    """Yield the entity type of each placeholder in `text`, even a malformed or invented one."""
    for _ in range(2):  # Nested URLs and markup are encoded twice.
        text = html.unescape(unquote(text))
    text = _BACKSLASH_OR_INVISIBLE.sub("", normalize_characters(text))
    for match in _compile_lenient_pattern(entity_types).finditer(text):
        if stored_type := vault.get_type_by_id(match["id"] or match["lone_id"]):
            yield stored_type
        elif match["type"] and _is_invented_placeholder(match, vault):
            yield re.sub(r"[ -]", "_", match["type"].lower())


def _is_invented_placeholder(match: re.Match[str], vault: TokenVault) -> bool:
    """Exclude ordinary text such as `<phone_number>`, `<API_KEY_HERE>` and `email_123456`."""
    is_upper_case, identifier = match["type"].isupper(), match["id"]
    is_hex = bool(_HEX_ID.fullmatch(identifier))
    if match["open"] and match["close"]:
        return is_hex or (is_upper_case and bool(re.search(r"[0-9]|xxx|XXX", identifier)))
    start = match.start("type")
    is_word_start = not match.string[max(start - 1, 0) : start].isalnum()
    if not (is_hex and is_upper_case and is_word_start and match["separator"] == "_"):
        return False
    has_id_length = len(identifier) <= replacements.ID_LENGTH + 2
    return has_id_length and (
        not identifier.isdigit() or match["type"].lower() in vault.get_entity_types()
    )


@lru_cache(maxsize=32)
def _compile_lenient_pattern(entity_types: frozenset[str]) -> re.Pattern[str]:
    names = replacements.format_alternation(entity_types).replace("_", "[ _-]?")
    return re.compile(
        rf"(?P<open>[<\[{{«] ?)?(?P<type>{names})(?P<separator>[\W_]{{0,3}})"
        r"(?=(?P<id>[0-9a-z]{1,64}+)(?P<close> ?[>\]}»])?)"
        rf"|(?:\A|[<\[_])(?P<lone_id>{_HEX_ID.pattern}+)(?![0-9a-z])",
        re.I | re.A,
    )
