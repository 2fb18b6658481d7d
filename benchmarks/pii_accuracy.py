"""Compares personal-data detection with Presidio's pattern recognizers.

    uv run --with presidio-analyzer python -m benchmarks.pii_accuracy synth_dataset_v2.json

The labelled set is `data/synth_dataset_v2.json` of github.com/microsoft/presidio-research (MIT;
its identities are from Fake Name Generator, CC BY-SA 3.0 US). Ordinary values are generated here.
"""

import argparse
import base64
import json
import random
import string
import uuid
from collections import Counter, defaultdict
from pathlib import Path

from rillet.pii import Privacy, Shield
from rillet.pii.recognizer import Confidence

TYPES_BY_LABEL = {
    "EMAIL_ADDRESS": "email",
    "PHONE_NUMBER": "phone",
    "CREDIT_CARD": "credit_card",
    "IP_ADDRESS": "ip",
}
POLICY = Privacy(**dict.fromkeys([*TYPES_BY_LABEL.values(), "api_key"], "redact"))
WORDS = "account batch client default facial get import load monthly report store user".split()  # noqa: SIM905
ID_TEMPLATES = [
    "{}",
    "Where is order {}?",
    "Your booking {} is confirmed.",
    "Paid by card, receipt {}",
    '{{"id": "{}", "status": "open"}}',
    '{{"customer": "{}"}}',
    "7,{},2027-03-14,shipped",
]
AMOUNT_TEMPLATES = ["{}", "The total is {}.", "Revenue rose to {} last year", '{{"mean": "{}"}}']


def find_rillet_spans(text):
    matches = POLICY.get_rules("tool").find_matches(text, 0, len(text), "")
    return [
        m[:3] for m in matches if m.start < m.end and m.confidence is not Confidence.FORMAT_ONLY
    ]


def create_presidio_detector():
    import tldextract
    from presidio_analyzer import predefined_recognizers as presidio

    # The bundled public suffix list, since the default extractor downloads one.
    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
    recognizers = [
        presidio.EmailRecognizer(),
        presidio.PhoneRecognizer(),
        presidio.CreditCardRecognizer(),
        presidio.IpRecognizer(),
    ]

    def find_spans(text):
        return [
            (TYPES_BY_LABEL[result.entity_type], result.start, result.end)
            for recognizer in recognizers
            for result in recognizer.analyze(text, recognizer.supported_entities, None)
        ]

    return find_spans


def overlaps_any(span, others):
    entity_type, start, end = span
    return any(entity_type == other[0] and start < other[2] and other[1] < end for other in others)


def score_detector(find_spans, records):
    """Count by entity type. A detection is correct if it overlaps a label of the same type."""
    counts = defaultdict(Counter)
    for record in records:
        expected = [
            (TYPES_BY_LABEL[span["entity_type"]], span["start_position"], span["end_position"])
            for span in record["spans"]
            if span["entity_type"] in TYPES_BY_LABEL
        ]
        detected = set(find_spans(record["full_text"]))
        for span in expected:
            counts[span[0]].update(labelled=1, found=overlaps_any(span, detected))
        for span in detected:
            counts[span[0]].update(detected=1, false=not overlaps_any(span, expected))
    counts["all"] = sum(counts.values(), Counter())
    return counts


