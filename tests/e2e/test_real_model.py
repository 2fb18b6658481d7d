"""The sample, on the local host, with a real small model. Run these with `make real-model`.

They check the protocol and the recoveries. So small a model is often wrong about the facts.
"""

import os

import pytest

from rillet.testing import Host
from tests.support.helpers import filter_events

URL = os.environ.get("REAL_MODEL_URL", "")
pytestmark = [pytest.mark.needs_model, pytest.mark.skipif(not URL, reason="make real-model")]

REVIEW = "Dune is a great film. I rate it 8 out of 10."
FILM = {
    "type": "object",
    "properties": {
        "title": {"type": "string"},
        "rating": {"type": "integer", "minimum": 0, "maximum": 10},
    },
    "required": ["title", "rating"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def host(pytestconfig):
    env = {
        "OPENAI_BASE_URL": URL,
        "RILLET_MODEL": "smollm2",
        "RILLET_TEMPERATURE": "0",
        "RILLET_MAX_OUTPUT_TOKENS": "200",
    }
    with Host(pytestconfig.rootpath, env) as host:
        yield host


def test_sample_calls_tool_and_streams_answer(host):
    events = host.chat("What is the weather in London?")
    assert filter_events(events, "tool_call")[0]["tool"] == "get_weather"
    assert filter_events(events, "tool_result")[0]["ok"]
    deltas = [event["delta"] for event in filter_events(events, "message")]
    assert len(deltas) > 1
    assert "tool_call" not in "".join(deltas)
    assert events[-1]["reason"] == "completed"
    assert events[-1]["usage"]["output_tokens"] >= len(deltas)


def test_thread_continues_past_context_window(host):
    notes = " ".join(f"Note {number}: the sky is blue." for number in range(600))
    first = host.chat(f"{notes}\nWhat is the weather in London?", thread_id="long")
    assert any(
        "Leaving some of it out" in event["content"] for event in filter_events(first, "status")
    )
    second = host.chat("What is the weather in Tokyo?", thread_id="long")
    for events in (first, second):
        assert filter_events(events, "message") or filter_events(events, "tool_call")
        assert "context_overflow" not in [event["code"] for event in filter_events(events, "error")]


@pytest.mark.parametrize(
    "schema_source",
    [{"schema": FILM}, {"fields": [{"name": "title"}, {"name": "rating", "type": "number"}]}],
    ids=["schema", "fields"],
)
def test_extraction_returns_requested_fields(host, schema_source):
    events = host.stream("/api/extract", {"input": REVIEW, **schema_source})
    assert filter_events(events, "partial")
    (result,) = filter_events(events, "result")
    assert result["data"].keys() == {"title", "rating"}


def test_schemaless_extraction_completes_or_reports_output_limit(host):
    """With no schema to end it, this model can ramble on inside an object."""
    *_, last, done = host.stream("/api/extract", {"input": REVIEW})
    if done["reason"] == "completed":
        assert last["type"] == "result" and isinstance(last["data"], dict)
    else:
        assert last["code"] == "output_limit"
