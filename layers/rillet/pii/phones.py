"""Phone numbers, identified by their format, their context and the numbering plans."""

import re

from rillet.pii import labels, numbering_plans
from rillet.pii.normalization import WIDE_SEPARATORS
from rillet.pii.recognizer import Confidence, EntityMatch, get_preceding_text

_DASH = re.compile(rf" ?(?:-|[{WIDE_SEPARATORS}]{{1,2}}) ?")
_GROUP = re.compile(
    rf"(?:{_DASH.pattern}| ?[./] ?| {{1,2}})?(?:\(([0-9]{{1,5}})\)|([0-9]{{1,17}}+)\)?)"
)
_PLUS = re.compile(r"\(?\+ ?")
# A fraction (but not a data frame's ".0"), a time, an amount, an id or a hash continues.
_CONTINUATION = re.compile(r"[\d%元]|\.(?:[1-9]|0\d)|:\d|-\d{5}|-\d{1,4}-\d|[a-f]{1,6}\d", re.A)
_OTHER_FORMAT = re.compile(
    r"(?:(?:19|20)\d\d([./-])\d\d?\1\d\d?|\d\d?([./-])\d\d?\2(?:19|20)\d\d)(?!\d)"  # A date
    r"|[0-3]\d([./-])[0-3]\d\3\d\d(?= )"  # A short date, before a time
    r"|\+?\d++\.(?:[1-9]|0\d)\d*+(?![.-]\d)"  # A price or a coordinate
    r"|\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)"  # An IP address or a version
)
_ID_PREFIX = re.compile(r"(?:[A-Z0-9]-|[0-9][a-f]{1,6}-?|-[a-f]{1,4})\Z")
_ATTACHED_PREFIX = re.compile(r"(?:[A-Z#]|[A-Za-z0-9]_|[$€£¥￥] ?|[0-9]:|(?:[0-9][1-9]|0)\.)\Z")
_DISTINCTIVE_FORMAT = re.compile(
    r"(?:1[ .-]?|001[ .-])?(?:\(\d{3}\)[ -]?\d{3}[ .-]?|\d{3}[ .-]\d{3}[.-])\d{4}"  # North America
    r"|(?:\(?(?:00)?86\)?[ -]?)?1[3-9]\d[ -]?\d{4}[ -]?\d{4}"  # Chinese mobiles
    r"|1[3-9]\d[ -]\d{3}[ -]\d{5}|1[3-9]\d\d[ -]\d{3}[ -]\d{4}"
)
# The national format of most countries: a trunk prefix of zero, then digit groups.
_TRUNK_FORMAT = re.compile(r"\(?0[1-9]\d{0,4}(?:[ ()./-]{1,3}\d{2,8}){1,4}")
_DIGIT_PREFIX = re.compile(r"[0-9][ /]")
# Valid in some numbering plans, but at least as common for ids.
_ID_FORMAT = re.compile(r"\d+|[1-9]\d*-\d+|\d{4}[ -]\d{4}[ -]\d{4}")
_NEXT_GROUP = re.compile(r"[ /-][0-9]")
_LETTER = re.compile(r"[a-z]")
_FRACTION = re.compile(r"[0-9]\.")

type Candidate = tuple[int, str]  # A possible end offset, and the digits before it.
type Result = tuple[int | None, bool]  # The end offset, and whether the format is distinctive.


