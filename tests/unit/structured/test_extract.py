import asyncio
import json
from typing import TypedDict

import pytest
from langchain_openai import ChatOpenAI
from pydantic import BaseModel, Field

from rillet.errors import RilletError
from rillet.structured.extract import create_extractor, extract, stream
from rillet.testing import Reply
from tests.support.model_streams import build_error_body, create_chat_model


class Book(BaseModel):
    name: str
    pages: int = Field(gt=0)


EMMA = {"name": "Emma, a novel in three volumes", "pages": 474}
GOOD = json.dumps(EMMA)


def collect_events(model, shape=Book, **options):
    async def main():
        return [event async for event in stream(model, "Text", shape, **options)]

    return asyncio.run(main())


def get_event_types(events):
    types = [event.type for event in events]
    return [kind for index, kind in enumerate(types) if types[index - 1 : index] != [kind]]


def get_format_types(server):
    return [body.get("response_format", {}).get("type") for body in server.requests]


@pytest.mark.parametrize(
    ("shape", "expected", "native"),
    [
        (Book, Book(**EMMA), "json_schema"),
        (Book.model_json_schema(), EMMA, "json_schema"),
        ([{"name": "name"}, {"name": "pages", "type": "integer"}], EMMA, "json_schema"),
        (None, EMMA, "json_object"),
    ],
)
def test_extract_accepts_each_schema_source(scripted_model, shape, expected, native):
    scripted_model.script(f"Sure!\n```json\n{GOOD}\n```")
    model_input = [("system", "Be exact."), ("user", "Text")]
    assert extract(create_chat_model(scripted_model), model_input, shape) == expected
    system, _ = scripted_model.requests[0]["messages"]
    assert system["content"].startswith("Be exact.\n\nGive your answer as")
    assert get_format_types(scripted_model) == [native]


def test_extractor_accepts_typed_dict(scripted_model):
    class Named(TypedDict):
        name: str

    scripted_model.script('{"name": 1}', '{"name": "Emma"}')
    assert create_extractor(create_chat_model(scripted_model), Named).invoke("Text") == {
        "name": "Emma"
    }


def test_partials_arrive_before_response_ends(scripted_model):
    scripted_model.script(reply := Reply(GOOD, hold_after=3))

    async def main():
        events = stream(create_chat_model(scripted_model), "Text", Book)
        first = await asyncio.wait_for(anext(events), 20)
        reply.release()
        return first, [event async for event in events][-1]

    first, last = asyncio.run(main())
    assert (first.data, last.type, last.data) == ({"name": "Emma,"}, "result", EMMA)


@pytest.mark.parametrize(
    ("bad", "feedback"),
    [
        (Reply('{"name": "Emma", "pages": -1}'), "pages: Input should be greater than 0"),
        (Reply('{"name": "Emma", "pages": 47'), "unfinished"),
        (Reply(GOOD, finish="length"), "token limit"),
    ],
)
def test_invalid_output_is_retried_with_feedback(scripted_model, bad, feedback):
    scripted_model.script(bad, GOOD)
    events = collect_events(create_chat_model(scripted_model))
    assert get_event_types(events) == ["partial", "reset", "status", "partial", "result"]
    *_, attempt, correction = scripted_model.requests[1]["messages"]
    assert attempt["content"] == bad.text
    assert feedback in correction["content"]


def test_interrupted_stream_retracts_partials(scripted_model):
    scripted_model.script(Reply('{"wrong": "start of it"}', cut_after=3), GOOD)
    events = collect_events(create_chat_model(scripted_model))
    assert get_event_types(events) == ["partial", "reset", "partial", "result"]


def test_removed_field_causes_reset(scripted_model):
    scripted_model.script(json.dumps({"extra": "dropped by the model class", **EMMA}))
    assert get_event_types(collect_events(create_chat_model(scripted_model))) == [
        "partial",
        "reset",
        "result",
    ]


