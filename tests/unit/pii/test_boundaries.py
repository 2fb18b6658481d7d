"""The `Shield` methods that the model boundary and the tool boundary call."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rillet.pii import Detector, Privacy, Shield
from tests.unit.pii.labelled_texts import ORDINARY, PROTECTED, strip_markers

POLICY = Privacy(email="tokenize", phone="tokenize", reveal_to={"send_email": ["email"]})
# Written by the release that stored format 1, with the key b"key".
FORMAT_1_VAULT = {
    "<EMAIL_e0a170>": "Mei@example.com",
    "<PHONE_79358a>": "2025550143",
    "<CREDIT_CARD_6f79a5>": "4242 4242 4242 4242",
    "<IP_f4d949>": "192.0.2.1",
}
SENTENCES = [strip_markers(case) for cases in PROTECTED.values() for case in cases] + ORDINARY


@pytest.fixture
def shield():
    return Shield(POLICY, b"key", {"<EMAIL_1a2b3c>": "a+b@example.com"})


@pytest.mark.parametrize("vault", [{}, FORMAT_1_VAULT])
def test_values_keep_their_format_1_placeholders(vault):
    shield = Shield(Privacy(**dict.fromkeys(PROTECTED, "tokenize")), b"key", dict(vault))
    assert [shield.protect(value, "input") for value in FORMAT_1_VAULT.values()] == [
        *FORMAT_1_VAULT
    ]


def test_format_1_placeholders_are_revealed_only_to_permitted_tools():
    shield = Shield(POLICY, b"key", dict(FORMAT_1_VAULT))
    assert shield.reveal_json([*FORMAT_1_VAULT]) == [*FORMAT_1_VAULT.values()]
    assert shield.find_withheld("send_email", [*FORMAT_1_VAULT]) == ["credit_card", "ip", "phone"]


def test_wildcard_adds_types_for_every_tool():
    privacy = Privacy(
        email="tokenize", phone="tokenize", reveal_to={"*": ["email"], "sms": ["phone"]}
    )
    shield, values = Shield(privacy, b"key", {}), ["mei@example.com", "202-555-0143"]
    protected = shield.protect_json(values, "input")
    assert shield.reveal_for("search", protected) == [values[0], protected[1]]
    assert shield.reveal_for("sms", protected) == values
    assert privacy.tool_names == {"sms"}


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        *[
            (spelling, "a+b@example.com")
            for spelling in (
                *["<EMAIL_1a2b3c>", "email_1A2B3C", "&lt;EMAIL_1a2b3c&gt;", r"\<EMAIL\_1a2b3c\>"],
                *["&#60;EMAIL_1a2b3c&#x3E;", "&amp;lt;EMAIL_1a2b3c&amp;gt;"],
            )
        ],
        ("?to=%3CEMAIL_1a2b3c%3E", "?to=a%2Bb@example.com"),
        ("%253CEMAIL_1a2b3c%253E", "a%252Bb%40example.com"),
        ('{"to": "\\u003cEMAIL_1a2b3c\\u003e"}', '{"to": "a+b@example.com"}'),
    ],
)
def test_reformatted_placeholder_is_restored_or_withheld_by_permission(shield, spelling, expected):
    assert shield.reveal_for("send_email", {"to": [spelling]}) == {"to": [expected]}
    assert shield.find_withheld("send_email", {"to": [spelling]}) == []
    assert shield.find_withheld("search", {"to": [spelling]}) == ["email"]
    assert shield.find_withheld("search", {spelling: 1}) == ["email"]


@pytest.mark.parametrize(
    "spelling",
    [
        *["<EMAIL 1a2b3c>", "email:1a2b3c", "EMAIL1a2b3c", "EMAIL%5F1a2b3c", "<1a2b3c>", "1a2b3c"],
        *[
            "<MAIL_1a2b3c>",
            "<PHONE_1a2b3c>",
            "ＥＭＡＩＬ＿１ａ２ｂ３ｃ",
            "EMAIL_1a2\u200bb3c",
            "<EMAIL_1a2b3>",
        ],
        *["<EMAIL_ffffff>", "to EMAIL_9f8e7d.", "<email_9f8e7d>", "%3CEMAIL_1%3E", "[EMAIL_2]"],
    ],
)
def test_unrestorable_placeholder_is_reported(shield, spelling):
    assert shield.find_withheld("send_email", {"to": spelling}) == ["email"]


def test_invented_placeholder_is_reported_with_an_empty_vault():
    assert Shield(POLICY, b"key", {}).find_withheld("search", "<PHONE_1a2b3c>") == ["phone"]


def test_ordinary_arguments_are_not_reported(shield):
    texts = ["<email>a</email>", "<phone_number>", "<EMAIL_ADDRESS>", "EMAIL_HOST", "IPHONE_15a2b3"]
    assert shield.find_withheld("search", [*texts, *SENTENCES, "PHONE_123456", 123456, None]) == []


def test_percent_encoded_value_is_restored_in_each_spelling(shield):
    text = "https://x.example/?e=a%2Bb%40c.com for a+b@c.com, a&#43;b&#64;c.com"
    protected = shield.protect(text, "tool")
    assert "c.com" not in protected
    assert shield.reveal(protected) == shield.reveal_for("send_email", protected) == text


def test_retokenize_replaces_values_that_are_not_detected_again():
    vault = {
        "<NAME_aaaaaa>": 'Al "B"',
        "<NAME_bbbbbb>": "Al",
        "<NAME_cccccc>": "555",
        "<NAME_dddddd>": "b",
    }
    shield = Shield(POLICY, b"key", vault)
    revealed = {"Al": ['xAl "B"', 555, '["Al \\"B\\"", 555]', "<NAME_bbbbbb> 555"]}
    assert shield.retokenize(revealed, "tool") == {
        "<NAME_bbbbbb>": [
            "x<NAME_aaaaaa>",
            555,
            '["<NAME_aaaaaa>", 555]',
            "<NAME_bbbbbb> <NAME_cccccc>",
        ]
    }


def test_retokenize_protects_new_values_and_uses_later_entries(shield):
    first = shield.retokenize("a+b@example.com, phone 555-0143", "input")
    placeholder = first.removeprefix("<EMAIL_1a2b3c>, phone ")
    assert shield.vault[placeholder] == "555-0143"
    assert shield.retokenize("It is 555-0143", "output") == f"It is {placeholder}"


@pytest.mark.parametrize(
    ("strategies", "direction", "expected"),
    [
        (("mask", "redact", "redact"), None, "••••0143"),
        (("allow", "mask", "redact"), None, "••••0143"),
        (("allow", "allow", "mask"), None, "••••0143"),
        (("allow", "mask", "mask"), "input", "202-555-0143"),
        (("mask", "redact", "mask"), "tool", "«PHONE redacted»"),
        (("block", "mask", "mask"), None, "«PHONE redacted»"),
        (("mask", "mask", "block"), "output", "«PHONE redacted»"),
    ],
)
def test_protect_for_model_selects_the_strategy(strategies, direction, expected):
    rule = dict(zip(("input", "tool", "output"), strategies, strict=True))
    shield = Shield(Privacy(phone=rule), b"key", {})
    assert shield.protect_for_model("202-555-0143", direction) == expected
    assert shield.protect_for_model([{"a": "202-555-0143"}], direction) == [{"a": expected}]


def test_protect_for_model_redacts_a_text_on_detector_timeout():
    shield = Shield(Privacy(detectors={"code": "(?:a|aa)+bc"}, code="hash"), b"key", {})
    assert shield.protect_for_model(["Hello", "a" * 200 + "-bc"]) == ["Hello", "«CODE redacted»"]


def test_protect_for_model_applies_tokens_created_since_the_last_request(shield):
    history = json.dumps({"text": "Sent to 98765 43210"})
    assert shield.protect_for_model(history) == history
    placeholder = shield.protect("phone 98765 43210", "input").removeprefix("phone ")
    assert shield.protect_for_model(history) == json.dumps({"text": f"Sent to {placeholder}"})


def test_large_vault_does_not_affect_retokenize_results():
    vault = {f"<EMAIL_{index:06x}>": f"user{index}@example.com" for index in range(20_000)}
    shield = Shield(Privacy(), b"key", vault)
    assert shield.retokenize(" ".join(vault.values()), "tool") == " ".join(vault)


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from([*SENTENCES, "badge 7"]), max_size=3),
    st.sampled_from(["", " ", "\n"]),
    st.sampled_from(["redact", "mask", "hash", "tokenize", "block"]),
    st.sampled_from([None, "input", "tool", "output"]),
)
def test_protect_for_model_is_idempotent(sentences, separator, strategy, direction):
    detectors = {"badge": Detector(r"badge (?P<value>\S+)")}
    privacy = Privacy(detectors=detectors, **dict.fromkeys([*PROTECTED, "badge"], strategy))
    shield = Shield(privacy, b"key", {})
    once = shield.protect_for_model([separator.join(sentences), sentences], direction)
    reloaded = Shield(privacy, b"key", dict(shield.vault))
    assert reloaded.protect_for_model(once, direction) == once
    assert reloaded.protect_json(once, direction or "input") == once
    assert reloaded.unsaved == {}