def find_phones(
    text: str, start: int, json_key: str, regions: tuple[str, ...]
) -> list[EntityMatch]:
    """Return the number that begins at `start`, or else each candidate as `FORMAT_ONLY`."""
    if _OTHER_FORMAT.match(text, start):
        return []
    plus = _PLUS.match(text, start)
    candidates = _parse_candidates(text, plus.end() if plus else start)
    if not candidates:
        return []
    context = get_preceding_text(text, start, json_key)
    is_inner_group = context[-2:-1].isdigit() and not context.endswith("\n")
    has_label = not is_inner_group and labels.PHONE_LABEL.search(context)
    if plus:
        end, is_distinctive = _find_international_end(text, start, candidates, context)
    else:
        end, is_distinctive = _find_national_end(text, start, candidates, regions, context)
    if has_label:
        return [EntityMatch("phone", start, end or candidates[0][0])]
    if end and (plus or not _has_other_context(_get_number(text, start, end), context)):
        is_confident = is_distinctive and not (
            labels.OTHER_LABEL.search(context) or labels.WEAK_OTHER_LABEL.search(context)
        )
        return [EntityMatch("phone", start, end, Confidence.from_evidence(is_confident))]
    if not is_inner_group:
        longest = candidates[0][0]
        if labels.PHONE_PREPOSITION.search(context) or labels.TRAILING_PHONE_LABEL.match(
            text, longest
        ):
            return [EntityMatch("phone", start, longest, Confidence.AMBIGUOUS)]
    return [EntityMatch("phone", start, stop, Confidence.FORMAT_ONLY) for stop, _ in candidates]


def _get_number(text: str, start: int, end: int) -> str:
    """Return `text[start:end]` with each dash as an unspaced hyphen."""
    return _DASH.sub("-", text[start:end])


def _parse_candidates(text: str, offset: int) -> list[Candidate]:
    """Return candidates, longest first. Other numbers may follow, so any group may be the last."""
    candidates: list[Candidate] = []
    digits = ""
    for _ in range(8):
        group = _GROUP.match(text, offset)
        if not group or len(digits := digits + (group[1] or group[2])) > 17:
            break
        offset = group.end()
        end = group.end(2)
        if len(digits) >= 7 and group[2] and not _CONTINUATION.match(text, end):
            candidates.append((end, digits))
    return candidates[::-1]


def _find_international_end(
    text: str, start: int, candidates: list[Candidate], context: str
) -> Result:
    """Without groups, the number may be a signed amount, so only its context confirms it."""
    for end, digits in candidates:
        if numbering_plans.is_assigned(digits):
            may_be_amount = text[start + 1 : end].isdigit() and not _LETTER.match(text, end)
            return end, not may_be_amount or bool(labels.PHONE_MENTION.search(context))
    for end, digits in candidates:
        if numbering_plans.is_possible(digits):
            return end, not text[start + 1 : end].isdigit()
    return None, False


def _find_national_end(
    text: str, start: int, candidates: list[Candidate], regions: tuple[str, ...], context: str
) -> Result:
    numbers = [(end, digits, _get_number(text, start, end)) for end, digits in candidates]
    for end, _, number in numbers:
        if _DISTINCTIVE_FORMAT.fullmatch(number):
            return end, not number.isdigit()
    if _FRACTION.fullmatch(context[-2:]):
        return None, False
    follows_digits = _DIGIT_PREFIX.fullmatch(context[-2:])
    for end, digits, number in numbers:
        if digits.startswith("00"):
            if not follows_digits and numbering_plans.is_assigned(digits[2:]):
                return end, False
        elif numbering_plans.is_national(number, digits, regions):
            is_in_sequence = follows_digits or _NEXT_GROUP.match(text, end)
            return end, not (is_in_sequence or _ID_FORMAT.fullmatch(number))
    for end, digits, number in [] if follows_digits else numbers:
        if 10 <= len(digits) <= 12 and _TRUNK_FORMAT.fullmatch(number):
            return None if re.match(r"-[0-9]", text[end : end + 2]) else end, False
    return None, False


def _has_other_context(number: str, context: str) -> bool:
    if _ID_PREFIX.search(context[-8:]):
        return True
    if not number.isdigit() and _DISTINCTIVE_FORMAT.fullmatch(number):
        return False
    if _ATTACHED_PREFIX.search(context[-3:]):
        return True
    return bool(labels.OTHER_LABEL.search(context)) and not labels.PHONE_MENTION.search(context)