@pytest.mark.parametrize(
    ("bad", "code", "requests"),
    [
        (Reply("I cannot."), "invalid_output", 3),
        (Reply(GOOD[:-3], finish="length"), "output_limit", 3),
        (Reply(GOOD, finish="content_filter"), "content_filter", 1),
    ],
)
def test_retries_are_bounded(scripted_model, bad, code, requests):
    scripted_model.respond = lambda body: bad
    with pytest.raises(RilletError) as raised:
        collect_events(create_chat_model(scripted_model))
    assert (raised.value.code, len(scripted_model.requests)) == (code, requests)


@pytest.mark.parametrize(
    ("supported", "expected"),
    [
        ({"json_object"}, ["json_schema", "json_object", "json_object"]),
        (set(), ["json_schema", "json_object", None, None]),
    ],
)
def test_rejected_format_type_is_remembered(scripted_model, supported, expected):
    rejection = Reply(
        status=400, body=build_error_body("This response_format type is unavailable now")
    )
    scripted_model.respond = lambda body: (
        GOOD if get_format_types(scripted_model)[-1] in {*supported, None} else rejection
    )
    model = create_chat_model(scripted_model)
    assert extract(model, "Text", Book) == Book(**extract(model, "Text", ["name", "pages"]))
    assert get_format_types(scripted_model) == expected
    assert '"pages"' in scripted_model.requests[-1]["messages"][0]["content"]


@pytest.mark.parametrize(
    "rejection",
    [
        Reply(status=400, body=build_error_body("Invalid schema for response_format 'answer'")),
        Reply(chunks=[build_error_body("Failed to parse input at pos 22", code=500)]),
    ],
)
def test_rejected_schema_does_not_downgrade_others(scripted_model, rejection):
    scripted_model.script(rejection, GOOD, GOOD, GOOD)
    model = create_chat_model(scripted_model)
    for shape in (Book, ["name", "pages"], Book):
        extract(model, "Text", shape)
    assert get_format_types(scripted_model) == [
        "json_schema",
        "json_object",
        "json_schema",
        "json_object",
    ]


def test_array_schema_skips_json_object(scripted_model):
    scripted_model.script(Reply(status=400, body=build_error_body("No json_schema here")), "[1, 2]")
    assert extract(create_chat_model(scripted_model), "Text", {"type": "array"}) == [1, 2]
    assert get_format_types(scripted_model) == ["json_schema", None]


def test_retry_of_json_object_sends_schema(scripted_model):
    scripted_model.script("Emma is a novel.", GOOD)
    assert extract(create_chat_model(scripted_model), "Text") == EMMA
    assert get_format_types(scripted_model) == ["json_object", "json_schema"]


def test_patterns_are_validated_locally(scripted_model):
    scripted_model.script('{"pattern": "x"}', '{"pattern": "7"}')
    schema = {"type": "object", "properties": {"pattern": {"pattern": r"\d"}}}
    assert extract(create_chat_model(scripted_model), "Text", schema) == {"pattern": "7"}
    sent = scripted_model.requests[0]["response_format"]["json_schema"]
    assert (sent["schema"]["properties"], sent["strict"]) == ({"pattern": {}}, False)


def test_extraction_omits_history_but_never_truncates_input(scripted_model):
    overflow = Reply(status=400, body=build_error_body("context_length_exceeded"))
    scripted_model.respond = lambda body: overflow if len(json.dumps(body)) > 3000 else GOOD
    model = create_chat_model(scripted_model)
    assert extract(model, [("user", "Hi"), ("ai", "Hello")] * 200 + [("user", "Text")]) == EMMA
    with pytest.raises(RilletError, match="context window"):
        extract(model, "word " * 1000)


def test_third_party_model_streams_partials(scripted_model):
    scripted_model.script(f'<think>{{"name": "x"}}</think>{GOOD}')
    events = collect_events(ChatOpenAI(model="main", base_url=scripted_model.url, api_key="none"))
    assert (get_event_types(events), events[-1].data) == (["partial", "result"], EMMA)
    assert get_format_types(scripted_model) == [None]
