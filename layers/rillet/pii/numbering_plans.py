"""Numbering plans, from `phonenumbers`, which is imported when the first candidate appears.

Parsing a number costs a hundred times more than matching a plan's pattern, and numeric tables
contain many candidates, so the pattern is checked first.
"""

import re
from functools import cache
from typing import NamedTuple


class _NumberingPlan(NamedTuple):
    trunk_prefix: str
    lengths: frozenset[int]
    assigned: re.Pattern[str]
    max_groups: int


@cache
def _load_plan(region: str) -> _NumberingPlan | None:
    from phonenumbers import PhoneMetadata

    plan = PhoneMetadata.metadata_for_region(region)
    if plan is None:
        return None
    number_types = [spec for spec in (plan.mobile, plan.fixed_line, plan.toll_free) if spec]
    patterns = "|".join(
        spec.national_number_pattern for spec in number_types if spec.national_number_pattern
    )
    general_lengths = plan.general_desc.possible_length if plan.general_desc else ()
    lengths = frozenset(
        length for spec in number_types for length in spec.possible_length or general_lengths
    )
    trunk_prefix = plan.national_prefix or ""
    # A region that shares a country code has no formats of its own.
    group_count = max(((rule.format or "").count("\\") for rule in plan.number_format), default=3)
    return _NumberingPlan(
        trunk_prefix, lengths, re.compile(f"(?:{trunk_prefix})?(?:{patterns})"), group_count + 1
    )


@cache
def _find_country(first_digits: str) -> tuple[int, _NumberingPlan | None]:
    """Return the length of the country code in `first_digits`, and that country's plan."""
    from phonenumbers import COUNTRY_CODE_TO_REGION_CODE

    for length in (1, 2, 3):
        regions = COUNTRY_CODE_TO_REGION_CODE.get(int(first_digits[:length]))
        if regions and first_digits[0] != "0":
            return length, _load_plan(regions[0])
    return 0, None


def is_assigned(international: str) -> bool:
    length, plan = _find_country(international[:3])
    return bool(plan and plan.assigned.fullmatch(international, length))


def is_possible(international: str) -> bool:
    length, plan = _find_country(international[:3])
    national = international[length:]
    return plan is not None and not plan.lengths.isdisjoint(
        (len(national), len(national.removeprefix(plan.trunk_prefix)))
    )


def is_national(number: str, digits: str, regions: tuple[str, ...]) -> bool:
    """Return whether `number` is assigned, and formatted as in one of `regions`."""
    group_count = len(re.findall("[0-9]+", number))
    for region in regions:
        plan = _load_plan(region)
        if plan and group_count <= plan.max_groups and plan.assigned.fullmatch(digits):
            from phonenumbers import Leniency, PhoneNumberMatcher

            matches = PhoneNumberMatcher(number, region, Leniency.STRICT_GROUPING, max_tries=1)
            if any(match.raw_string == number for match in matches):
                return True
    return False
