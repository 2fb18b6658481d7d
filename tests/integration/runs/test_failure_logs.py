import json

from rillet.testing import Reply
from tests.support.helpers import wait_until


def test_provider_400_is_logged_with_protected_diagnostics(stack, user):
    error = {"message": "Invalid value near mei@example.com.", "code": "invalid_value"}
    stack.model.script(Reply(status=400, body={"error": error}, headers={"x-request-id": "req_42"}))
    events = user.chat("go")
    wait_until(lambda: any("Run ended" in line for line in stack.host.logs))

    (entry,) = (json.loads(line) for line in stack.host.logs if "provider_message" in line)
    assert entry["provider_message"].startswith("Invalid value near <EMAIL_")
    assert (entry["provider_code"], entry["provider_request_id"]) == ("invalid_value", "req_42")
    assert (entry["level"], entry["status"], entry["run_id"]) == ("ERROR", 400, events[0]["run_id"])
    assert entry["code"] == events[-2]["code"] == "model_refused"
    assert "mei@example.com" not in "".join(stack.host.logs)
    assert "Invalid value" not in json.dumps(events)
