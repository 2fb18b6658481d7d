"""Card and phone numbers, scanned together so that part of one never matches as the other."""

import re
from collections.abc import Container, Iterator

from rillet.pii.cards import find_card
from rillet.pii.concatenation import find_concatenated_values
from rillet.pii.labels import PARTIAL_TRAILING_LABEL_REVERSED
from rillet.pii.normalization import WIDE_SEPARATORS
from rillet.pii.phones import find_phones
from rillet.pii.recognizer import Confidence, EntityMatch

_SEPARATORS = rf"{WIDE_SEPARATORS} \t\r\n()./_-"
# The start of a number, or of a group within one, followed by at least seven digits.
_CANDIDATE_START = re.compile(
    r"[0-9+(](?<![0-9].)(?:(?<=[0-9])|(?<=\()(?:\+ ?\(?)?[0-9]|(?<=\+) ?\(?[0-9])"
    rf"(?:(?:[{_SEPARATORS}]{{0,4}}+[0-9]){{6}}|[0-9]{{3}}(?:,[0-9]{{4}}){{3}})"
)
# Trailing digits, and the suffixes that may still become a time, a hash or a label.
_PARTIAL_NUMBER_REVERSED = re.compile(
    rf"(?:(?::|[a-f]{{0,6}}|(?i:{PARTIAL_TRAILING_LABEL_REVERSED}))[0-9+,{_SEPARATORS}]*[0-9(+])?"
)
_MAX_PARTIAL_LENGTH = 128


class NumberRecognizer:
    def __init__(self, entity_types: Container[str], regions: tuple[str, ...]) -> None:
        self._entity_types = entity_types
        self._regions = regions

    def find_matches(
        self, text: str, start: int, stop: int, json_key: str
    ) -> Iterator[EntityMatch]:
        while (candidate := _CANDIDATE_START.search(text, start)) and candidate.start() < stop:
            start = candidate.start() + 1
            for match in self._match_at(text, candidate.start(), json_key):
                if match.confidence is not Confidence.FORMAT_ONLY:
                    start = match.end
                if match.entity_type in self._entity_types:
                    yield match
                else:  # An empty match keeps a stream from restarting inside the number.
                    extent = match.extent or (match.start, match.end)
                    yield match._replace(end=match.start, extent=extent)

    def find_stable_offset(self, text: str, start: int) -> int:
        digits = _PARTIAL_NUMBER_REVERSED.match(text[start:][: -_MAX_PARTIAL_LENGTH - 1 : -1])
        return len(text) - (digits.end() if digits else 0)

    def _match_at(self, text: str, start: int, json_key: str) -> list[EntityMatch]:
        card = find_card(text, start, json_key)
        values = find_concatenated_values(text, start, json_key)
        if values and (not card or card.end <= values[0].end):
            return values
        if card:
            return [card]
        if "phone" in self._entity_types:
            return find_phones(text, start, json_key, self._regions)
        return []
