import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ClientError

from rillet.testing import Fault
from tests.support.helpers import wait_until


def invoke(host, event, name="rillet-work", **options):
    response = host.aws("lambda").invoke(FunctionName=name, Payload=json.dumps(event), **options)
    return response.get("FunctionError"), json.loads(response["Payload"].read() or "null")


def test_function_is_found_by_name_or_arn(host):
    arn = "arn:aws:lambda:us-east-1:123456789012:function:rillet-work:live"
    for name in ("rillet-work", arn):
        assert invoke(host, {}, name)[1]["env"]["AWS_LAMBDA_FUNCTION_NAME"] == "rillet-work"
    with pytest.raises(host.aws("lambda").exceptions.ResourceNotFoundException):
        invoke(host, {}, "absent")


@pytest.mark.parametrize(
    ("name", "event", "error_type"),
    [
        ("rillet-work", {"raise": "no"}, "ValueError"),
        ("rillet-work", {"exit": 3}, "Runtime.ExitError"),
        ("rillet-work", {"size": 7_000_000}, "Function.ResponseSizeTooLarge"),
        ("ShortTimeoutFunction", {"wait_for": "never"}, "Sandbox.Timedout"),
    ],
)
def test_failure_is_a_function_error(host, name, event, error_type):
    function_error, payload = invoke(host, event, name)
    assert (function_error, payload["errorType"]) == ("Unhandled", error_type)


@pytest.mark.parametrize(
    ("invocation_type", "size"), [("RequestResponse", 6_300_000), ("Event", 1_100_000)]
)
def test_oversized_payload_is_rejected(host, invocation_type, size):
    with pytest.raises(ClientError, match="RequestEntityTooLarge"):
        invoke(host, {"a": "x" * size}, InvocationType=invocation_type)


def test_failed_async_event_is_retried_twice(host):
    assert invoke(host, {"raise": "again"}, InvocationType="Event") == (None, None)
    wait_until(lambda: any("failed permanently" in line for line in host.logs))
    assert host.invocations.count(("rillet-work", {"raise": "again"})) == 3


def test_recursive_invocation_stops_at_depth_16(host):
    host.invoke("AgentFunction", {"chain": 1})
    errors = wait_until(lambda: [line for line in host.logs if "RecursiveInvocation" in line])
    assert errors[0].startswith("16 ")


def test_one_concurrent_conditional_write_succeeds(host):
    dynamodb = host.aws("dynamodb")

    def try_put_item(_):
        try:
            item, condition = {"PK": {"S": "one"}}, "attribute_not_exists(PK)"
            return bool(
                dynamodb.put_item(TableName=host.table, Item=item, ConditionExpression=condition)
            )
        except dynamodb.exceptions.ConditionalCheckFailedException:
            return False

    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(try_put_item, range(16))) == 1


@pytest.mark.parametrize(
    ("fault", "expected_outcome", "applied"),
    [
        (Fault.throttle(), "ThrottlingException", False),
        (Fault.error(), "InternalServerError", False),
        (Fault.lose_reply(), "ConnectionClosedError", True),
        (Fault.delay(0.01), "ok", True),
    ],
)
def test_fault_is_injected_into_function_request(
    host, monkeypatch, fault, expected_outcome, applied
):
    requests = []
    monkeypatch.setattr(host, "intercept", lambda request: requests.append(request) or fault)
    key = {"PK": {"S": fault.kind}}
    put = {"TableName": host.table, "Item": key}

    assert expected_outcome in host.invoke("ToolFunction", {"call": ["dynamodb", "put_item", put]})
    assert ("Item" in host.aws("dynamodb").get_item(TableName=host.table, Key=key)) == applied
    assert [
        (request.service, request.operation, request.body, request.function) for request in requests
    ] == [("dynamodb", "PutItem", put, "ToolFunction")]


def test_throttled_invoke_never_runs(host, monkeypatch):
    monkeypatch.setattr(host, "intercept", lambda request: request.target and Fault.throttle())
    call = ["lambda", "invoke", {"FunctionName": "rillet-work", "Payload": '{"inner": 1}'}]
    assert "TooManyRequestsException" in host.invoke("ToolFunction", {"call": call})
    assert ("rillet-work", {"inner": 1}) not in host.invocations


def test_declared_sender_can_send_mail(host):
    mail = {
        "Source": "shop@example.com",
        "Destination": {"ToAddresses": ["ana@example.com"]},
        "Message": {"Subject": {"Data": "Hi"}, "Body": {"Text": {"Data": "Hello"}}},
    }
    assert host.invoke("ToolFunction", {"call": ["ses", "send_email", mail]}) == "ok"
    assert host.aws("ses").get_send_quota()["SentLast24Hours"] == 1
