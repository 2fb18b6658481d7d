"""Filters a model's output while it streams."""

from rillet.pii.detokenization import restore_value
from rillet.pii.normalization import NormalizedText
from rillet.pii.recognizer import Confidence, EntityMatch
from rillet.pii.redactor import Redactor

_MAX_LOOKBEHIND = 256
# A longer buffer is rescanned only after it grows by a quarter, which keeps the time linear.
_RESCAN_THRESHOLD = 48


class StreamFilter:
    """The results of `feed` and `close` concatenate to `reveal(protect(text, "output"))`."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._rules = redactor.privacy.get_rules("output")
        self._recognizers = self._rules.recognizers
        self._context = ""
        self._buffer: list[str] = []
        self._characters_until_scan = 0
        self._partial_placeholder = ""

    def feed(self, delta: str) -> str:
        """Return the text that is safe to show. Raise before any part of a blocked value."""
        if self._recognizers:
            self._buffer.append(delta)
            self._characters_until_scan -= len(delta)
            if self._characters_until_scan > 0:
                return ""
            delta = self._flush_buffer(final=False)
        return self._detokenize(delta, final=False) if delta else ""

    def close(self) -> str:
        remainder = self._flush_buffer(final=True) if self._recognizers else ""
        return self._detokenize(remainder, final=True)

    def _flush_buffer(self, final: bool) -> str:
        redactor, source = self._redactor, "".join(self._buffer)
        special = redactor.patterns.special if final else redactor.patterns.streamed_special
        normalized = NormalizedText(source, special, redactor.vault.contains_bare, self._context)
        text, start = normalized.text, normalized.start
        stop = len(text)
        if not final:
            stop = min(
                recognizer.find_stable_offset(text, start) for recognizer in self._recognizers
            )
        matches: list[EntityMatch] = []
        if stop > start:
            matches = self._rules.find_matches(text, start, stop, "")
            matches, stop = _truncate_matches(matches, stop)
        end = normalized.get_source_offset(stop)
        remainder = source[end:]
        self._buffer = [remainder]
        self._characters_until_scan = (
            len(remainder) // 4 if len(remainder) > _RESCAN_THRESHOLD else 0
        )
        self._context = text[:stop][-_MAX_LOOKBEHIND:]
        if not matches:
            return source[:end]
        with redactor.vault.open_transaction():
            return redactor.replace_matches(normalized, matches, stop, self._rules)

    def _detokenize(self, protected: str, final: bool) -> str:
        redactor, text = self._redactor, self._partial_placeholder + protected
        patterns = redactor.patterns
        if not patterns.placeholder_types:
            return text
        pattern = patterns.placeholder if final else patterns.streamed_placeholder
        parts: list[str] = []
        offset, stop = 0, len(text)
        for match in pattern.finditer(text):
            if match.lastgroup == "partial":
                stop = match.start()
                break
            parts += text[offset : match.start()], restore_value(match, redactor.vault) or match[0]
            offset = match.end()
        self._partial_placeholder = text[stop:]
        return "".join(parts) + text[offset:stop]


def _truncate_matches(matches: list[EntityMatch], stop: int) -> tuple[list[EntityMatch], int]:
    """Decrease `stop` until it splits no match. Return the matches before it, and `stop`."""
    extents = [
        m.extent or (m.start, m.end) for m in matches if m.confidence is not Confidence.FORMAT_ONLY
    ]
    for start, end in sorted(extents, reverse=True):
        if start < stop < end:
            stop = start
    return [match for match in matches if match.start < stop and match.end <= stop], stop
