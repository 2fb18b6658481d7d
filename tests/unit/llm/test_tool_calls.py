import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from rillet.errors import RilletError
from rillet.llm.tool_calls import ToolCallAssembler
from rillet.testing import Reply
from tests.support.model_streams import (
    TOOLS,
    RecordingListener,
    build_call_chunk,
    build_chunk,
    create_chat_model,
    get_calls,
)

ONE, TWO, CLOCK = ("pay", {"n": 1}), ("pay", {"n": 2}), ("clock", {})
FRAGMENT_CASES = {
    "shared index": (
        [
            build_call_chunk('{"n":1}', "pay", index=0, id="x"),
            build_call_chunk('{"n":2}', "pay", index=0, id="y"),
        ],
        [ONE, TWO],
    ),
    "no labels at all": (
        [build_call_chunk('{"n":1}', "pay"), build_call_chunk('{"n":2}', "pay")],
        [ONE, TWO],
    ),
    "one id for two calls": (
        [
            build_call_chunk('{"n":1}', "pay", index=0, id="x"),
            build_call_chunk('{"n":2}', "pay", index=1, id="x"),
        ],
        [ONE, TWO],
    ),
    "interleaved by id": (
        [
            build_call_chunk('{"n":', "pay", index=0, id="x"),
            build_call_chunk('{"n":', "pay", index=0, id="y"),
            build_call_chunk("1}", index=0, id="x"),
            build_call_chunk("2}", index=0, id="y"),
        ],
        [ONE, TWO],
    ),
    "interleaved by index": (
        [
            build_call_chunk('{"n":', "pay", index=0),
            build_call_chunk('{"n":', "pay", index=1),
            build_call_chunk("1}", index=0),
            build_call_chunk("2}", index=1),
        ],
        [ONE, TWO],
    ),
    "a new id on each fragment": (
        [build_call_chunk('{"n"', "pay", id="x"), build_call_chunk(":1}", id="y")],
        [ONE],
    ),
    "a new index on each fragment": (
        [build_call_chunk('{"n"', "pay", index=0), build_call_chunk(":1}", index=1)],
        [ONE],
    ),
    "name in pieces": ([build_call_chunk(None, "pa"), build_call_chunk('{"n":1}', "y")], [ONE]),
    "whole call sent again": ([build_call_chunk('{"n":1}', "pay", index=0, id="x")] * 2, [ONE]),
    "arguments as an object": ([build_call_chunk({"n": 1}, "pay")], [ONE]),
    "no arguments": (
        [build_call_chunk("", "clock"), build_call_chunk('{"n":1}', "pay")],
        [CLOCK, ONE],
    ),
    "legacy function_call": (
        [build_chunk(function_call={"name": "clock", "arguments": "{}"})],
        [CLOCK],
    ),
    "emoji in halves": (
        [build_call_chunk('{"n":"\ud83d', "pay"), build_call_chunk('\ude00"}')],
        [("pay", {"n": "😀"})],
    ),
}


@pytest.mark.parametrize("finish", ["tool_calls", "stop"])
@pytest.mark.parametrize("case", FRAGMENT_CASES)
def test_fragments_are_assembled(scripted_model, case, finish):
    chunks, expected = FRAGMENT_CASES[case]
    scripted_model.script(Reply(chunks=[{"choices": []}, *chunks, build_chunk(finish)]))
    message = create_chat_model(scripted_model, max_retries=0).bind_tools(TOOLS).invoke("Go")
    assert get_calls(message) == expected
    assert len({call["id"] for call in message.tool_calls} - {"", None}) == len(expected)


arguments = st.dictionaries(
    st.text("ab", max_size=2),
    st.text('{}"北', max_size=4) | st.fixed_dictionaries({"in": st.integers(0, 9)}),
    max_size=3,
)


