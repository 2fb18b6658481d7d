import json
from functools import partial

import pytest

from rillet.pii import BlockedDataError, Privacy, Shield

ORDER = "4305200948885033"


def create_shield(strategy, vault=None):
    return Shield(Privacy(phone=strategy, credit_card=strategy), b"key", vault or {})


@pytest.mark.parametrize("strategy", ["mask", "hash", "redact", "block", "tokenize"])
@pytest.mark.parametrize("direction", ["input", "tool", "output"])
@pytest.mark.parametrize("value", ["2025550143", ORDER, "+13047916989", "２０２５５５０１４３"])
def test_ambiguous_value_is_hidden_and_restored_after_reload(strategy, direction, value):
    shield = create_shield(strategy)
    protected = shield.protect(f"Refund {value} now", direction)
    assert value not in protected
    assert "placeholder" in shield.privacy.instructions

    reloaded = create_shield(
        strategy, dict(reversed(json.loads(json.dumps(shield.unsaved)).items()))
    )
    assert reloaded.reveal(protected) == f"Refund {value} now"
    assert reloaded.reveal_for("refund", {"note": protected}) == {"note": f"Refund {value} now"}
    assert reloaded.find_withheld("refund", {"note": protected}) == []


@pytest.mark.parametrize(
    ("prefix", "is_masked"),
    [("", True), ("Use ", True), ("order ", False), ("gift card ", False), ("DE75 ", False)],
)
def test_number_in_card_groups_is_masked_unless_its_context_differs(prefix, is_masked):
    shield, number = create_shield("mask"), "4305 2009 4888 5033"
    protected = shield.protect(prefix + number, "input")
    assert number not in protected
    assert shield.reveal(protected) == prefix + ("••••5033" if is_masked else number)


def test_each_spelling_of_an_ambiguous_value_is_restored():
    shield, text = create_shield("mask"), f"order {ORDER} or order 4305-2009-4888-5033"
    assert shield.reveal(shield.protect(text, "input")) == text


@pytest.mark.parametrize("order", [1, -1])
def test_one_confident_match_restricts_the_placeholder(order):
    shield = create_shield("tokenize")
    first, second = (
        shield.protect(text, "input") for text in ["2025550143", "202-555-0143"][::order]
    )
    assert first == second
    reloaded = create_shield("tokenize", dict(reversed(shield.unsaved.items())))
    assert reloaded.reveal_for("search", first) == first
    assert reloaded.find_withheld("search", first) == ["phone"]


def test_confirmed_value_gets_the_strategy_of_its_direction():
    privacy = Privacy(phone={"input": "tokenize", "tool": "mask", "output": "block"})
    shield = Shield(privacy, b"key", {})
    shield.protect("phone 2025550143", "input")
    assert shield.protect("Sent to 2025550143", "tool") == "Sent to ••••0143"
    with pytest.raises(BlockedDataError):
        shield.protect("It is 2025550143", "output")


def test_confident_match_inside_an_ambiguous_one_is_not_stored():
    shield = Shield(Privacy(email="mask", api_key="redact"), b"key", {})
    protected = shield.protect(f"https://bot:ghp_{'a1B2' * 9}@example.com/shop", "tool")
    assert shield.reveal(protected) == "https://bot:«API_KEY redacted»@example.com/shop"


def test_number_that_the_model_wrote_keeps_its_type_but_is_hidden_in_requests():
    shield, arguments = create_shield("mask"), {"parcel": int(ORDER)}
    assert shield.protect_json(arguments, "output") == arguments
    assert ORDER not in json.dumps(shield.protect_for_model(arguments, "output"))


@pytest.mark.parametrize("encode", [partial(json.dumps, ensure_ascii=False), dict])
def test_parent_key_labels_a_generic_key(encode):
    value = {"card": {"number": "4242424242424242"}, "order": {"number": ORDER}}
    expected = {**value, "card": {"number": "••••4242"}}
    shield = create_shield("mask")
    assert shield.reveal_json(shield.protect_json(encode(value), "tool")) == encode(expected)
