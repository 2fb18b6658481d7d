import socket
import uuid
from urllib.parse import parse_qsl

import boto3
import pytest

from mail.tool import send_email


def call_send_email(**args):
    return send_email({"args": {"to": "ana@example.com", "subject": "Hi", "body": "Text", **args}})


def build_ses_error(code):
    return f"<ErrorResponse><Error><Code>{code}</Code><Message>x</Message></Error></ErrorResponse>"


@pytest.fixture(autouse=True)
def sender(monkeypatch):
    monkeypatch.setenv("SENDER_EMAIL", address := f"shop@{uuid.uuid4().hex}.example")
    return address


@pytest.fixture
def fake_ses(start_upstream, monkeypatch):
    def respond_with(reply):
        requests = []
        url = start_upstream(lambda path, body: requests.append(dict(parse_qsl(body))) or reply)
        monkeypatch.setenv("AWS_ENDPOINT_URL_SES", url)
        return requests

    return respond_with


def test_email_is_sent_once_its_sender_is_verified(sender):
    client = boto3.client("ses")
    before = client.get_send_quota()["SentLast24Hours"]
    assert "SES sandbox" in call_send_email()["content"]

    client.verify_email_identity(EmailAddress=sender)
    assert call_send_email(to=" o'neil+shop@mail.example.com ", subject="你好")["ok"]
    assert client.get_send_quota()["SentLast24Hours"] == before + 1


def test_subject_cannot_inject_a_header(fake_ses):
    requests = fake_ses((400, build_ses_error("MessageRejected")))
    call_send_email(subject="Hi\r\nBcc: eve@example.com")

    assert requests[0]["Message.Subject.Data"] == "Hi Bcc: eve@example.com"


@pytest.mark.parametrize(
    "to", ["", "ana", "ana@example", "a@example.com,b@example.com", "a@example.com\nBcc: b@c.de"]
)
def test_invalid_address_is_rejected(to, fake_ses):
    requests = fake_ses(None)

    assert "must be one address" in call_send_email(to=to)["content"]
    assert requests == []


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (None, "Outcome unknown"),
        ((200, "<SendEmailResp"), "Outcome unknown"),
        ((500, build_ses_error("InternalFailure")), "Outcome unknown"),
        (
            (400, build_ses_error("Throttling")),
            "Nothing was sent: SES rejected the email (Throttling)",
        ),
    ],
)
def test_ses_failure_is_reported_and_not_retried(reply, expected, fake_ses):
    requests = fake_ses(reply)

    assert call_send_email()["content"].startswith(expected)
    assert len(requests) == 1


def test_unreachable_ses_is_reported_as_not_sent(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL_SES", f"http://127.0.0.1:{closed.getsockname()[1]}")

        assert call_send_email()["content"] == "Nothing was sent: SES could not be reached."


def test_missing_sender_error_names_the_variable(monkeypatch):
    monkeypatch.setenv("SENDER_EMAIL", "")

    assert "SENDER_EMAIL" in call_send_email()["content"]
