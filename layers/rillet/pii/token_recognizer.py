"""The recognizer of the entity types that are single tokens: emails, IP addresses and API keys."""

import re
from collections.abc import Callable, Container, Iterator

from rillet.pii.api_keys import PARTIAL_PEM, find_api_keys
from rillet.pii.emails import LETTER, find_emails
from rillet.pii.ip_addresses import find_ip_addresses
from rillet.pii.recognizer import EntityMatch

_SCANNERS: dict[str, Callable[[str, int, str], Iterator[EntityMatch]]] = {
    "api_key": find_api_keys,
    "email": find_emails,
    "ip": find_ip_addresses,
}
_TOKEN = rf"(?:[{LETTER}0-9._%+'’@:/=-]++|。(?=[{LETTER}0-9-]))*"
_TOKEN_REVERSED = re.compile(_TOKEN)
# An address may have a space on either side of its @.
_SPACED_TOKEN_REVERSED = re.compile(
    rf"{_TOKEN}(?:(?:\A(?= [{LETTER}0-9._%+'’-])|(?<=@)|(?= @)) {_TOKEN})*"
)
# Every scanner has matched or failed within this many characters.
_MAX_PARTIAL_LENGTH = 1024


class TokenRecognizer:
    def __init__(self, entity_types: Container[str]) -> None:
        self._scanners = [scanner for name, scanner in _SCANNERS.items() if name in entity_types]
        self._partial_token = _SPACED_TOKEN_REVERSED if "email" in entity_types else _TOKEN_REVERSED

    def find_matches(
        self, text: str, start: int, stop: int, json_key: str
    ) -> Iterator[EntityMatch]:
        for scanner in self._scanners:
            yield from scanner(text, start, json_key)

    def find_stable_offset(self, text: str, start: int) -> int:
        token = self._partial_token.match(text[start:][: -_MAX_PARTIAL_LENGTH - 1 : -1])
        offset = len(text) - (token.end() if token else 0)
        pem = PARTIAL_PEM.search(text, start)
        return min(offset, pem.start()) if pem else offset
