import base64
import json

import pytest

from tests.integration.runtime.lambda_api import build_http_event

START = {"start": []}


def build_script_event(*steps):
    return build_http_event("/script", body=json.dumps(steps))


def test_response_is_prelude_then_delimiter_then_chunks(environment):
    headers = [("X-A", "1"), ("x-a", "2"), ("set-cookie", "a=1"), ("set-cookie", "b=2")]
    steps = build_script_event(
        {"start": headers}, {"more": "北"}, {"more": ""}, {"more": "京"}, {"last": ""}
    )
    request = environment.invoke(steps, Invocation_Id="i7")

    prelude, *rest = request.read_chunks()
    assert json.loads(prelude) == {
        "statusCode": 200,
        "headers": {"x-a": "1, 2"},
        "cookies": ["a=1", "b=2"],
    }
    assert rest == [bytes(8), "北".encode(), "京".encode()]
    assert (request.path, request.trailers) == ("invocation/r1/response", {})
    del request.headers["host"]
    assert request.headers == {
        "lambda-runtime-invocation-id": "i7",
        "lambda-runtime-function-response-mode": "streaming",
        "content-type": "application/vnd.awslambda.http-integration-response",
        "transfer-encoding": "chunked",
        "trailer": "Lambda-Runtime-Function-Error-Type, Lambda-Runtime-Function-Error-Body",
    }


def test_chunk_is_sent_before_the_app_returns(environment, tmp_path):
    request = environment.invoke(
        build_script_event(START, {"more": "a"}, {"wait": str(tmp_path / "never")})
    )
    assert [request.read_chunk() for _ in range(3)][-1] == b"a"


def test_next_invocation_waits_for_work_after_the_response(environment, tmp_path):
    trigger_file = tmp_path / "gate"
    request = environment.invoke(
        build_script_event(START, {"last": "a"}, {"wait": str(trigger_file)}, {"note": "flushed"})
    )
    assert request.read_chunks()[-1] == b"a"
    request.send_response()
    trigger_file.touch()
    assert environment.get_result({})["history"] == ["startup", "flushed"]


def test_empty_response_body_is_padded(environment):
    request = environment.invoke(
        build_script_event({"start": [("content-length", "0")]}, {"last": ""})
    )
    prelude, _, body = request.read_chunks()
    assert (json.loads(prelude)["headers"], body) == ({}, b"\n")


@pytest.mark.parametrize("final_steps", [["raise"], ["cancel"], [], [START]], ids=str)
def test_mid_stream_error_is_sent_in_trailers(environment, final_steps):
    request = environment.invoke(build_script_event(START, {"more": "a"}, *final_steps))
    assert request.read_chunks()[-1] == b"a"
    error_body = json.loads(
        base64.b64decode(request.trailers["lambda-runtime-function-error-body"])
    )
    assert error_body["errorType"] == request.trailers["lambda-runtime-function-error-type"]
    assert "secret" not in str(error_body)
    request.send_response()
    assert environment.get_result("next")["event"] == "next"


def test_error_before_response_is_reported_without_its_message(environment):
    request = environment.invoke(build_script_event("raise"))
    assert request.path == "invocation/r1/error"
    assert "secret" not in str(request.read_json())
    assert "ValueError: a secret" in json.loads(environment.read_log())["exception"]


def test_app_finishes_after_lambda_disconnects(environment, tmp_path):
    trigger_file, more = tmp_path / "gate", [{"more": "b"}] * 20
    steps = build_script_event(
        START, {"wait": str(trigger_file)}, *more, {"last": ""}, {"note": "finished"}
    )
    environment.invoke(steps).connection.close()
    trigger_file.touch()
    assert "finished" in environment.get_result({})["history"]
    assert len(environment.read_log().splitlines()) == 1


def test_rejected_result_is_logged_and_the_loop_continues(environment):
    request = environment.invoke(build_script_event(START, {"last": "a"}))
    request.read_chunks()
    request.send_response(410)
    assert environment.get_result("next")["event"] == "next"
    assert "410" in environment.read_log()
