import pytest

from benchmarks.pii_accuracy import (
    classify_outcome,
    find_rillet_spans,
    generate_ordinary_texts,
    score_detector,
)


def test_score_counts_misses_and_false_positives():
    spans = [
        {"entity_type": "EMAIL_ADDRESS", "start_position": 0, "end_position": 15},
        {"entity_type": "EMAIL_ADDRESS", "start_position": 16, "end_position": 19},
    ]
    counts = score_detector(
        find_rillet_spans, [{"full_text": "mei@example.com mei 192.0.2.1", "spans": spans}]
    )
    assert counts["all"] == {"labelled": 2, "found": 1, "detected": 2, "false": 1}


def test_outcome_distinguishes_loss_from_tokenization():
    outcomes = map(classify_outcome, ["Hello", "2025550143", "mei@example.com"])
    assert list(outcomes) == ["unchanged", "tokenized", "lost"]


@pytest.mark.parametrize("category", ["Ids", "Amounts", "Code", "URLs"])
def test_random_ordinary_values_are_not_lost(category):
    texts = generate_ordinary_texts(seed=1, count=500)[category]
    assert [text for text in texts if classify_outcome(text) == "lost"] == []
