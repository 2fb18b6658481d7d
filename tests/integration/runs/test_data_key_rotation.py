"""Threads across changes to the data key secret."""

import hashlib
import json
import uuid

import pytest
from typer.testing import CliRunner

from rillet.cli import app
from rillet.crypto import Key
from rillet.testing import Reply
from rillet.threads.data_keys import decrypt_title
from tests.support.api_client import get_text
from tests.support.helpers import filter_events, wait_until


@pytest.fixture
def secret_id(stack, monkeypatch):
    name = f"data-key-{uuid.uuid4()}"
    stack.host.aws("secretsmanager").create_secret(Name=name, SecretString="original")
    stack.model.respond = lambda request: "Noted."
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", stack.host.aws_url)
        patch.setitem(stack.host.env, "RILLET_DATA_KEY_SECRET", name)
        stack.host.load()
        yield name
    stack.host.load()


def rotate_with_command(stack, secret_id):
    result = CliRunner().invoke(app, ["rotate-key", secret_id])
    assert result.exit_code == 0, result.output


def rotate_with_put(stack, secret_id):
    client = stack.host.aws("secretsmanager")
    client.put_secret_value(SecretId=secret_id, SecretString=uuid.uuid4().hex)


def read_secret(stack, secret_id):
    client = stack.host.aws("secretsmanager")
    return client.get_secret_value(SecretId=secret_id, VersionStage="AWSCURRENT")["SecretString"]


def decrypt_stored_title(stack, thread_id, secret):
    items = stack.scan_items().values()
    records = (json.loads(item["head"]["S"]) for item in items if "head" in item)
    record = next(record for record in records if record["thread_id"] == thread_id)
    data_key = Key(hashlib.sha256(secret.encode()).digest())
    return decrypt_title(data_key.derive(record["salt"]), record["title"])


def list_titles(user):
    return {thread["thread_id"]: thread["title"] for thread in user.get("/api/threads")["threads"]}


def request_refund(stack, user, thread_id):
    stack.model.script(Reply(calls=[("refund", {"label": thread_id, "amount": 500})]))
    (approval,) = filter_events(user.chat("Refund", thread_id), "approval")
    return approval["id"]


@pytest.mark.parametrize("rotate", [rotate_with_command, rotate_with_put])
def test_old_threads_continue_and_new_threads_use_new_key(stack, user, secret_id, rotate):
    manager = stack.create_user(groups=["managers"])
    user.chat("I am mei@example.com", "old")
    placeholder = stack.get_last_prompt()[0][1].removeprefix("I am ")
    approval_id = request_refund(stack, user, "paused")
    for _ in range(2):  # After the second rotation, the original is not AWSPREVIOUS either.
        rotate(stack, secret_id)
    stack.host.load()  # A warm execution environment caches the current version.

    assert list_titles(user) == {"old": "I am mei@example.com", "paused": "Refund"}
    assert user.get_messages("old") == [("user", "I am mei@example.com"), ("assistant", "Noted.")]
    stack.model.script(f"You are {placeholder}.")
    assert get_text(user.chat("Who am I?", "old")) == "You are mei@example.com."
    assert stack.get_last_prompt()[:2] == [("user", f"I am {placeholder}"), ("assistant", "Noted.")]

    assert [a["id"] for a in manager.get("/api/approvals")["approvals"]] == [approval_id]
    assert manager.post(f"/api/approvals/{approval_id}", {"type": "approve"}).is_success
    wait_until(lambda: user.get_thread("paused")["active_run"] is None)
    assert user.get_messages("paused")[1:] == [("tool", "did paused"), ("assistant", "Noted.")]

    user.chat("Hello", "new")
    assert (new_secret := read_secret(stack, secret_id)) != "original"
    assert decrypt_stored_title(stack, "new", new_secret) == "Hello"
    assert decrypt_stored_title(stack, "paused", "original") == "Refund"


def test_lost_version_returns_503_for_its_threads_only(stack, user, secret_id):
    request_refund(stack, user, "lost")
    rotate_with_put(stack, secret_id)
    stack.host.load()
    approval_id = request_refund(stack, user, "kept")
    client, new_secret = stack.host.aws("secretsmanager"), read_secret(stack, secret_id)
    client.delete_secret(SecretId=secret_id, ForceDeleteWithoutRecovery=True)
    client.create_secret(Name=secret_id, SecretString=new_secret)
    stack.host.load()

    for response in (
        user.request("GET", "/api/threads/lost"),
        user.post("/api/chat", {"message": "Hi", "thread_id": "lost"}),
    ):
        assert (response.status_code, response.json()["code"]) == (503, "data_key_unavailable")
        assert "No version of the secret RILLET_DATA_KEY_SECRET" in response.json()["detail"]
    assert list_titles(user) == {"lost": "Unreadable thread", "kept": "Refund"}
    inbox = stack.create_user(groups=["managers"]).get("/api/approvals")["approvals"]
    assert [approval["id"] for approval in inbox] == [approval_id]
    assert get_text(user.chat("Never mind", "kept", on_busy="interrupt")) == "Noted."

    assert user.request("DELETE", "/api/threads/lost").status_code == 200
    assert list_titles(user) == {"kept": "Refund"}
    assert get_text(user.chat("Again", "lost")) == "Noted."
