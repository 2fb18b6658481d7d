import json

import httpx2
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rillet.testing import Reply
from tests.support.helpers import wait_until

HELLO = [{"role": "user", "content": "Hello"}]
CALL = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}


@pytest.fixture
def create_completion(scripted_model):
    with openai.OpenAI(base_url=scripted_model.url, api_key="x", max_retries=0) as client:
        yield lambda messages=HELLO, **options: client.chat.completions.create(
            model="m", messages=messages, **options
        )


def test_script_precedes_respond(scripted_model, create_completion):
    scripted_model.script("one", Reply(calls=[("f", {"city": "北京"})]))
    scripted_model.respond = lambda body: body["messages"][-1]["content"].upper()
    first, second, third = (create_completion().choices[0].message for _ in range(3))
    assert (first.content, third.content) == ("one", "HELLO")
    assert json.loads(second.tool_calls[0].function.arguments) == {"city": "北京"}
    assert [body["messages"] for body in scripted_model.requests] == [HELLO] * 3


def test_stream_has_one_word_per_chunk(scripted_model, create_completion):
    scripted_model.script("It is cold.")
    *chunks, last = create_completion(stream=True, stream_options={"include_usage": True})
    assert [chunk.choices[0].delta.content for chunk in chunks] == ["It", " is", " cold.", None]
    assert (chunks[-1].choices[0].finish_reason, last.usage.completion_tokens) == ("stop", 3)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text())
def test_deltas_concatenate_to_text(text):
    *frames, _ = Reply(text).iterate_frames({"id": "x"})
    deltas = (json.loads(frame[6:])["choices"][0]["delta"] for frame in frames)
    assert "".join(delta.get("content", "") for delta in deltas) == text


def test_held_stream_continues_after_release(scripted_model, create_completion):
    scripted_model.script(reply := Reply("a b", hold_after=1))
    stream = create_completion(stream=True)
    assert next(stream).choices[0].delta.content == "a"
    assert reply.holding.wait(60)
    reply.release()
    assert next(stream).choices[0].delta.content == " b"


def test_closed_stream_is_recorded_as_aborted(scripted_model, create_completion):
    scripted_model.script(Reply("a b", hold_after=1))
    create_completion(stream=True).close()
    wait_until(lambda: scripted_model.aborted)


def test_cut_stream_raises(scripted_model, create_completion):
    scripted_model.script(Reply("a b", cut_after=1))
    with pytest.raises((httpx2.TransportError, openai.APIConnectionError)):
        list(create_completion(stream=True))


def test_error_status_and_headers_are_sent(scripted_model, create_completion):
    scripted_model.script(Reply(status=429, headers={"retry-after": "3"}))
    with pytest.raises(openai.RateLimitError) as error:
        create_completion()
    assert error.value.response.headers["retry-after"] == "3"


@pytest.mark.parametrize(
    "history",
    [
        [{"role": "assistant", "tool_calls": [CALL]}],
        [{"role": "assistant", "tool_calls": [CALL]}, *HELLO],
        [{"role": "tool", "tool_call_id": "a", "content": "x"}],
    ],
)
def test_invalid_history_returns_400(create_completion, history):
    with pytest.raises(openai.BadRequestError, match="tool_calls"):
        create_completion([*HELLO, *history])


@pytest.mark.parametrize(
    ("items", "options", "expected"),
    [
        ([{"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}], {}, "output"),
        ([{"type": "function_call_output", "call_id": "a", "output": "x"}], {}, "function_call"),
        ([{"type": "reasoning", "id": "rs_1", "summary": []}], {"store": False}, "encrypted"),
        ([], {"extra_body": {"max_tokens": 1}}, "Unknown parameter"),
    ],
)
def test_invalid_responses_request_returns_400(scripted_model, items, options, expected):
    client = openai.OpenAI(base_url=scripted_model.url, api_key="x", max_retries=0)
    with client, pytest.raises(openai.BadRequestError, match=expected):
        client.responses.create(model="gpt-6-luna", input=[*HELLO, *items], **options)


def test_responses_request_is_recorded_in_both_forms(scripted_model):
    scripted_model.script("It is cold.")
    with openai.OpenAI(base_url=scripted_model.url, api_key="x") as client:
        with client.responses.stream(model="gpt-6-luna", input="Hello") as stream:
            assert stream.get_final_response().output_text == "It is cold."
        assert scripted_model.requests[0]["messages"] == HELLO
        assert scripted_model.raw_requests[0]["input"] == "Hello"
