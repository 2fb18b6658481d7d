import json
import re
from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rillet.pii import BlockedDataError, Privacy, Shield
from tests.unit.pii.labelled_texts import ORDINARY, PROTECTED, SECRET, strip_markers

SAMPLE_POLICY = Privacy(
    email="tokenize",
    phone="tokenize",
    credit_card="mask",
    api_key="redact",
    reveal_to={"send_email": ["email"]},
)
STRATEGIES = ["redact", "mask", "hash", "tokenize"]
SENTENCES = [strip_markers(case) for cases in PROTECTED.values() for case in cases] + ORDINARY


@pytest.fixture
def shield():
    return Shield(SAMPLE_POLICY, b"key", {})


def create_shield(strategy, key=b"key"):
    entity_types = dict.fromkeys([*PROTECTED, "badge"], strategy)
    return Shield(Privacy(detectors={"badge": r"badge (?P<value>\S+)"}, **entity_types), key, {})


def test_reveal_restores_only_tokenized_values(shield):
    text = shield.protect(f"mei@example.com, card 4242 4242 4242 4242, sk-{SECRET}", "input")
    assert re.fullmatch("<EMAIL_[0-9a-f]{6}>, card ••••4242, «API_KEY redacted»", text)
    assert shield.reveal(text) == "mei@example.com, card ••••4242, «API_KEY redacted»"
    assert shield.unsaved == shield.vault == {text[:14]: "mei@example.com"}


def test_mask_retains_only_a_fragment():
    text = "mei@example.com li@example.com 202-555-0143 192.168.100.200 badge 1234"
    masked = "m••••@example.com ••••@example.com ••••0143 •••• badge ••••"
    assert create_shield("mask").protect(text, "input") == masked


@pytest.mark.parametrize("strategy", ["hash", "tokenize"])
def test_replacement_depends_on_canonical_value_and_key(strategy):
    def protect_input(text, key=b"key"):
        return create_shield(strategy, key).protect(text, "input")

    assert (
        protect_input("mei@example.com")
        == protect_input("Mei＠Example.com")
        != protect_input("li@example.com")
    )
    assert (
        protect_input("(202) 555-0143")
        == protect_input("202.555.0143")
        != protect_input("202.555.0143", b"other")
    )


def test_stored_value_is_not_added_to_unsaved(shield):
    shield.protect("mei@example.com", "input")
    reloaded = Shield(SAMPLE_POLICY, b"key", dict(shield.vault))
    reloaded.protect("mei@example.com", "tool")
    assert reloaded.unsaved == {}


def test_digest_collision_extends_the_placeholder(shield):
    text = " ".join(f"user{n}@example.com" for n in range(12_000))
    protected = shield.protect(text, "tool")
    assert {len(entry) for entry in shield.vault} == {14, 16}
    assert shield.reveal(protected) == text


@pytest.mark.parametrize(
    "spelling",
    ["EMAIL_%s", "<email_%s>", r"\<EMAIL\_%s\>", "&lt;EMAIL_%s&gt;", "[EMAIL_%s]", "<EMAIL-%s>"],
)
def test_reformatted_placeholder_is_revealed(shield, spelling):
    identifier = shield.protect("mei@example.com", "input")[7:-1]
    text = shield.protect(f"发给{spelling % identifier.upper()}.", "output")
    assert shield.reveal(text) == "发给mei@example.com."


def test_placeholder_in_markdown_link_is_revealed(shield):
    token = shield.protect("mei@example.com", "input")
    revealed = shield.reveal(f"[{token[1:-1]}](mailto:{token})")
    assert revealed == "[mei@example.com](mailto:mei@example.com)"


def test_placeholder_of_another_thread_is_not_revealed(shield):
    token = Shield(SAMPLE_POLICY, b"other", {}).protect("mei@example.com", "input")
    shield.protect("mei@example.com", "input")
    assert shield.reveal(token) == token


def test_old_placeholders_are_revealed_after_the_policy_changes(shield):
    token = shield.protect("mei@example.com", "input")
    assert Shield(Privacy(), b"key", shield.vault).reveal(token) == "mei@example.com"


def test_entries_added_to_the_vault_later_are_revealed(shield):
    other = Shield(Privacy(ip="mask"), b"key", {})
    other.protect("Hello", "input")
    token = shield.protect("mei@example.com", "input")
    other.vault.update(shield.vault)
    assert other.reveal(token) == "mei@example.com"


