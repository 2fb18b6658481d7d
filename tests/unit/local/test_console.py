import json

from rillet.local.console import format_log_line


def test_json_record_prints_message_and_extra_fields():
    record = {"level": "INFO", "message": "Run ended", "timestamp": "x", "run_id": "r1"}
    assert format_log_line(json.dumps(record)) == ("INFO", ["Run ended run_id=r1"])


def test_traceback_is_indented_under_its_record():
    record = {"level": "ERROR", "message": "Failed", "exception": "Traceback\nValueError\n"}
    assert format_log_line(json.dumps(record))[1] == ["ERROR Failed", "  Traceback", "  ValueError"]


def test_setup_error_is_shown_without_its_traceback():
    trace = "Traceback\n  File x\nrillet.errors.SetupError: Add the tool.\n"
    record = {"level": "ERROR", "message": "No start.", "exception": trace}
    assert format_log_line(json.dumps(record))[1] == ["ERROR No start.", "  Add the tool."]


def test_metrics_are_hidden():
    assert format_log_line('{"_aws": {}, "Runs": [1]}')[1] == []


def test_control_characters_are_escaped():
    assert format_log_line("\x1b[2Jhi\x07")[1] == [r"\x1b[2Jhi\x07"]


def test_provider_error_fields_are_printed_on_their_own_lines():
    record = {
        "level": "WARNING",
        "message": "Run failed",
        "run_id": "r1",
        "provider_message": "Invalid schema for function 'refund'\x1b",
        "provider_code": None,
        "provider_request_id": "req_1",
    }
    assert format_log_line(json.dumps(record))[1] == [
        "WARNING Run failed run_id=r1",
        r"  provider_message: Invalid schema for function 'refund'\x1b",
        "  provider_request_id: req_1",
    ]
    assert "  provider_code: 400" in format_log_line(json.dumps(record | {"provider_code": 400}))[1]
