"""User-defined detectors. They use the `regex` package, which supports partial matches."""

import re
from collections.abc import Callable, Iterator

import regex

from rillet.errors import SetupError
from rillet.pii.normalization import normalize_characters
from rillet.pii.recognizer import DetectorTimeoutError, EntityMatch

_FLAGS = {re.I: regex.I, re.M: regex.M, re.S: regex.S, re.X: regex.X, re.A: regex.A}
_CHARACTER = re.compile(r"\\u([0-9a-fA-F]{4})|\\?([^\x00-\x7f])|\[\\b|\\.")
# Chinese, Japanese and Thai have no word separators, so each letter is a word boundary.
_UNSPACED = r"[\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af]"
_BOUNDARY = rf"(?:(?={_UNSPACED})|(?<={_UNSPACED})|\b)"


class CustomRecognizer:
    def __init__(
        self,
        entity_type: str,
        pattern: str | re.Pattern[str],
        check: Callable[[str], object] | None,
    ) -> None:
        self._entity_type = entity_type
        self._check = check
        flags = 0
        if isinstance(pattern, re.Pattern):
            flags = sum(
                regex_flag for re_flag, regex_flag in _FLAGS.items() if pattern.flags & re_flag
            )
            pattern = pattern.pattern
        if not isinstance(pattern, str) or not (check is None or callable(check)):
            raise SetupError(
                f"Privacy: the detector {entity_type} needs a regular expression, for partial"
                " matching in streams. Put a function in Detector(pattern, check=function)."
            )
        source = _CHARACTER.sub(_normalize_pattern_character, pattern)
        try:
            self._pattern = regex.compile(source, flags)
        except regex.error as error:
            raise SetupError(
                f"Privacy: fix the pattern of the detector {entity_type}: {error}."
            ) from None
        if self._pattern.fullmatch(""):
            raise SetupError(
                f"Privacy: the detector {entity_type} matches empty text. Use + for *."
            )
        # This never matches fully, so it reports only a partial match at the end of the text.
        comment_terminator = "\n" if self._pattern.flags & regex.X else ""
        self._partial_pattern = regex.compile(
            rf"(?>{source}{comment_terminator})(?=[\s\S])(*SKIP)(*FAIL)", flags
        )
        self._group = "value" if "value" in self._pattern.groupindex else 0

    def find_matches(
        self, text: str, start: int, stop: int, json_key: str
    ) -> Iterator[EntityMatch]:
        try:
            matches = list(self._pattern.finditer(text, start, timeout=_get_timeout(text)))
        except TimeoutError:
            raise DetectorTimeoutError(self._entity_type) from None
        for match in matches:
            value = match[self._group]
            is_valid = value and (self._check is None or self._check(value))
            begin, end = match.span(self._group) if is_valid else (match.start(), match.start())
            yield EntityMatch(self._entity_type, begin, end, extent=match.span())

    def find_stable_offset(self, text: str, start: int) -> int:
        try:
            match = self._partial_pattern.search(
                text, start, partial=True, timeout=_get_timeout(text)
            )
        except TimeoutError:
            raise DetectorTimeoutError(self._entity_type) from None
        return match.start() if match else len(text)


def _get_timeout(text: str) -> float:
    """Return a timeout in seconds that only a superlinear pattern exceeds."""
    return 1 + len(text) / 200_000


def _normalize_pattern_character(match: re.Match[str]) -> str:
    """Patterns run on normalized text, so their full-width characters are normalized too."""
    if match[0] == r"\b":
        return _BOUNDARY
    character = chr(int(match[1], 16)) if match[1] else match[2]
    if character and (normalized := normalize_characters(character)) != character:
        return re.escape(normalized)
    return match[0]
