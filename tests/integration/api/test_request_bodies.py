"""Validation of the body of `POST /api/chat`."""

import json

import pytest

INVALID_BODIES = {
    "empty": (b"", 422, "body"),
    "not JSON": (b"{message: hi}", 400, "JSON"),
    "not UTF-8": ('{"message": "北京"}'.encode("gbk"), 400, "JSON"),
    "half a character": (rb'{"message": "\ud83d"}', 400, "JSON"),
    "not an object": (b"[]", 422, "body"),
    "no message": (b"{}", 422, "message"),
    "blank": (b'{"message": " \\n"}', 422, "empty"),
    "a number": (b'{"message": 5}', 422, "string"),
    "misspelt": (b'{"message": "hi", "threadId": "a"}', 422, "threadId"),
    "two threads": (b'{"message": "hi", "thread_id": "a", "session_id": "b"}', 422, "different"),
    "slash in the id": (b'{"message": "hi", "thread_id": "a/b"}', 422, "thread_id"),
    "long id": (b'{"message": "hi", "thread_id": "%s"}' % (b"a" * 129), 422, "128"),
    "long message": (b'{"message": "%s"}' % (b"a" * 100_001), 422, "100000"),
    "deep": (b'{"message": %s}' % (b"[" * 70 + b"]" * 70), 400, "64 deep"),
    "very deep": (b"[" * 100_000, 400, "JSON"),
    "huge": (b" " * (4 * 1024 * 1024 + 1), 413, "bytes"),
}


@pytest.mark.parametrize("case", INVALID_BODIES)
def test_invalid_body_returns_problem_with_cause(stack, user, case):
    body, status, cause = INVALID_BODIES[case]
    response = user.request("POST", "/api/chat", content=body)
    assert response.status_code == status
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["code"]
    assert cause in response.json()["detail"]


def test_body_with_bom_and_form_content_type_is_accepted(stack, user):
    body = b"\xef\xbb\xbf" + json.dumps({"message": "hi"}).encode() + b"\r\n"
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    assert '"completed"' in user.request("POST", "/api/chat", headers, content=body).text


def test_maximum_length_message_is_stored_intact(stack, user):
    message = "".join(chr(0x20000 + pow(7, n, 40009)) for n in range(100_000))
    stack.model.script("Read.")
    assert user.chat(message)[-1]["reason"] == "completed"
    assert user.get_messages()[0] == ("user", message)


def test_non_utf8_body_error_names_expected_encoding(user):
    response = user.request("POST", "/api/chat", content='{"message": "北京"}'.encode("gbk"))
    assert (response.status_code, "utf-8" in response.json()["detail"]) == (400, True)
