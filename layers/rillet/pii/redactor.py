"""Replaces the entities in a text according to a rule set."""

import re
from collections.abc import Iterator
from typing import Any

from rillet.errors import RilletError
from rillet.pii import replacements
from rillet.pii.json_transform import is_json, transform_json_text, transform_value
from rillet.pii.normalization import SENTINEL, NormalizedText, normalize_characters
from rillet.pii.policy import BUILT_IN_TYPES, Direction, Privacy, RuleSet
from rillet.pii.recognizer import Confidence, DetectorTimeoutError, EntityMatch
from rillet.pii.vault import TokenVault

_BLOCKED_MESSAGES = {
    "input": "This message was not sent, because it contains {}. Remove it and send it again.",
    "tool": "The tool's result was withheld, because it contains {}.",
    "output": "The answer was stopped, because it contains {}.",
}
_BETWEEN_SENTINELS = re.compile(rf"\w(?:[^{SENTINEL}]*\w)?")
_URL_OR_HTML_ESCAPE = re.compile(r"%[0-9a-fA-F]{2}|&#?\w+;")
_MAX_PASSES = 4
_MAX_CACHED_CHARACTERS = 4_000_000


class BlockedDataError(RilletError):
    """The text contains an entity type whose strategy is `block`. The message omits the value."""

    def __init__(self, entity_type: str, direction: Direction) -> None:
        message = _BLOCKED_MESSAGES[direction].format(f"protected data ({entity_type})")
        super().__init__("blocked", message)
        self.entity_type = entity_type


