import pytest
from hypothesis import given
from hypothesis import strategies as st

from rillet.llm.accumulator import ResponseAccumulator
from rillet.llm.chat_completions import add_chat_chunk
from rillet.llm.listener import StreamCallbacks
from tests.support.model_streams import build_text_chunks

CALL = '{"name": "pay", "arguments": {"n": 1}}'
PAID = [("pay", {"n": 1})]


def parse_deltas(deltas, tools=("pay",)):
    text, reasoning = [], []
    response = ResponseAccumulator(
        StreamCallbacks(text.append, reasoning.append, None, None, text.clear), tools
    )
    for chunk in build_text_chunks(*deltas):
        add_chat_chunk(response, chunk)
    response.close()
    assert "".join(text) == str(response.text)
    calls = [
        "invalid" if call.error else (call.name, call.args)
        for call in response.tool_calls.parse_calls()
    ]
    return "".join(text), "".join(reasoning), calls


@pytest.mark.parametrize("split", [list, lambda content: [content]], ids=["letters", "whole"])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("\n<think>a < b</think>\n\nYes", ("Yes", "a < b", [])),
        ("<think>Still going</thi", ("", "Still going</thi", [])),
        (f"<think><tool_call>{CALL}</think>No", ("No", f"<tool_call>{CALL}", [])),
        (f"On it.<tool_call>\n{CALL}\n</tool_call>", ("On it.", "", PAID)),
        (f"<tool_call>{CALL}</tool_call>" * 2, ("", "", PAID * 2)),
        (f"<think>Hm</think>{CALL}", ("", "Hm", PAID)),
        (f"```json\n{CALL}\n```", ("", "", PAID)),
        ('{"name": "pay", "parameters": {"n": 1}}', ("", "", PAID)),
        (f"<tool_call>{CALL}", ("", "", ["invalid"])),
        ("I should count.</think>Three.", ("Three.", "I should count.", [])),
        ("<thinking>Hm</thinking>Three.", ("Three.", "Hm", [])),
        ("<function=pay>\n<parameter=n>1</parameter></function>", ("", "", ["invalid"])),
        (CALL[:-4], ("", "", ["invalid"])),
        ("Wait <tool_call>\n", ("Wait ", "", ["invalid"])),
        ("<tool_call><function=pay></function></tool_call>", ("", "", ["invalid"])),
    ],
)
def test_parser_extracts_reasoning_and_calls(content, expected, split):
    assert parse_deltas(split(content)) == expected


@pytest.mark.parametrize(
    "content",
    [
        "  Indented, and 1 <2 <t",
        "Models write <think>this</think> first.",
        "The <tool_call> tag wraps a call.",
        f"Like so:\n```\n<tool_call>{CALL}</tool_call>\n```",
        f"```json\n{CALL}\n```\nis how a call looks.",
        '{"name": "Ada", "arguments": 3}',
        '{"name": "pay", "price": 3}',
        "{",
        "The </think> tag ends it, as does `</think>`.",
        '{"title":"a</think>"}',
        "Write <function=pay> to call it.",
    ],
)
def test_parser_keeps_text_that_resembles_tags(content):
    assert parse_deltas(content) == parse_deltas([content]) == (content, "", [])


def test_call_is_text_when_no_tools_are_offered():
    assert parse_deltas([CALL], tools=()) == (CALL, "", [])


parts = ["<think>", "</think>", "<tool_call>", "</tool_call>", CALL, "<", "`", "\n", "hi", "{"]
parts += ["<function=pay>", "</function>", "</thinking>", " "]


@given(st.lists(st.sampled_from(parts), max_size=8).map("".join), st.integers(1, 9))
def test_parser_output_is_independent_of_chunk_boundaries(content, step):
    deltas = [content[index : index + step] for index in range(0, len(content), step)]
    assert parse_deltas(deltas) == parse_deltas([content])
