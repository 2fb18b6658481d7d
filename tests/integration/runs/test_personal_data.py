import json
import re
import zlib
from contextlib import suppress

import pytest

from rillet import Agent, Privacy
from rillet.testing import Reply
from tests.support.api_client import get_text
from tests.support.helpers import filter_events

CARD, KEY = "4111 1111 1111 1111", "sk-" + "a1B2" * 10
SECRETS = ["mei@example.com", "138 0013 8000", CARD, "203.0.113.7", "lee@example.org", KEY]
SECRETS += ["made.up@example.net", "edited@example.com", "reason@example.com"]


def iterate_plaintext(item):
    """Yield everything in `item` that is readable without the data key."""
    for attribute in item.values():
        ((type_name, value),) = attribute.items()
        yield value.decode("latin-1") if type_name == "B" else str(value)
        if type_name == "B":
            with suppress(zlib.error):
                yield zlib.decompress(value).decode("latin-1")


def test_personal_data_is_absent_from_model_table_checkpoints_and_logs(stack, user):
    before = stack.scan_items().keys()

    def reply_with_notify_calls(request):
        placeholder = re.search(r"<EMAIL_\w+>", request["messages"][1]["content"])[0]
        text = f"I will tell {placeholder}, not made.up@example.net. "
        calls = [("notify", {"label": label, "to": placeholder}) for label in "abc"]
        return Reply(text, calls, reasoning="Or made.up@example.net?")

    tool_output = f"Owner lee@example.org pays with {CARD} and uses {KEY}"
    stack.model.script(Reply(calls=[("lookup", {"label": "x", "answer": tool_output[::-1]})]))
    stack.model.respond = reply_with_notify_calls
    events = user.chat(f"邮箱是mei@example.com电话+86 138 0013 8000卡{CARD}服务器203.0.113.7")
    assert get_text(events) == "I will tell mei@example.com, not made.up@example.net. "
    ids = {
        approval["args"]["label"]: approval["id"] for approval in filter_events(events, "approval")
    }
    assert filter_events(events, "approval")[0]["args"]["to"] == "mei@example.com"

    blocked_reply = Reply("Sent to made.up@example.net and so on and on.", hold_after=7)
    stack.model.script(blocked_reply, "Fine.")
    stream = user.start_decisions(
        {"id": ids["a"], "type": "approve"},
        {"id": ids["b"], "type": "edit", "args": {"label": "b", "to": "edited@example.com"}},
        {"id": ids["c"], "type": "reject", "message": "Ask reason@example.com"},
    )
    stream.wait_for_text("made.up@example.net")
    user.post(f"{stream.run_path}/cancel")
    stream.read_to_end()
    user.chat("Thanks")
    stack.wait_until_idle()

    assert [stack.get_effects(label)[0]["to"] for label in "ab"] == SECRETS[0:1] + SECRETS[7:8]
    assert "mei@example.com" in user.get_thread()["title"]
    assert CARD not in json.dumps(user.get_thread())
    items = {key: item for key, item in stack.scan_items().items() if key not in before}
    checkpoints = stack.dump_checkpoints(items)
    assert "Thanks" in checkpoints
    text_by_sink = {
        "model": json.dumps(stack.model.requests),
        "table": "".join(text for item in items.values() for text in iterate_plaintext(item)),
        "checkpoints": checkpoints,
        "logs": "".join(stack.host.logs),
    }
    assert [
        (secret, sink)
        for sink, text in text_by_sink.items()
        for secret in SECRETS
        if secret in text
    ] == []


def test_placeholder_is_stable_and_revealed_only_to_permitted_tools(stack, user):
    stack.model.script("Noted.")
    user.chat("mei@example.com")
    placeholder = stack.get_last_prompt()[0][1]
    stack.model.script(Reply(calls=[("record", {"label": placeholder})]), f"Yes, {placeholder}.")
    assert get_text(user.chat("Do you recall?")) == "Yes, mei@example.com."
    assert not stack.get_effects()
    assert "may not receive protected data (email)" in stack.get_last_prompt()[-1][1]
    assert "mei@example.com" not in json.dumps(stack.model.requests)

    stack.model.script(f"Is it {placeholder}?")
    assert "mei" not in get_text(user.chat("Guess", "another"))