class Redactor:
    def __init__(self, privacy: Privacy, vault: TokenVault) -> None:
        self.privacy = privacy
        self.vault = vault
        self._match_count = 0
        self._replacement_count = 0
        # Every model request repeats the history, so texts without a match are scanned once.
        self._clean_texts: set[tuple[str, str, RuleSet]] = set()
        self._cached_characters = 0

    @property
    def patterns(self) -> replacements.Patterns:
        # Stored entries may have entity types that only an earlier policy tokenized.
        placeholder_types = self.privacy.placeholder_types | self.vault.get_entity_types()
        return replacements.get_patterns(self.privacy.entity_types, placeholder_types)

    def redact_value(self, value: Any, rules: RuleSet) -> Any:
        """Redact text or JSON. On an error, the vault is unchanged."""
        if not rules.strategies:
            return value
        with self.vault.open_transaction():
            # A replacement can expose a neighbouring value, and a new token an earlier occurrence.
            for _ in range(_MAX_PASSES):
                self._replacement_count = 0
                value = transform_value(value, lambda text, key: self._redact(text, rules, key))
                if not self._replacement_count:
                    break
        return value

    def redact_stream_text(self, text: str, rules: RuleSet) -> str:
        """Redact as a stream does: in one pass, and without parsing JSON."""
        with self.vault.open_transaction():
            return self._redact_prose(text, rules, "") if rules.strategies else text

    def replace_matches(
        self, normalized: NormalizedText, matches: list[EntityMatch], end: int, rules: RuleSet
    ) -> str:
        """Return the source up to normalized offset `end`, with `matches` replaced."""
        text, source = normalized.text, normalized.source
        matches = [match for match in matches if self._is_applicable(match, text, rules)]
        for entity_type, start, stop, confidence, _ in matches:
            is_blocked = (
                confidence is Confidence.CONFIDENT and rules.strategies[entity_type] == "block"
            )
            if is_blocked and text[start:stop].strip(SENTINEL):
                raise BlockedDataError(entity_type, rules.direction)
        parts: list[str] = []
        offset = 0
        for match in _resolve_overlaps(text, matches):
            first, last = map(normalized.get_source_offset, (match.start, match.end))
            value, spelling = text[match.start : match.end], source[first:last]
            parts += source[offset:first], self._replace_value(match, value, spelling, rules)
            offset = last
            self._replacement_count += 1
        return "".join(parts) + source[offset : normalized.get_source_offset(end)]

    def _redact(self, text: str, rules: RuleSet, json_key: str) -> str:
        if not rules.is_model_request:
            return self._redact_scalar(text, rules, json_key)
        if (text, json_key, rules) in self._clean_texts:
            return text
        match_count = self._match_count
        try:
            result = self._redact_scalar(text, rules, json_key)
        except DetectorTimeoutError as error:  # Stored text must not fail every later request.
            self._match_count += 1
            return replacements.format_redaction(error.entity_type)
        if self._match_count == match_count and self._cached_characters < _MAX_CACHED_CHARACTERS:
            self._clean_texts.add((text, json_key, rules))
            self._cached_characters += len(text) + 100  # The overhead of an entry.
        return result

    def _redact_scalar(self, text: str, rules: RuleSet, json_key: str) -> str:
        if is_json(text):
            return transform_json_text(
                text, lambda part, key: self._redact(part, rules, key), json_key
            )
        return self._redact_prose(text, rules, json_key)

    def _redact_prose(self, text: str, rules: RuleSet, json_key: str) -> str:
        normalized = NormalizedText(text, self.patterns.special, self.vault.contains_bare)
        end = len(normalized.text)
        matches = rules.find_matches(normalized.text, 0, end, json_key)
        self._match_count += len(matches)
        if rules.is_model_output and json_key and text.isdigit():
            # The model wrote these digits, and a placeholder would turn a number into a string.
            matches = [match for match in matches if self._is_confident(match, text)]
        return self.replace_matches(normalized, matches, end, rules) if matches else text

    def _is_applicable(self, match: EntityMatch, text: str, rules: RuleSet) -> bool:
        if match.confidence is not Confidence.FORMAT_ONLY:
            return match.start < match.end
        # A tool may echo a value without the context that identified it.
        value = text[match.start : match.end]
        return not rules.is_model_output and bool(
            self.vault.find_placeholder(match.entity_type, value)
        )

    def _is_confident(self, match: EntityMatch, value: str) -> bool:
        return match.confidence is Confidence.CONFIDENT or self.vault.is_confirmed(
            match.entity_type, value
        )

    def _replace_value(self, match: EntityMatch, value: str, spelling: str, rules: RuleSet) -> str:
        """`value` is the normalized form of `spelling`."""
        entity_type = match.entity_type
        if not self._is_confident(match, value):
            return self.vault.tokenize(
                entity_type, spelling, ambiguous=True, verbatim=spelling != value
            )
        # Decoding would change the meaning of the surrounding URL or markup.
        is_escaped = spelling != value and bool(_URL_OR_HTML_ESCAPE.search(spelling))
        # Tools need built-in types normalized; the format of a custom type is unknown.
        if entity_type not in BUILT_IN_TYPES and len(spelling) == len(value):
            value = spelling
        elif entity_type == "email":
            value = value.replace("。", ".")
        match rules.strategies[entity_type]:
            case "tokenize":
                value = spelling if is_escaped else value
                return self.vault.tokenize(entity_type, value, ambiguous=False, verbatim=is_escaped)
            case "mask":
                return replacements.format_mask(entity_type, normalize_characters(value))
            case "hash":
                return replacements.format_hash(
                    entity_type, self.vault.hash_value(entity_type, value)
                )
            case "block":
                raise BlockedDataError(entity_type, rules.direction)
            case _:
                return replacements.format_redaction(entity_type)


def _resolve_overlaps(text: str, matches: list[EntityMatch]) -> list[EntityMatch]:
    """Return sorted, disjoint matches that cover `matches`. Confident ones have priority."""
    confident = list(
        _make_disjoint(text, [m for m in matches if m.confidence is Confidence.CONFIDENT])
    )
    others = [match for match in matches if match.confidence is not Confidence.CONFIDENT]
    if not others:
        return confident
    characters = list(text)
    for match in confident:
        characters[match.start : match.end] = SENTINEL * (match.end - match.start)
    return sorted([*confident, *_make_disjoint("".join(characters), others)], key=lambda m: m.start)


def _make_disjoint(text: str, matches: list[EntityMatch]) -> Iterator[EntityMatch]:
    """The earliest, then longest, match has priority. No result contains `SENTINEL`."""
    offset = 0
    for match in sorted(matches, key=lambda m: (m.start, -m.end)):
        if match.end <= offset:
            continue
        if match.start >= offset and text.find(SENTINEL, match.start, match.end) < 0:
            yield match
        else:
            for fragment in _BETWEEN_SENTINELS.finditer(text, max(match.start, offset), match.end):
                yield match._replace(start=fragment.start(), end=fragment.end())
        offset = match.end
