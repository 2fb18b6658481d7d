import json
import math

import pytest

from rillet.local.embeddings import answer_embeddings_request


def request_embeddings(**body):
    return answer_embeddings_request(json.dumps({"model": "m", **body}).encode())


@pytest.mark.parametrize(
    "texts", [["green tea", "I like TEA", "red car"], ["绿茶", "喝茶", "汽车"]]
)
def test_texts_that_share_a_term_are_more_similar(texts):
    query, related, unrelated = (i["embedding"] for i in request_embeddings(input=texts)[1]["data"])
    assert len(query) == 1536
    assert math.sumprod(query, related) > math.sumprod(query, unrelated)


@pytest.mark.parametrize(("value", "count"), [("a", 1), ([1, 2], 1), ([[1], [2]], 2), (["?"], 1)])
def test_each_input_form_gives_unit_vectors(value, count):
    data = request_embeddings(input=value, dimensions=8)[1]["data"]
    assert [math.hypot(*item["embedding"]) for item in data] == pytest.approx([1] * count)


@pytest.mark.parametrize(
    "body", [{}, {"input": ""}, {"input": []}, {"input": "a", "dimensions": 0}]
)
def test_invalid_request_returns_400(body):
    assert request_embeddings(**body)[0] == 400
