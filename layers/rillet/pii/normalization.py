"""Normalizes text for the recognizers, and maps its offsets back to the source."""

import html
import re
from bisect import bisect_right
from collections.abc import Callable

# Substitutes for a placeholder or mask, so that nothing matches in it and protection is idempotent.
SENTINEL = "\ufffc"

# Dashes and dots that separate digit groups. They also separate words, so they are not normalized.
WIDE_SEPARATORS = "—―─ーｰ﹘﹣·・"

_INVISIBLE = "".join(
    map(chr, (0xAD, *range(0x200B, 0x2010), *range(0x202A, 0x202F), *range(0x2060, 0x206A), 0xFEFF))
)
_ASCII_EQUIVALENTS = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},  # Full-width ASCII
    **{zero + n: 0x30 + n for zero in (0x660, 0x6F0, 0x966) for n in range(10)},  # Arabic, Hindi
    **dict.fromkeys((0xA0, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000), 0x20),
    **dict.fromkeys((*range(0x2010, 0x2014), 0x2212), 0x2D),
}

# JSON, Markdown, URL and HTML escapes. Nested JSON doubles its backslashes.
ESCAPE = (
    r"\\{1,4}(?:u[0-9a-fA-F]{4}|[nrt\"/_.+()@-])"
    r"|%(?:25)?(?:0[9aAdD]|2[0-9a-fA-F]|3[a-fA-F]|40|5[b-fB-F]|7[b-dB-D])"
    r"|&(?:#[0-9]{1,5}|#x[0-9a-fA-F]{1,4}|nbsp|commat|amp|quot|lt|gt);"
    rf"|[{_INVISIBLE}]"
)
PARTIAL_ESCAPE = r"\\{1,4}(?:u[0-9a-fA-F]{0,3})?|%(?:25)?[0-7]?|&#?[0-9a-zA-Z]{0,6}"


def normalize_characters(text: str) -> str:
    """Map characters to their ASCII equivalents. The length does not change."""
    return text if text.isascii() else text.translate(_ASCII_EQUIVALENTS)


def _decode_escape(escape: str) -> str:
    if escape[0] == "%":
        return chr(int(escape[-2:], 16))
    if escape[0] == "&":
        character = html.unescape(escape)
    elif len(code := escape.lstrip("\\")) == 5:
        character = chr(int(code[1:], 16))
    else:
        character = {"n": "\n", "r": "\r", "t": "\t"}.get(code, code)
    return "" if character in _INVISIBLE else character


class NormalizedText:
    """`text` is `context`, then `source` with escapes decoded and replacements set to `SENTINEL`.

    `special` matches both. `text` ends where its group `partial` matches.
    """

    __slots__ = ("_source_offsets", "_text_offsets", "source", "start", "text")

    def __init__(
        self,
        source: str,
        special: re.Pattern[str],
        is_in_vault: Callable[[str], bool],
        context: str = "",
    ) -> None:
        self.source = source
        self.start = len(context)
        # Corresponding offsets in `text` and `source`, after each substitution.
        self._text_offsets, self._source_offsets = [self.start], [0]
        parts: list[str] = []
        offset, stop = 0, len(source)
        for match in special.finditer(source):
            group = match.lastgroup
            if group == "partial":
                stop = match.start()
                break
            if group == "placeholder" and not is_in_vault(match[0]):
                continue
            decoded = _decode_escape(match[0]) if group == "escape" else SENTINEL
            parts += source[offset : match.start()], decoded
            self._text_offsets.append(
                self._text_offsets[-1] + match.start() - offset + len(decoded)
            )
            self._source_offsets.append(offset := match.end())
        self.text = context + normalize_characters("".join(parts) + source[offset:stop])

    def get_source_offset(self, offset: int) -> int:
        """Convert an offset in `text` to an offset in `source`."""
        index = bisect_right(self._text_offsets, offset) - 1
        return self._source_offsets[index] + offset - self._text_offsets[index]
