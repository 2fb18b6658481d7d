import random
import re
import string
import subprocess
import sys

import pytest

from rillet.errors import RilletError
from rillet.pii import Detector, Privacy, Shield
from tests.unit.pii.labelled_texts import ORDINARY, PROTECTED, SECRET, strip_markers

REDACT_ALL = Privacy(**dict.fromkeys(PROTECTED, "redact"))
CASES = [(entity_type, case) for entity_type, cases in PROTECTED.items() for case in cases]


def protect_input(text, privacy=REDACT_ALL):
    return Shield(privacy, b"key", {}).protect(text, "input")


def protect_with_detector(detector, text):
    return protect_input(text, Privacy(detectors={"x": detector}, x="redact")).replace(
        " redacted", ""
    )


@pytest.mark.parametrize(("entity_type", "case"), CASES, ids=range(len(CASES)))
def test_match_spans_exactly_the_entity(entity_type, case):
    shield, name = Shield(REDACT_ALL, b"key", {}), entity_type.upper()
    protected = shield.protect(strip_markers(case), "input")
    expected = re.sub("⟦[^⟧]*⟧", f"«{name} redacted»", case)
    assert re.sub(f"<{name}_[0-9a-f]{{6}}>", "⟪⟫", protected) == re.sub("⟪[^⟫]*⟫", "⟪⟫", expected)
    assert (
        shield.reveal(protected) == shield.reveal_for("any", protected) == strip_markers(expected)
    )


ADJACENT_VALUES = [
    *["mei@example.com", "202-555-0143", "13800138000", "+442079460958", "192.0.2.17"],
    *["4242424242424242", "5555 5555 5555 4444", "378282246310005"],
]


@pytest.mark.parametrize("first", ADJACENT_VALUES)
def test_values_without_a_separator_are_both_protected(first):
    for second in [*ADJACENT_VALUES, f"sk-{SECRET}"]:
        protected = protect_input(f"Use {first}{second} now")
        assert re.fullmatch(r"Use (?:«\w+ redacted» ?|<\w+> ?){1,2} now", protected), second
        assert_stream_matches(f"Use {first}{second} now")


def assert_stream_matches(text):
    shield = Shield(REDACT_ALL, b"key", {})
    stream = shield.stream()
    assert "".join(map(stream.feed, text)) + stream.close() == shield.reveal(
        shield.protect(text, "output")
    )


def test_random_keys_are_confident():
    generator = random.Random(1)
    for alphabet in (string.ascii_letters + string.digits + "_-", string.hexdigits[:16]):
        for _ in range(200):
            secret = "x" + "".join(generator.choices(alphabet, k=40)) + "7"
            assert protect_input(f"sk-{secret}") == "«API_KEY redacted»"
            assert protect_input(f"api_key={secret}") == "api_key=«API_KEY redacted»"


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_unchanged(text):
    assert protect_input(text) == text


def test_type_outside_policy_is_unchanged():
    text = "mei@example.com 192.0.2.1 3714 496353 98431"
    assert protect_input(text, Privacy(phone="redact")) == text


def test_phone_region_adds_national_numbers():
    assert protect_input("98765 43210") == "98765 43210"
    assert protect_input("98765 43210", Privacy(phone="mask", phone_regions=["in"])) == "••••3210"


@pytest.mark.parametrize(
    ("detector", "text", "expected"),
    [
        (r"B-\d{4}", "工牌Ｂ－１２３４丢了", "工牌«X»丢了"),
        (
            r"\bB-\d{4}\b",
            "工牌B-1234丢了, not AB-1234 or éB-1234",
            "工牌«X»丢了, not AB-1234 or éB-1234",
        ),
        (r"工号：(?P<value>\d+)", "工号：42，工号:43", "工号：«X»，工号:«X»"),
        (r"（\d+\uff09", "（42）", "«X»"),
        (re.compile("falcon", re.I), "Project FALCON", "Project «X»"),
        (Detector(r"\d+", check=lambda value: int(value) % 7 == 0), "13 14", "13 «X»"),
        (r"(?<=pin )\d+", r"pin\u00201234", r"pin\u0020«X»"),
    ],
)
def test_custom_detector_matches_normalized_text(detector, text, expected):
    assert protect_with_detector(detector, text) == expected


def test_overlapping_matches_are_fully_replaced():
    privacy = Privacy(detectors={"name": r"Dr \w+"}, name="redact", email="redact")
    assert protect_input("Dr wu@example.com", privacy) == "«NAME redacted»@«EMAIL redacted»"


def test_detector_timeout_fails_closed():
    with pytest.raises(RilletError, match="Bound the quantifiers"):
        protect_with_detector(r"(?:a|aa)+bc", "a" * 200 + "-bc")


@pytest.mark.parametrize(
    "unit", ["a", "a.", "a@", "@a.", "1", "1 ", "+1", "(", "sk-", "eyJ", "2001", "\\", "%25", "<"]
)
def test_long_repetition_is_unchanged(unit):
    text = unit * 10_000
    assert protect_input(text) == text


def test_numbering_plans_load_only_for_a_candidate():
    script = """
import sys
from rillet.pii import Privacy, Shield
shield = Shield(Privacy(email="tokenize", phone="tokenize"), b"key", {})
shield.protect("Mail mei@example.com 3 times by 2027-03-14", "input")
assert not {"phonenumbers", "regex", "langchain_core"} & set(sys.modules)
shield.protect("+44 20 7946 0958", "input")
assert "phonenumbers" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
