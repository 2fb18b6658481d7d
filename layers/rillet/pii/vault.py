"""Maps a thread's values to placeholders and back.

The stored form is a string-to-string mapping with three kinds of entry:

    <PHONE_1a2b3c>              the value
    ambiguous:<PHONE_1a2b3c>    the value was first seen in an ambiguous match
    confirmed:<PHONE_1a2b3c>    a confident match followed

No entry is ever overwritten, so entries can be loaded in any order.
"""

import hmac
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from rillet.pii import replacements
from rillet.pii.normalization import normalize_characters

_AMBIGUOUS = "ambiguous:"
_CONFIRMED = "confirmed:"
_PREFIX_LENGTH = 3


class TokenVault:
    """The owner may add to `entries` at any time, and removes from `unsaved` what it has stored."""

    def __init__(self, key: bytes, entries: dict[str, str]) -> None:
        self.entries = entries
        self.unsaved: dict[str, str] = {}
        self._key = key
        self._lock = threading.RLock()  # Synchronous tools and nodes run on worker threads.
        self._pending: dict[str, str] = {}
        self._indexed_count = 0
        self._entity_types: frozenset[str] = frozenset()
        self._types_by_id: dict[str, str] = {}
        self._placeholders_by_value: dict[str, str] = {}
        self._lengths_by_prefix: dict[str, list[int]] = {}

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Commit the entries that `tokenize` creates, unless the block raises."""
        with self._lock:
            try:
                yield
                self.entries.update(self._pending)
                self.unsaved.update(self._pending)
            finally:
                self._pending = {}

    def tokenize(self, entity_type: str, value: str, *, ambiguous: bool, verbatim: bool) -> str:
        """Return the placeholder for `value`. Spellings share one, unless `verbatim` is set."""
        placeholder = self._derive_placeholder(entity_type, value, verbatim)
        existing = self.get_value(placeholder)
        if existing is None:
            if ambiguous:  # First, so that a partial save never stores the value without it.
                self._pending[_AMBIGUOUS + placeholder] = placeholder
            self._pending[placeholder] = value
        elif ambiguous and existing != value:
            return self.tokenize(entity_type, value, ambiguous=True, verbatim=True)
        if not ambiguous and self.is_ambiguous(placeholder):
            self._pending[_CONFIRMED + placeholder] = placeholder
        return placeholder

    def get_value(self, placeholder: str) -> str | None:
        return self.entries.get(placeholder) or self._pending.get(placeholder)

    def is_ambiguous(self, placeholder: str) -> bool:
        return bool(
            self.get_value(_AMBIGUOUS + placeholder)
            and not self.get_value(_CONFIRMED + placeholder)
        )

    def find_placeholder(self, entity_type: str, value: str) -> str | None:
        """Return the placeholder of any spelling of `value`, if the vault contains one."""
        if not self.entries and not self._pending:
            return None
        placeholder = self._derive_placeholder(entity_type, value, verbatim=False)
        return placeholder if self.get_value(placeholder) else None

    def is_confirmed(self, entity_type: str, value: str) -> bool:
        placeholder = self.find_placeholder(entity_type, value)
        return placeholder is not None and not self.is_ambiguous(placeholder)

    def contains_bare(self, bare_placeholder: str) -> bool:
        entity_type, _, identifier = bare_placeholder.rpartition("_")
        return bool(self.get_value(replacements.format_placeholder(entity_type, identifier)))

    def get_entity_types(self) -> frozenset[str]:
        self._update_indexes()
        return self._entity_types

    def get_type_by_id(self, identifier: str) -> str | None:
        self._update_indexes()
        return self._types_by_id.get(identifier.lower())

    def replace_values(self, text: str) -> str:
        """Replace each stored value in `text` with its placeholder, longest value first."""
        self._update_indexes()
        parts: list[str] = []
        copied = offset = 0
        while offset < len(text):
            for length in self._get_candidate_lengths(text[offset : offset + _PREFIX_LENGTH]):
                value = text[offset : offset + length]
                if placeholder := self._placeholders_by_value.get(value):
                    parts += text[copied:offset], placeholder
                    copied = offset = offset + len(value)
                    break
            else:
                offset += 1
        return "".join(parts) + text[copied:]

    def hash_value(self, entity_type: str, value: str, *, verbatim: bool = False) -> str:
        if verbatim:
            message = f"rillet.pii.verbatim:{entity_type}:{value}"
        else:
            message = f"rillet.pii:{entity_type}:{_canonicalize(entity_type, value)}"
        return hmac.digest(self._key, message.encode(errors="surrogatepass"), "sha256").hex()

    def _derive_placeholder(self, entity_type: str, value: str, verbatim: bool) -> str:
        """Use the shortest prefix of the digest that does not collide with another value."""
        digest = self.hash_value(entity_type, value, verbatim=verbatim)
        length = replacements.ID_LENGTH
        while True:
            placeholder = replacements.format_placeholder(entity_type, digest[:length])
            existing = self.get_value(placeholder) or value
            if existing == value or (
                self.hash_value(entity_type, existing, verbatim=verbatim) == digest
            ):
                return placeholder
            length += 2

    def _get_candidate_lengths(self, prefix: str) -> list[int]:
        lengths = self._lengths_by_prefix
        return lengths.get(prefix, []) + lengths.get(prefix[:1], [])

    def _update_indexes(self) -> None:
        """Index the entries added since the last call. A dict preserves insertion order."""
        if self._indexed_count == len(self.entries):
            return
        with self._lock:
            new_count = max(len(self.entries) - self._indexed_count, 0)
            for placeholder, value in list(islice(reversed(self.entries.items()), new_count)):
                if placeholder.startswith("<"):
                    self._index_entry(placeholder, value)
            self._indexed_count += new_count

    def _index_entry(self, placeholder: str, value: str) -> None:
        entity_type, identifier = replacements.parse_placeholder(placeholder)
        if entity_type not in self._entity_types:
            self._entity_types |= {entity_type}
        self._types_by_id[identifier] = entity_type
        if value not in self._placeholders_by_value or not self.is_ambiguous(placeholder):
            self._placeholders_by_value[value] = placeholder
        prefix = value[: _PREFIX_LENGTH if len(value) >= _PREFIX_LENGTH else 1]
        lengths = self._lengths_by_prefix.get(prefix, [])
        if len(value) not in lengths:
            self._lengths_by_prefix[prefix] = sorted([*lengths, len(value)], reverse=True)


def _canonicalize(entity_type: str, value: str) -> str:
    """Return the same string for every spelling of `value`."""
    if entity_type in ("phone", "credit_card"):
        return re.sub(r"[^0-9+]", "", value)
    return value.lower() if entity_type in ("email", "ip") else normalize_characters(value)