def test_reveal_for_restores_only_permitted_types(shield):
    args = shield.protect_json({"to": ["ｍｅｉ@example.com"], "body": "13800138000"}, "output")
    assert shield.reveal_for("send_email", args) == {**args, "to": ["mei@example.com"]}
    assert shield.reveal_for("search", args) == args
    assert shield.reveal_json(args) == {"to": ["mei@example.com"], "body": "13800138000"}


@pytest.mark.parametrize("direction", ["tool", "input"])
def test_phone_in_vault_is_protected_without_context(shield, direction):
    token = shield.protect("phone 98765 43210", "input").removeprefix("phone ")
    assert shield.protect("Sent to 9876543210 1 time", direction) == f"Sent to {token} 1 time"


def test_each_direction_has_its_own_strategy():
    rule = {"input": "allow", "tool": "mask", "output": "redact"}
    shield = Shield(Privacy(phone=rule), b"key", {})
    results = [shield.protect("138 0013 8000", direction) for direction in rule]
    assert results == ["138 0013 8000", "••••8000", "«PHONE redacted»"]


def test_block_raises_and_leaves_vault_unchanged():
    shield = Shield(Privacy(email="tokenize", credit_card="block"), b"key", {})
    with pytest.raises(BlockedDataError) as error_info:
        shield.protect_json(["mei@example.com", "card 4242424242424242"], "input")
    assert (error_info.value.code, error_info.value.entity_type) == ("blocked", "credit_card")
    assert "4242" not in error_info.value.message
    assert shield.vault == shield.unsaved == {}
    assert shield.protect("Hello", "input") == "Hello"


@pytest.mark.parametrize("strategy", ["redact", "mask", "hash"])
def test_replacements_render_literally_in_markdown(strategy):
    text = "mei@example.com: card 4242424242424242(x) 138-0013-8000 192.0.2.1"
    protected = create_shield(strategy).protect(text, "output")
    assert MarkdownIt().render(protected) == f"<p>{protected}</p>\n"


def test_json_text_preserves_validity_and_formatting():
    text = r"""{"card":  4242424242424242, "price": 1.10, "id": 2025550143, "phone": 5550143.0,
      "mei\u0040example.com": ["\u4e2d", "a\n138-0013-8000\ud83d", "{\"tel\": 13800138000}"]}"""
    assert create_shield("mask").protect(text, "tool") == (
        r"""{"card":  "••••4242", "price": 1.10, "id": 2025550143, "phone": "••••",
      "m••••@example.com": ["\u4e2d", "a\n••••8000\ud83d", "{\"tel\": \"••••8000\"}"]}"""
    )


def test_values_are_protected_in_keys_and_numbers_and_no_entry_is_lost():
    value = {
        "a@example.com": {"tel": [13800138000, 7, 1.5]},
        "b@example.com": {"x": None, "y": True},
    }
    assert create_shield("redact").protect_json(value, "tool") == {
        "«EMAIL redacted»": {"tel": ["«PHONE redacted»", 7, 1.5]},
        "«EMAIL redacted» (2)": {"x": None, "y": True},
    }


def test_object_fields_are_protected():
    @dataclass
    class Note:
        text: str

    notes = [Note("mei@example.com"), Note("Hello")]
    protected = create_shield("redact").protect_json(notes, "tool")
    assert protected == [{"text": "«EMAIL redacted»"}, Note("Hello")]


def test_structured_output_remains_json():
    protected = create_shield("mask").protect_json('{"card": 4242424242424242}', "output")
    assert protected == '{"card": "••••4242"}'


def test_revealed_value_is_escaped_in_json_text():
    shield = create_shield("tokenize")
    text = json.dumps({"note": 'badge a"b'})
    assert shield.reveal_json(shield.protect(text, "tool")) == text


values = st.recursive(
    st.sampled_from([*SENTENCES, 'badge "x\\', 4242424242424242, 13800138000, 0.5, None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=6,
)


@given(st.lists(values, max_size=3), st.sampled_from(STRATEGIES), st.booleans())
def test_json_text_and_value_give_equal_results(value, strategy, ascii_only):
    text = create_shield(strategy).protect(json.dumps(value, ensure_ascii=ascii_only), "tool")
    assert json.loads(text) == create_shield(strategy).protect_json(value, "tool")


@given(st.lists(st.sampled_from([*SENTENCES, "badge 7"]), max_size=4), st.sampled_from(STRATEGIES))
def test_protect_is_idempotent(sentences, strategy):
    shield = create_shield(strategy)
    once = shield.protect(" ".join(sentences), "input")
    assert shield.protect(once, "input") == shield.protect(once, "output") == once
