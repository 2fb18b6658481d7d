import asyncio
import socket
import time
import traceback
from email.utils import formatdate

import pytest

from rillet.errors import RilletError
from rillet.llm.errors import ModelRequestError
from rillet.model.chat import ChatModel
from rillet.testing import Reply, ScriptedModel
from tests.support.model_streams import (
    RecordingListener,
    build_chunk,
    build_error_body,
    build_text_chunks,
    create_chat_model,
)

TRANSIENT_FAULTS = {
    "429": Reply(status=429),
    "500": Reply(status=500),
    "a gateway's page": Reply(status=502, body="<html>Bad gateway</html>"),
    "dropped connection": Reply("Half an answer", reasoning="Hm", cut_after=3),
    "no finish reason": Reply(chunks=[build_chunk(content="Half")]),
    "aborted": Reply("Half", finish="insufficient_system_resource"),
    "error in the stream": Reply(
        chunks=[build_chunk(content="Half"), build_error_body("Overloaded")]
    ),
    "garbled chunk": Reply(
        chunks=[build_chunk(content="Half"), '{"choi', *build_text_chunks("way")]
    ),
    "mistyped chunk": Reply(chunks=[{"choices": [7]}, *build_text_chunks("way")]),
    "rejected call": Reply(status=400, body=build_error_body("No", code="tool_use_failed")),
    "empty": Reply(" \n"),
    "only reasoning": Reply("<think>Hm"),
    "stall": Reply("Half an answer", hold_after=1),
}


@pytest.mark.parametrize(
    ("fault", "use_responses"),
    [(fault, False) for fault in TRANSIENT_FAULTS]
    + [(fault, True) for fault in TRANSIENT_FAULTS if fault != "mistyped chunk"],
)
def test_transient_fault_is_retried_with_text_retracted(scripted_model, fault, use_responses):
    scripted_model.script(TRANSIENT_FAULTS[fault], "The answer")
    listener = RecordingListener()
    timeout = 1.5 if fault == "stall" else 60
    message = create_chat_model(
        scripted_model, stream_chunk_timeout=timeout, use_responses_api=use_responses
    ).invoke("Hi", listener.config)
    assert message.text == listener.text == "The answer"
    assert (listener.reasoning, message.additional_kwargs, len(listener.retries)) == ("", {}, 1)
    assert len(listener.usages) == (2 if TRANSIENT_FAULTS[fault].status == 200 else 1)


def test_backoff_doubles_and_honors_retry_after(scripted_model, monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    rate_limited = Reply(status=429, headers={"retry-after": "17"})
    scripted_model.script(Reply(status=503), Reply(status=503), rate_limited, "At last")
    assert create_chat_model(scripted_model, backoff_seconds=1).invoke("Hi").text == "At last"
    first, second, third = filter(None, waits)
    assert 0.75 <= first <= 1 < 1.5 <= second <= 2 < third == 17


def test_retry_after_is_parsed_in_each_format():
    def parse_delay(**headers):
        return ModelRequestError.from_response(
            429, "", {k.replace("_", "-"): v for k, v in headers.items()}
        ).retry_after_seconds

    assert parse_delay(retry_after="2", retry_after_ms="1500") == 1.5
    assert 500 < parse_delay(retry_after=formatdate(time.time() + 600, usegmt=True)) <= 600
    assert (
        parse_delay(retry_after="soon")
        == parse_delay(retry_after="nan")
        == parse_delay(retry_after="-1")
        == 0
    )


@pytest.mark.parametrize(
    ("status", "text", "code", "advice", "requests"),
    [
        (401, "Incorrect API key provided", "model_key", "OPENAI_API_KEY", 1),
        (403, "Forbidden", "model_key", "OPENAI_API_KEY", 1),
        (404, "The model `x` does not exist", "model_not_found", "RILLET_MODEL", 1),
        (400, "Model Not Exist", "model_not_found", "RILLET_MODEL", 1),
        (429, "insufficient_quota", "model_quota", "billing", 1),
        (400, "gemma does not support tools", "model_no_tools", "RILLET_MODEL", 1),
        (400, "data_inspection_failed", "input_filter", "filter", 1),
        (403, "unsupported_country_region_territory", "model_region", "region", 1),
        (400, "Something else", "model_refused", "log", 1),
        (301, "Moved", "model_url", "OPENAI_BASE_URL", 1),
        (429, "Slow down", "model_rate_limited", "Try again", 4),
        (500, "Oops", "model_unavailable", "Try again", 4),
    ],
)
def test_permanent_error_names_fix_without_provider_text(
    scripted_model, caplog, status, text, code, advice, requests
):
    secret = "sk-" + "hidden"
    scripted_model.respond = lambda body: Reply(
        status=status, body=build_error_body(f"{text} {secret}")
    )
    with pytest.raises(RilletError, match=advice) as raised:
        create_chat_model(scripted_model).invoke("Hi")
    assert (raised.value.code, len(scripted_model.requests)) == (code, requests)
    assert secret not in "".join(traceback.format_exception(raised.value))
    assert secret not in str([vars(record) for record in caplog.records])


def test_long_retry_after_fails_immediately(scripted_model):
    scripted_model.script(Reply(status=429, headers={"retry-after": "3600"}))
    with pytest.raises(RilletError, match="limiting"):
        create_chat_model(scripted_model).invoke("Hi")
    assert len(scripted_model.requests) == 1


def test_unreachable_model_error_names_setting():
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed_socket.getsockname()[1]}/v1"
        for url, code in [(f"http://{address}", "model_unreachable"), (address, "model_url")]:
            with pytest.raises(RilletError, match="OPENAI_BASE_URL") as raised:
                ChatModel(model="main", base_url=url, backoff_seconds=0).invoke("Hi")
            assert raised.value.code == code


@pytest.mark.parametrize(
    "page", [Reply(chunks=[b"<html>"], headers={"content-type": "text/html"}), Reply(body={"a": 1})]
)
def test_web_page_raises_model_url(scripted_model, page):
    scripted_model.script(page)
    with pytest.raises(RilletError, match="Chat Completions endpoint"):
        create_chat_model(scripted_model).invoke("Hi")


def test_fallback_answers_after_last_retry(scripted_model):
    scripted_model.respond = lambda body: Reply("Half an answer", cut_after=1)
    listener = RecordingListener()
    with ScriptedModel() as other:
        other.script("From the spare")
        model = create_chat_model(
            scripted_model, max_retries=2, fallback=create_chat_model(other, model="spare")
        )
        message = model.invoke("Hi", listener.config)
    assert message.text == listener.text == "From the spare"
    assert (len(scripted_model.requests), message.response_metadata["model_name"]) == (3, "spare")
    assert "fallback" in listener.retries[-1]
