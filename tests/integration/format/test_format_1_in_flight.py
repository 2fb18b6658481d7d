"""A format 1 table with work in flight, dumped after real kills. The dump never changes.

Each thread of the user `owner` is named for the state that it was left in.
"""

import asyncio
import json
import time
from pathlib import Path

import pytest

from rillet import McpServer
from rillet.mcp.catalog import Catalog
from rillet.settings import Settings
from rillet.testing import Fault
from tests.support.api_client import get_text
from tests.support.helpers import filter_events, load_table_dump, wait_until
from tests.support.stack import start_stack

DUMP = Path(__file__).with_name("format_1_in_flight.jsonl")


def load_dump(dynamodb, table):
    for item in load_table_dump(DUMP):
        if "ttl" in item:
            item["ttl"] = {"N": str(int(time.time()) + 3600)}
        dynamodb.put_item(TableName=table, Item=item)


@pytest.fixture(scope="module")
def stack():
    with start_stack() as stack:
        load_dump(stack.host.aws("dynamodb"), stack.host.table)
        stack.model.respond = lambda request: f"Received: {request['messages'][-1]['content']}"
        yield stack


@pytest.fixture
def owner(stack):
    return stack.create_user("owner")


def get_thread_record(stack, thread_id):
    records = (
        json.loads(item["head"]["S"]) for item in stack.scan_items().values() if "head" in item
    )
    return next((record for record in records if record["thread_id"] == thread_id), None)


def finish_active_run(owner, thread_id):
    run_id = owner.get_thread(thread_id)["active_run"]
    return owner.read_run(owner.join_run(f"/api/threads/{thread_id}/runs/{run_id}"))


def test_thread_record_keeps_every_field_when_rewritten(stack, owner):
    before = get_thread_record(stack, "killed")
    (queued_run,) = owner.get_thread("killed")["queued_runs"]
    stack.host.intercept = lambda request: Fault.error() if request.asynchronous else None
    body = {"message": "Probe", "thread_id": "killed", "on_busy": "enqueue", "background": True}
    run_id = owner.post("/api/chat", body).json()["run_id"]
    owner.post(f"/api/threads/killed/runs/{run_id}/cancel")
    stack.host.intercept = None

    after = get_thread_record(stack, "killed")
    assert {"holder", "lapsed_at", "needs_fence", "watched_until"} <= before.keys()
    assert before["queue"][0] == {"number": 1, "turn": 1, "attempts": 2, "setbacks": 1}
    assert {name: after[name] for name in before} == before | {
        "runs": 4,
        "updated_at": after["updated_at"],
    }
    assert owner.get_thread("killed")["queued_runs"] == [queued_run]


def test_expired_lease_is_taken_over_then_queued_run_executes(owner):
    events = finish_active_run(owner, "killed")
    assert get_text(events) == "Received: Write to mei@example.com"
    wait_until(lambda: not owner.get_thread("killed")["active_run"])
    assert owner.get_messages("killed")[:5] == [
        ("user", "Write to mei@example.com"),
        ("assistant", "Received: Write to mei@example.com"),
        ("user", "Queued"),
        ("assistant", "Received: Queued"),
        ("user", "Dequeued"),
    ]


def test_started_tool_call_is_reported_unknown_and_not_repeated(stack, owner):
    (result,) = filter_events(finish_active_run(owner, "tool-started"), "tool_result")
    assert result["content"].startswith("Outcome unknown")
    assert stack.get_effects("started") == []


def test_stored_tool_result_is_collected_and_not_repeated(stack, owner):
    (result,) = filter_events(finish_active_run(owner, "tool-finished"), "tool_result")
    assert (result["ok"], result["content"]) == (True, "did finished")
    assert stack.get_effects("finished") == []


def test_pending_cancel_ends_the_run(owner):
    events = finish_active_run(owner, "cancelled")
    assert (get_text(events), events[-1]["reason"]) == ("Text before the cancel,", "cancelled")


def test_accepted_decision_runs_once_with_edited_arguments(stack, owner):
    assert finish_active_run(owner, "decided")[-1]["reason"] == "completed"
    assert [effect["amount"] for effect in stack.get_effects("decided")] == [200]


def test_suspended_run_continues_after_its_tool_call(stack, owner):
    events = finish_active_run(owner, "continued")
    assert get_text(events) == "Recording. Received: did continued"
    assert stack.get_effects("continued") == []


def test_sweep_finishes_interrupted_delete(stack):
    (generation,) = [
        item["generation"]["S"]
        for item in stack.scan_items().values()
        if "deleting" in json.loads(item.get("head", {}).get("S", "{}"))
    ]
    stack.host.sweep()
    wait_until(lambda: not get_thread_record(stack, "deleting"))
    assert [key for key in stack.scan_items() if generation in key[0]] == []


def test_cached_mcp_tool_list_is_loaded(dynamodb, table, tmp_path, monkeypatch):
    load_dump(dynamodb, table)
    monkeypatch.chdir(tmp_path)  # The command cannot start here, so the list is the stored one.
    server = McpServer("shop", command=["python", "tests/mcp/stdio_server.py", "sdk"])
    tool_list = asyncio.run(Catalog([server], Settings(table=table)).list_tools())
    assert "describe" in [tool.name for tool in tool_list.tools]
