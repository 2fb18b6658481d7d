"""The sample's per-user memory. Remove this file if you remove `remember` and `recall`."""

import json
import uuid

import pytest

from rillet.testing import Reply


@pytest.fixture
def user(rillet_host):
    return rillet_host.as_user(f"{uuid.uuid4().hex}@example.com")


def call_tool(user, scripted_model, name, **args):
    """Call the tool in a new thread, and return its result as the user sees it."""
    scripted_model.script(Reply(calls=[(name, args)]), "Done.")
    [result] = [event for event in user.chat("Hello.") if event["type"] == "tool_result"]
    assert result["ok"], result["content"]
    return result["content"]


def test_fact_is_recalled_in_another_thread_by_its_user_only(rillet_host, scripted_model, user):
    call_tool(user, scripted_model, "remember", topic="Shoe size", fact="41")
    call_tool(user, scripted_model, "remember", topic="shoe size", fact="42")

    assert json.loads(call_tool(user, scripted_model, "recall")) == {"shoe size": "42"}
    assert json.loads(call_tool(rillet_host.as_user("other"), scripted_model, "recall")) == {}


def test_empty_fact_deletes_the_topic(scripted_model, user):
    call_tool(user, scripted_model, "remember", topic="shoe size", fact="42")
    call_tool(user, scripted_model, "remember", topic="shoe size", fact="")

    assert json.loads(call_tool(user, scripted_model, "recall")) == {}


def test_remembered_address_reaches_the_user_but_not_the_model(scripted_model, user):
    user.chat("Remember that my email is ana@example.com")  # The offline demo answers.
    events = user.chat("What do you remember about me?")

    answer = "".join(event["delta"] for event in events if event["type"] == "message")
    assert "my email is ana@example.com" in answer
    assert "ana@example.com" not in json.dumps(scripted_model.requests)


def test_turn_without_memory_sends_no_store_request(rillet_host, scripted_model, user, monkeypatch):
    requests = []
    monkeypatch.setattr(rillet_host, "intercept", requests.append)

    user.chat("Hello.")
    assert "STORE#" not in str([request.body for request in requests])

    call_tool(user, scripted_model, "recall")
    assert "STORE#" in str([request.body for request in requests])
