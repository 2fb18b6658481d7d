import base64
import json
import random

import pytest

from rillet.runtime import get_current_invocation
from tests.integration.runtime.lambda_api import build_http_event

SNAP_START = {"AWS_LAMBDA_INITIALIZATION_TYPE": "snap-start"}


def get_scope(environment, event):
    request = environment.invoke(event)
    scope = json.loads(request.read_chunks()[-1])
    request.send_response()
    return scope


def test_url_event_becomes_an_asgi_request(environment):
    event = build_http_event(
        "/a%20b/%E5%8C%97",
        rawQueryString="q=1&q=%26",
        headers={"Last-Event-ID": "7"},
        cookies=["a=1", "b=2"],
        body=base64.b64encode(b"\xff\0").decode(),
        isBase64Encoded=True,
    )
    scope = get_scope(environment, event)
    assert (scope["method"], scope["path"]) == ("POST", "/a b/北")
    assert (scope["query_string"], scope["body"]) == ("q=1&q=%26", "\xff\0")
    assert scope["headers"] == [["last-event-id", "7"], ["cookie", "a=1; b=2"]]
    assert scope["asgi"]["spec_version"] == "2.4"


def test_lifespan_runs_once_on_the_loop_that_serves_every_request(environment):
    assert [get_scope(environment, build_http_event("/"))["state"] for _ in range(2)] == [
        True,
        True,
    ]
    assert environment.get_result({})["history"] == ["startup"]


def test_app_without_lifespan_serves_http_and_rejects_other_events(start_environment):
    environment = start_environment("apps.without_lifespan")
    assert "on_lambda_event" in environment.get_result({"rillet": "sweep"})["errorMessage"]
    assert environment.invoke(build_http_event("/")).read_chunks()[-1] == b"hi"


def test_invocation_exposes_deadline_and_trace_id(environment):
    observed = environment.get_result({}, Trace_Id="Root=1", Invoked_Function_Arn="arn:f:live")
    assert observed["invocation"] == {
        "request_id": "r1",
        "function_arn": "arn:f:live",
        "deadline": 1_900_000_000.5,
    }
    assert (observed["trace"], environment.get_result({})["trace"]) == ("Root=1", None)


def test_there_is_no_invocation_outside_lambda():
    assert get_current_invocation() is None


def test_non_http_event_goes_to_on_lambda_event(environment):
    for event in ({"rillet": "sweep"}, [1], None, {"requestContext": "x"}, "x" * 1_000_000):
        assert environment.get_result(event)["event"] == event


def test_http_body_is_not_dispatched_as_an_event(environment):
    assert (
        get_scope(environment, build_http_event("/", body='{"rillet": "sweep"}'))["type"] == "http"
    )


def test_failed_event_is_reported_so_that_lambda_retries_it(environment):
    request = environment.invoke("raise", Invocation_Id="i7")
    assert (request.path, request.read_json()["errorType"]) == ("invocation/r1/error", "KeyError")
    assert request.headers["lambda-runtime-invocation-id"] == "i7"


def test_loop_loads_no_heavy_library(environment):
    loaded = set(environment.get_result({})["modules"])
    assert "rillet.runtime.loop" in loaded
    assert not loaded & {"pydantic", "botocore", "http.client", "starlette", "rillet.events"}


@pytest.mark.parametrize(
    ("handler", "env", "cause"),
    [
        ("absent.app", {}, "No module named 'absent'"),
        ("apps.absent", {}, "has no attribute 'absent'"),
        ("apps", {}, "module.attribute"),
        ("apps.history", {}, "must name an ASGI app"),
        ("apps.app", {"FAIL": "startup"}, "no table"),
        ("apps.app", {"FAIL": "before 1"} | SNAP_START, "before 1"),
    ],
)
def test_failed_start_is_reported_with_its_cause(start_environment, handler, env, cause):
    environment = start_environment(handler, **env)
    request = environment.accept_request()
    assert request.path == "init/error"
    assert cause in request.read_json()["errorMessage"]
    request.send_response()
    assert environment.process.wait(60) == 1


def complete_restore(environment):
    request = environment.accept_request()
    assert request.path == "restore/next"
    request.read_chunks()
    request.send_response(200)


def test_snapshot_hooks_run_in_order_and_random_is_reseeded(start_environment):
    environment = start_environment(**SNAP_START)
    complete_restore(environment)
    observed = environment.get_result({})
    order = ["startup", "app", "before 2", "before 1", "reseed", "after 1", "after 2"]
    assert observed["history"] == order
    assert observed["random"] != random.Random(1).random()


def test_failed_restore_is_reported(start_environment):
    environment = start_environment(FAIL="after 1", **SNAP_START)
    complete_restore(environment)
    request = environment.accept_request()
    assert request.path == "restore/error"
    assert request.headers["lambda-runtime-function-error-type"] == "Runtime.AfterRestoreError"