def test_blocked_input_rejects_only_that_message(stack, user):
    rejected = user.start_chat(f"my key is {KEY}")
    assert (rejected.status, rejected.problem["code"]) == (422, "blocked")
    assert KEY not in rejected.problem["detail"]
    assert user.chat("hello")[-1]["reason"] == "completed"
    assert stack.get_last_prompt() == [("user", "hello")]


def test_blocked_output_fails_run_and_leaves_thread_usable(serve, scripted_model):
    user = serve(Agent(privacy=Privacy(credit_card="block")))
    scripted_model.script(f"The card is {CARD} indeed.", "Hello.")
    events = user.chat("Which card?")
    assert "4111" not in json.dumps([event.get("delta") for event in events])
    assert events[-2]["code"] == "blocked"
    assert get_text(user.chat("hi")) == "Hello."


def test_detector_timeout_discards_text_and_leaves_thread_usable(serve, scripted_model):
    backtracking_text = "a" * 200 + "-bc"

    def fetch() -> str:
        """Fetches."""
        return backtracking_text

    privacy = Privacy(detectors={"code": "(?:a|aa)+bc"}, code="redact")
    user = serve(Agent(tools=[fetch], privacy=privacy))
    rejected = user.start_chat(backtracking_text)
    assert (rejected.status, rejected.problem["code"]) == (422, "detector_too_slow")

    scripted_model.script(Reply(calls=[("fetch", {})]), "Sorry.")
    events = user.chat("Go")
    assert not filter_events(events, "tool_result")[0]["ok"]
    assert events[-1]["reason"] == "completed"
    assert backtracking_text not in json.dumps(scripted_model.requests)


def test_extraction_hides_values_from_model_and_returns_them(stack, user):
    def echo_address(request):
        placeholder = re.search(r"<EMAIL_\w+>", request["messages"][-1]["content"])[0]
        return json.dumps({"to": placeholder, "note": f"Pays with {CARD} each month"})

    stack.model.respond = echo_address
    events = user.open_stream("/api/extract", {"input": "From mei@example.com"}).read_to_end()
    assert events[-2]["data"] == {"to": "mei@example.com", "note": "Pays with ••••1111 each month"}
    assert "4111" not in json.dumps(filter_events(events, "partial"))
    assert "mei@" not in json.dumps(stack.model.requests)


CONTACT = {
    "type": "object",
    "properties": {
        "email": {"type": "string", "format": "email", "description": "Not li@example.com"},
        "phone": {"type": "string", "pattern": "^1[0-9]{10}$"},
        "revenue": {"type": "integer", "maximum": 13900000000},
    },
}


@pytest.mark.parametrize("as_answer", [False, True])
def test_structured_output_is_validated_after_detokenization(serve, scripted_model, as_answer):
    def echo_contact(request):
        email, phone = request["messages"][1]["content"].split(" or ")
        return json.dumps({"email": email, "phone": phone, "revenue": 13800000000})

    scripted_model.respond = echo_contact
    privacy, text = Privacy(email="tokenize", phone="tokenize"), "mei@example.com or 13800138000"
    if as_answer:
        events = serve(Agent(privacy=privacy, output=CONTACT)).chat(text)
    else:
        body = {"input": text, "schema": CONTACT}
        events = serve(Agent(privacy=privacy)).open_stream("/api/extract", body).read_to_end()
        assert "li@example.com" not in json.dumps(scripted_model.requests)
    expected = {"email": "mei@example.com", "phone": "13800138000", "revenue": 13800000000}
    assert (events[-2]["data"], len(scripted_model.requests)) == (expected, 1)


def test_valid_placeholder_with_invalid_value_fails_validation(serve, scripted_model):
    scripted_model.respond = lambda request: json.dumps([request["messages"][1]["content"]])
    schema = {"type": "array", "items": {"maxLength": 20}}
    body = {"input": "a.very.long.address@example.com", "schema": schema}
    events = (
        serve(Agent(privacy=Privacy(email="tokenize")))
        .open_stream("/api/extract", body)
        .read_to_end()
    )
    assert events[-2]["code"] == "invalid_output"
    assert "example.com" not in json.dumps(scripted_model.requests)


def test_order_number_resembling_phone_number_reaches_tool(stack, user):
    stack.model.script(Reply(calls=[("record", {"label": "2025550143"})]), "Found.")
    user.chat("Where is order 2025550143?")
    assert stack.get_effects()[0]["label"] == "2025550143"
