import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from knowledge.passages import MAX_PASSAGE_CHARACTERS, Passage, load_passages, split_section
from knowledge.server import handler, search_knowledge_base


@pytest.mark.parametrize(
    ("query", "heading"),
    [
        ("What is your return policy?", "Return policy"),
        ("when will I get my money refunded", "When your refund arrives"),
        ("How much does shipping cost?", "Shipping costs"),
        ("track my package", "Tracking a parcel"),
        ("Is the battery covered?", "What is covered"),
        ("FORGOT PASSWORD", "Resetting your password"),
        ("你们的退货政策是什么？", "退货政策"),
        ("退款多久到账", "退款到账时间"),
        ("怎么开发票", "发票"),
        ("可以用微信付款吗", "支付方式"),
    ],
)
def test_most_relevant_passage_is_first(query, heading):
    assert search_knowledge_base(query)[0].heading.endswith(f"> {heading}")


@pytest.mark.parametrize("query", ["", "what is the", "quantum gravity", "量子引力"])
def test_unrelated_query_matches_nothing(query):
    assert search_knowledge_base(query).startswith("No help article matches")


def test_handler_serves_consecutive_invocations():
    call = {"name": "search_knowledge_base", "arguments": {"query": "保修"}}
    event = {
        "version": "2.0",
        "headers": {
            "host": "abc.lambda-url.us-east-1.on.aws",
            "accept": "application/json, text/event-stream",
            "content-type": "application/json",
        },
        "requestContext": {"http": {"method": "POST", "path": "/mcp", "sourceIp": "127.0.0.1"}},
        "body": json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}),
    }
    with asyncio.Runner() as runner:
        runner.get_loop()  # Mangum uses the thread's loop, which an earlier test may have unset.
        replies = [handler(event, None) for _ in range(2)]

    for reply in replies:
        assert reply["statusCode"] == 200
        assert "两年" in json.loads(reply["body"])["result"]["content"][0]["text"]


@pytest.mark.parametrize(
    "text",
    [
        "# Shop\n\n## Hours\n\n```\n# open\n```\n",
        "\ufeff# Shop  \r\n##\u00a0Hours ##\r\n\r\n\r\n```\r\n# open \r\n```",
        "---\ntitle: Help\n---\nShop\n====\n\nHours\n-----\n```\n# open\n```\n",
    ],
)
def test_article_format_variants_parse_identically(text, tmp_path):
    (tmp_path / "Help.MD").write_bytes(text.encode())
    (tmp_path / "._Help.MD").write_bytes(b"\x00\x05\x16\x07\xff")

    assert load_passages(tmp_path) == [Passage("Help.MD", "Shop > Hours", "```\n# open\n```")]


def test_non_utf8_article_error_names_the_file(tmp_path):
    (tmp_path / "old.md").write_bytes("# 退货".encode("gbk"))

    with pytest.raises(UnicodeError, match=r"old\.md is not UTF-8"):
        load_passages(tmp_path)


@given(st.lists(st.tuples(st.sampled_from(["word ", "x", "句子。", "\n"]), st.integers(1, 900))))
def test_long_section_is_split_without_loss(runs):
    text = "".join(chunk * frequency for chunk, frequency in runs)
    chunks = [passage.text for passage in split_section("a.md", {}, text.split("\n"))]

    assert "".join("".join(chunks).split()) == "".join(text.split())
    assert all(len(chunk) <= MAX_PASSAGE_CHARACTERS + 1 for chunk in chunks)
