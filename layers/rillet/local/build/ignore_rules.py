"""Parses .gitignore patterns.

A rule matches one entry, never the entries below it: the caller does not descend into an ignored
directory. That is how git decides whether a negation applies.
"""

import glob
import re
from collections.abc import Sequence
from typing import NamedTuple


class IgnoreRule(NamedTuple):
    regex: re.Pattern[str]
    is_negated: bool
    is_directory_only: bool


def parse_rules(text: str) -> list[IgnoreRule]:
    lines = (re.sub(r"(?<!\\) +$", "", line) for line in text.splitlines())
    return [_parse_rule(line) for line in lines if line and not line.startswith("#")]


def match_rules(rules: Sequence[IgnoreRule], path: str, *, is_directory: bool) -> bool | None:
    """Return whether the last matching rule ignores `path`, or None if no rule matches."""
    for rule in reversed(rules):
        if (is_directory or not rule.is_directory_only) and rule.regex.match(path):
            return not rule.is_negated
    return None


def _parse_rule(line: str) -> IgnoreRule:
    pattern = line.removeprefix("!").removesuffix("/")
    pattern = pattern.removeprefix("/") if "/" in pattern else f"**/{pattern}"
    # glob has no POSIX classes, so one matches any character.
    pattern = re.sub(r"\[\[:\w+:\]\]", "?", pattern).replace("[^", "[!")
    pattern = re.sub(r"\\(.)", lambda match: glob.escape(match[1]), pattern)
    regex = glob.translate(pattern, recursive=True, include_hidden=True, seps="/")
    return IgnoreRule(re.compile(regex), line.startswith("!"), line.endswith("/"))