@given(
    requested=st.lists(st.tuples(st.sampled_from(["pay", "clock"]), arguments), max_size=4),
    index=st.sampled_from(["own", "zero", "none"]),
    id_=st.sampled_from(["first", "every", "none"]),
    name=st.sampled_from(["first", "every"]),
    blank=st.sampled_from(["", None]),
    header=st.booleans(),
    step=st.integers(1, 12),
)
def test_assembly_is_independent_of_fragment_labels(
    requested, index, id_, name, blank, header, step
):
    calls = ToolCallAssembler({"pay", "clock"})
    for number, (tool, args) in enumerate(requested):
        text = json.dumps(args)
        pieces = [""] * header + [text[start : start + step] for start in range(0, len(text), step)]
        for position, piece in enumerate(pieces):
            labelled = ("every",) if position else ("every", "first")
            function = {"name": tool if name in labelled else blank, "arguments": piece}
            calls.add_fragment(
                {
                    "index": {"own": number, "zero": 0, "none": None}[index],
                    "id": f"c{number}" if id_ in labelled else blank,
                    "function": function,
                }
            )
    assert [(call.name, call.args, call.error) for call in calls.parse_calls()] == [
        (tool, args, None) for tool, args in requested
    ]


BAD_ARGUMENTS = {
    "cut off": '{"memo":"pay 10',
    "unclosed": '{"n":1',
    "not an object": "[1]",
    "two objects": '{"n":1}{"n":2}',
    "duplicate key": '{"n":1,"n":2}',
    "NaN": '{"n":NaN}',
    "infinite": '{"n":1e999}',
    "huge integer": f'{{"n":{10**30}}}',
    "lone surrogate": '{"n":"\\ud800"}',
    "deep": '{"n":' + "[" * 40 + "]" * 40 + "}",
    "very deep": '{"n":' + "[" * 50_000,
    "huge": '{"n":"' + "x" * 300_000 + '"}',
}


@pytest.mark.parametrize("case", BAD_ARGUMENTS)
def test_invalid_arguments_retry_the_whole_response(scripted_model, case):
    bad = [
        build_call_chunk("{}", "clock", index=0),
        build_call_chunk(BAD_ARGUMENTS[case], "pay", index=1),
    ]
    scripted_model.script(Reply(chunks=[*bad, build_chunk("tool_calls")]), Reply(calls=[ONE]))
    listener = RecordingListener()
    message = create_chat_model(scripted_model).bind_tools(TOOLS).invoke("Go", listener.config)

    assert get_calls(message) == [ONE]
    assert listener.retries == ["A tool call was malformed. Retrying."]
    _, attempt, sibling, faulty = scripted_model.requests[1]["messages"]
    assert [call["function"]["arguments"] for call in attempt["tool_calls"]] == ["{}", "{}"]
    assert sibling["content"].startswith("Not run: another call")
    assert faulty["content"].startswith("Not run: the arguments")
    assert len(faulty["content"]) < 1000


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (Reply(calls=[("pay", '{"n":')]), "invalid_tool_call"),
        (Reply(calls=[("", {})]), "invalid_tool_call"),
        (Reply("Paying.", finish="tool_calls"), "invalid_tool_call"),
        (Reply(calls=[ONE], finish="length"), "output_limit"),
        (Reply(calls=[("pay", "")], finish="length"), "output_limit"),
        (Reply(calls=[ONE] * 200), "invalid_tool_call"),
        (Reply(chunks=[build_call_chunk('{"n":1}', "pay")]), "model_cut_off"),
    ],
)
def test_persistent_invalid_calls_raise(scripted_model, reply, code):
    scripted_model.respond = lambda body: reply
    with pytest.raises(RilletError) as raised:
        create_chat_model(scripted_model, max_retries=1).bind_tools(TOOLS).invoke("Go")
    assert (raised.value.code, len(scripted_model.requests)) == (code, 2)


def test_filtered_response_drops_calls(scripted_model):
    scripted_model.script(Reply("Well", calls=[ONE], finish="content_filter"))
    message = create_chat_model(scripted_model).bind_tools(TOOLS).invoke("Go")
    assert (message.text, message.tool_calls) == ("Well", [])


def test_response_with_lone_surrogates_is_serializable(scripted_model):
    chunks = [
        build_chunk(reasoning_content="a\udc00"),
        build_chunk(content="b\ud83d"),
        build_chunk(content="\ude00\ud800c"),
        build_call_chunk('{"n":"\udc00"}', "pay", id="\ud800"),
        build_chunk("tool_calls"),
    ]
    scripted_model.script(Reply(chunks=chunks))
    message = create_chat_model(scripted_model).bind_tools(TOOLS).invoke("Go")
    serializer = JsonPlusSerializer()
    assert serializer.loads_typed(serializer.dumps_typed(message)) == message
    assert (message.text, get_calls(message)) == ("b😀�c", [("pay", {"n": "�"})])
    assert "a�" in message.model_dump_json()