def create_generators(rng):
    """Return, for each category, its text templates and its value generators."""

    def draw_digits(length):
        return str(rng.randrange(10 ** (length - 1), 10**length))

    def draw_groups(separator, *lengths):
        return separator.join("".join(rng.choices(string.digits, k=length)) for length in lengths)

    def draw_words(separator, count):
        return separator.join(rng.choices(WORDS, k=count))

    def draw_version():
        return ".".join(str(rng.randrange(limit)) for limit in (20, 20, 30, 200))

    ids = [
        lambda: draw_digits(rng.randint(8, 19)),
        lambda: draw_digits(rng.choice([10, 13, 16])),
        lambda: draw_groups(rng.choice(" -"), 4, 4, 4, 4),
        lambda: draw_groups("-", *rng.choice([(3, 7, 7), (4, 4, 4), (2, 8), (4, 6)])),
        lambda: f"DE{draw_groups(' ', 2, 4, 4, 4, 4, 2)}",
        lambda: str(uuid.UUID(bytes=rng.randbytes(16), version=4)),
        lambda: rng.randbytes(rng.choice([8, 20, 32])).hex(),
        lambda: f"INV-{draw_digits(10)}",
    ]
    amounts = [
        lambda: repr(rng.uniform(0, 10 ** rng.randint(0, 9))),
        lambda: f"{rng.uniform(0, 1e11):,.2f}",
        lambda: f"{rng.randrange(10**11):,}".replace(",", rng.choice(" .")),
        lambda: f"{rng.randrange(-(10**11), 10**11):+}",
        lambda: draw_digits(rng.randint(6, 12)),
    ]
    code = [
        lambda: f"api_key = {draw_words('_', 4)}_v{rng.randint(1, 9)}()",
        lambda: f"secret = {draw_words('_', 4).upper()}_{rng.randint(1, 99)}",
        lambda: f"git clone git@example.com:{draw_words('/', 2)}.git",
        lambda: f"y = {draw_words('_', 1)}@self.{draw_words('_', 1)}",
        lambda: f"SEED = {draw_digits(rng.randint(9, 19))}",
        lambda: f"libfoo-{draw_version()}.tar.gz",
        lambda: f"rows[{rng.randrange(5000)}::{rng.randint(1, 9)}]",
    ]
    urls = [
        lambda: f"https://shop.example/p/{draw_digits(rng.randint(9, 19))}",
        lambda: f"https://shop.example/sk-{draw_words('-', 4)}-{rng.randint(10, 999)}ml",
        lambda: f"https://x.example/?t={draw_digits(13)}&page={draw_digits(10)}",
        lambda: f"https://x.example/s/{base64.urlsafe_b64encode(rng.randbytes(48)).decode()}",
        lambda: f"https://cdn.example/{draw_words('', 1)}@{rng.randint(1, 30)}.1.0/logo@2x.png",
        lambda: f"https://maps.example/@{rng.uniform(-90, 90):.7f},{rng.uniform(-180, 180):.7f}",
    ]
    return {
        "Ids": (ID_TEMPLATES, ids),
        "Amounts": (AMOUNT_TEMPLATES, amounts),
        "Code": (["{}"], code),
        "URLs": (["{}", "See {} for details."], urls),
    }


def generate_ordinary_texts(seed, count):
    rng = random.Random(seed)
    return {
        category: [rng.choice(templates).format(rng.choice(generators)()) for _ in range(count)]
        for category, (templates, generators) in create_generators(rng).items()
    }


def classify_outcome(text):
    """`lost` means that the user or a tool outside `reveal_to` does not get `text` back."""
    shield = Shield(POLICY, b"benchmark", {})
    protected = shield.protect(text, "tool")
    if not text == shield.reveal(protected) == shield.reveal_for("tool", protected):
        return "lost"
    return "unchanged" if protected == text else "tokenized"


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()


def format_share(count, total):
    return f"{count / total:.1%}" if total else "n/a"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("dataset", type=Path, help="a labelled set in presidio-research's format")
    parser.add_argument("--seed", type=int, default=2027, help="the seed for ordinary values")
    parser.add_argument("--count", type=int, default=2000, help="ordinary values per category")
    arguments = parser.parse_args()
    records = json.loads(arguments.dataset.read_text(encoding="utf-8"))
    find_presidio_spans = create_presidio_detector()

    scores = [score_detector(find, records) for find in (find_rillet_spans, find_presidio_spans)]
    rows = []
    for entity_type in [*TYPES_BY_LABEL.values(), "all"]:
        pair = [score[entity_type] for score in scores]
        recall = [format_share(c["found"], c["labelled"]) for c in pair]
        precision = [format_share(c["detected"] - c["false"], c["detected"]) for c in pair]
        false_positives = [str(c["false"]) for c in pair]
        cells = map(" / ".join, (recall, precision, false_positives))
        rows.append([entity_type, pair[0]["labelled"], *cells])
    print_table(["Rillet / Presidio", "Labels", "Recall", "Precision", "False positives"], rows)

    rows = []
    for category, texts in generate_ordinary_texts(arguments.seed, arguments.count).items():
        outcomes = Counter(map(classify_outcome, texts))
        matched = sum(bool(find_presidio_spans(text)) for text in texts)
        shares = [
            format_share(count, len(texts))
            for count in (matched, len(texts) - outcomes["unchanged"])
        ]
        rows.append([category, len(texts), *shares, outcomes["lost"]])
    print_table(
        ["Ordinary values", "Texts", "Presidio matches", "Rillet changes", "Rillet loses"], rows
    )


if __name__ == "__main__":
    main()
