import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rillet.pii import BlockedDataError, Detector, Privacy, Shield
from rillet.pii.normalization import NormalizedText
from tests.unit.pii.labelled_texts import ORDINARY, PROTECTED, strip_markers

VAULT = {"<EMAIL_1a2b3c>": "kim@example.com", "<CREDIT_CARD_123456>": "4242 4242 4242 4242"}
DETECTORS = {
    "badge": r"\bB-\d{2,4}\b",
    "name": r"(?i)dr\.? (?P<value>[a-z]+(?: jr)?)(?! who)",
    "quote": r'"[^"\n]{1,20}"',
    "even": Detector(r"(?<=#)\d+", check=lambda value: int(value[-1]) % 2 == 0),
    "line": r"(?m)^pin \b\w+$",
}
POLICIES = [
    Privacy(**dict.fromkeys(PROTECTED, "redact")),
    Privacy(email="tokenize", phone="mask", credit_card="hash", ip="mask", api_key="redact"),
    Privacy(phone="redact"),
    Privacy(email="redact"),
    Privacy(detectors=DETECTORS, **dict.fromkeys(DETECTORS, "hash")),
    Privacy(detectors=DETECTORS, **dict.fromkeys([*DETECTORS, *PROTECTED], "mask")),
    Privacy(),
]
SENTENCES = [strip_markers(case) for cases in PROTECTED.values() for case in cases] + ORDINARY
FRAGMENTS = [
    *" \n.,:-+()@\\%&<>[]_#\"'/•«»1aex中\u200b",
    *["<EMAIL_1a2b3c>", "email_1A2B3C", r"\<CREDIT\_CARD\_123456\>", "&lt;EMAIL_1a2b3c&gt;"],
    *["EMAIL_", "1a2b3c", "••••", "«PHONE redacted»", r"\n", r"\u0031", "%40", "&#64;", "%25"],
    *["mei@example.com", ".cn", "4242", "4242 4242 ", "13800138000", "202-555-0143", "+44 20 "],
    *["7946 0958", "phone: ", "order ", "192.0.2.1", "2001:db8::", "B-12", "Dr ", "wu", " jr"],
    *[" who", "pin ", "#12", "secret: ", "a1B2c3D4e5a1B2c3D4e5", "sk-"],
    *["card ", " @", "git@", "example.com", "—", "ー", " fax", "%253C", "&#60;", "12/29", "ssh "],
]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join) | st.lists(
    st.sampled_from(SENTENCES) | st.sampled_from(FRAGMENTS), max_size=4
).map("".join)


def create_shield(privacy):
    return Shield(privacy, b"key", dict(VAULT))


def filter_whole(privacy, text):
    shield = create_shield(privacy)
    return shield.reveal(shield.protect(text, "output"))


def filter_chunks(privacy, chunks):
    stream = create_shield(privacy).stream()
    return "".join(map(stream.feed, chunks)) + stream.close()


@settings(max_examples=400)
@given(texts, st.sets(st.integers(0, 120)), st.sampled_from(POLICIES))
def test_output_is_independent_of_chunking(text, offsets, privacy):
    boundaries = [0, *sorted(offsets), None]
    chunks = [text[boundaries[n] : boundaries[n + 1]] for n in range(len(boundaries) - 1)]
    assert (
        filter_chunks(privacy, chunks)
        == filter_chunks(privacy, text)
        == filter_whole(privacy, text)
    )


@pytest.mark.parametrize("privacy", POLICIES[:4])
def test_single_character_chunks_match_whole_text(privacy):
    for text in SENTENCES:
        assert filter_chunks(privacy, text) == filter_whole(privacy, text)


@pytest.mark.parametrize("unit", ["a", "12 ", "a1-", "\u200b", "4242 ", "mei@example.com-"])
def test_long_token_matches_whole_text(unit):
    text = f"{unit * (3000 // len(unit))}mei@example.com sk-{'a1' * 1000} 13800138000"
    assert filter_chunks(POLICIES[0], re.findall(".{1,5}", text)) == filter_whole(POLICIES[0], text)


@pytest.mark.parametrize("privacy", [POLICIES[1], POLICIES[5]])
@pytest.mark.parametrize(
    ("text", "max_delay"),
    [
        (
            "Good news. Your 2 parcels (about 3 kg) left today, and they'll be there soon!",
            9,
        ),
        ("您的订单已经发货，预计3天内送达。如有问题，请随时联系我们（工作日）。", 2),
    ],
)
def test_prose_is_delayed_by_about_a_word(privacy, text, max_delay):
    stream, emitted = create_shield(privacy).stream(), ""
    for count, character in enumerate(text, 1):
        emitted += stream.feed(character)
        assert count - len(emitted) <= max_delay
    assert emitted + stream.close() == text


def test_buffer_is_not_rescanned_for_every_chunk(monkeypatch):
    scan_lengths = []

    def record_scan(source, *args):
        scan_lengths.append(len(source))
        return NormalizedText(source, *args)

    monkeypatch.setattr("rillet.pii.stream.NormalizedText", record_scan)
    privacy = Privacy(detectors={"note": r"BEGIN[^!]*!"}, note="redact")
    assert filter_chunks(privacy, ["BEGIN", *["word "] * 2000, "! Bye"]) == "«NOTE redacted» Bye"
    assert 10_000 < sum(scan_lengths) < 100_000


def test_no_part_of_blocked_value_is_emitted():
    stream, emitted = create_shield(Privacy(credit_card="block")).stream(), []
    with pytest.raises(BlockedDataError):
        for character in "My card is 4242 4242 4242 4242, I think.":
            emitted.append(stream.feed(character))
    assert "".join(emitted) == "My card is "
