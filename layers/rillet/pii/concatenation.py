"""Splits card numbers, phone numbers and IPv4 addresses that have no separator between them."""

import re
from collections.abc import Iterator

from rillet.pii import labels, numbering_plans
from rillet.pii.cards import is_card_number
from rillet.pii.recognizer import Confidence, EntityMatch, get_preceding_text

_MAX_VALUES = 4
_MIN_LENGTH = re.compile(r"[0-9()+ .-]{14}")
_CARDS = (
    re.compile(r"[0-9]{4}([ -]?)[0-9]{4}\1[0-9]{4}\1[0-9]{4}"),
    re.compile(r"[0-9]{4}([ -]?)[0-9]{6}\1[0-9]{5}"),
)
_PHONES = (
    re.compile(r"1[3-9][0-9]([ -]?)[0-9]{4}\1[0-9]{4}"),  # Chinese mobiles
    re.compile(r"(?:\([2-9][0-9]{2}\) ?|[2-9][0-9]{2}[ .-]?)[2-9][0-9]{2}[ .-]?[0-9]{4}"),
)
_INTERNATIONAL = re.compile(r"\+[0-9](?:[ ()-]{0,2}[0-9]){7,14}")
_IPV4_PREFIX = re.compile(r"(?:(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])\.){3}")
_OCTET = re.compile(r"25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9]")
_JUNCTION = re.compile(r"[0-9]|[(+][0-9]")
_CONTINUATION = re.compile(r"\.?[0-9]")


def find_concatenated_values(text: str, start: int, json_key: str) -> list[EntityMatch]:
    """Return the two or more adjacent values that begin at `start`, or an empty list."""
    if not _MIN_LENGTH.match(text, start) or text[max(start - 1, 0) : start] == ".":
        return []
    values = _split_values(text, start, 1)
    if not values:
        return []
    context = get_preceding_text(text, start, json_key)
    has_label = labels.CARD_LABEL.search(context) or labels.PHONE_LABEL.search(context)
    extent = (start, values[-1].end)
    return [
        value._replace(confidence=Confidence.from_evidence(has_label), extent=extent)
        for value in values
    ]


def _split_values(text: str, start: int, count: int) -> list[EntityMatch]:
    """`count` includes the value at `start`."""
    for entity_type, end in _find_value_ends(text, start):
        value = EntityMatch(entity_type, start, end)
        if (
            count < _MAX_VALUES
            and _JUNCTION.match(text, end)
            and (rest := _split_values(text, end, count + 1))
        ):
            return [value, *rest]
        if count > 1 and not _CONTINUATION.match(text, end):
            return [value]
    return []


def _find_value_ends(text: str, start: int) -> Iterator[tuple[str, int]]:
    """Yield the entity type and end offset of each value at `start`, whatever follows it."""
    for pattern in _CARDS:
        if (match := pattern.match(text, start)) and is_card_number(match[0]):
            yield "credit_card", match.end()
    for pattern in _PHONES:
        if match := pattern.match(text, start):
            yield "phone", match.end()
    if match := _INTERNATIONAL.match(text, start):
        for end in range(match.end(), start + 8, -1):
            digits = re.sub(r"\D", "", text[start:end])
            if text[end - 1].isdigit() and numbering_plans.is_assigned(digits):
                yield "phone", end
    if match := _IPV4_PREFIX.match(text, start):
        for end in range(match.end() + 1, min(match.end() + 3, len(text)) + 1):
            if _OCTET.fullmatch(text, match.end(), end):
                yield "ip", end
