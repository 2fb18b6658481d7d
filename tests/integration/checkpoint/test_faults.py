import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import count

import pytest
from botocore.exceptions import BotoCoreError

from rillet.checkpoint import DynamoDBSaver, Unreadable
from rillet.dynamodb.items import FORMAT_VERSION
from tests.integration.checkpoint.builders import (
    CONFIG,
    build_config,
    decompress_items,
    generate_bytes,
    list_values,
    put_checkpoint,
)
from tests.integration.checkpoint.moto_transport import use_in_process_transport

PART_BYTES = 2048
LARGE = generate_bytes(PART_BYTES + 512)  # Two items.
HOUR = timedelta(hours=1)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    """Split commits at a small size, since moto is slow with items of 400 KB."""
    monkeypatch.setattr("rillet.checkpoint.entries.MAX_PART_BYTES", PART_BYTES)


@pytest.fixture(autouse=True)
def in_process_transport(dynamodb, faults):
    with use_in_process_transport(dynamodb), use_in_process_transport(faults.client):
        yield


def list_history(saver, name):
    return [
        (checkpoint_tuple.checkpoint["channel_values"], checkpoint_tuple.pending_writes)
        for checkpoint_tuple in saver.list(build_config(name))
    ][::-1]


ONE, TWO = ({"n": 1}, []), ({"n": 2}, [])
WRITES = [("a", LARGE), ("b", 1)]
# Each operation on a thread that holds ONE and TWO, and the expected history after it.
OPERATIONS = {
    "put": (
        lambda saver, name, parent: put_checkpoint(saver, parent, n=LARGE),
        [ONE, TWO, ({"n": LARGE}, [])],
    ),
    "put_writes": (
        lambda saver, name, parent: saver.put_writes(parent, WRITES, "task"),
        [ONE, ({"n": 2}, [("task", *write_task) for write_task in WRITES])],
    ),
    "prune": (lambda saver, name, parent: saver.prune([name]), [TWO]),
    "delete_for_runs": (lambda saver, name, parent: saver.delete_for_runs([name]), [ONE]),
    "delete_thread": (lambda saver, name, parent: saver.delete_thread(name), []),
}


@pytest.mark.parametrize("applied", [False, True], ids=["request lost", "response lost"])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_operation_is_atomic_when_any_request_fails(
    faults, table, create_saver, operation, applied
):
    apply_operation, expected = OPERATIONS[operation]
    outcomes = []
    for request_index in count():
        name, cached_saver = f"thread-{request_index}", create_saver()
        latest = put_checkpoint(
            cached_saver, put_checkpoint(cached_saver, build_config(name), n=1), run_id=name, n=2
        )
        saver = DynamoDBSaver(table, client=faults.client)
        faults.fail_request(request_index, applied=applied)
        try:
            apply_operation(saver, name, latest)
            break
        except BotoCoreError:
            outcomes.append(list_history(create_saver(), name))
        assert outcomes[-1] in ([ONE, TWO], expected)
        assert list_history(cached_saver, name) == list_history(saver, name) == outcomes[-1]
        if outcomes[-1] != expected or operation != "put":
            apply_operation(saver, name, latest)
        assert list_history(cached_saver, name) == expected
        cached_saver.delete_thread(name)
    assert len(outcomes) >= 4
    assert expected in outcomes


@pytest.mark.parametrize("applied", [False, True], ids=["request lost", "response lost"])
def test_copy_is_atomic_when_any_request_fails(faults, saver, create_saver, applied):
    put_checkpoint(saver, put_checkpoint(saver, n=1), n=LARGE)
    outcomes = set()
    for request_index in count():
        faults.fail_request(request_index, applied=applied)
        try:
            saver.copy_thread("t", "copy")
            break
        except BotoCoreError:
            copied = list_history(create_saver(), "copy")
        assert copied in ([], [ONE, ({"n": LARGE}, [])])
        outcomes.add(len(copied))
        saver.delete_thread("copy")
    assert outcomes == {0, 2}


def test_retried_write_is_idempotent(faults, saver, create_saver, scan_items):
    faults.duplicate_writes()
    put_checkpoint(saver, put_checkpoint(saver, n=1), n=LARGE)
    assert len(scan_items()) == 4
    assert faults.requests.count("PutItem") == 8
    saver.prune(["t"])
    assert list_values(create_saver()) == [{"n": LARGE}]
    saver.delete_thread("t")
    assert scan_items() == []


def test_pagination_and_unprocessed_items_do_not_change_results(faults, table, saver, scan_items):
    faults.limit_page_size()
    faults.limit_batch_size()
    parent = CONFIG
    for n in range(4):
        parent = put_checkpoint(saver, parent, run_id=f"run-{n}", n=f"value {n}")
    saver.delete_for_runs(["run-1", "run-2"])

    assert list_values(DynamoDBSaver(table, client=faults.client), None) == [
        {"n": "value 0"},
        {"n": "value 3"},
    ]
    assert b"value 1" not in decompress_items(scan_items())
    saver.delete_thread("t")
    assert scan_items() == []
    assert faults.requests.count("BatchWriteItem") == 5


def test_delete_removes_more_items_than_one_batch(faults, saver, scan_items):
    for n in range(30):
        put_checkpoint(saver, n=n)
    saver.delete_thread("t")
    assert scan_items() == []
    assert faults.requests.count("BatchWriteItem") == 2


@pytest.mark.parametrize("pruned", [False, True])
def test_missing_or_corrupt_item_raises_unreadable(
    saver, create_saver, scan_items, dynamodb, table, pruned
):
    parent = put_checkpoint(saver, put_checkpoint(saver, n=1), n=LARGE)
    if pruned:
        saver.prune(["t"])
    put_checkpoint(saver, parent, n=3)
    *entries, last, header = scan_items()

    for item in [*entries, header]:
        dynamodb.delete_item(TableName=table, Key={"PK": item["PK"], "SK": item["SK"]})
        with pytest.raises(Unreadable, match="is missing"):
            create_saver().get_tuple(CONFIG)
        dynamodb.put_item(TableName=table, Item=item)
    for item, change, cause in [
        (last, {"data": {"B": last["data"]["B"][:-9]}}, "corrupt"),
        (last, {"v": {"N": str(FORMAT_VERSION + 1)}}, f"format {FORMAT_VERSION + 1}.*Upgrade"),
        (header, {"v": {"N": str(FORMAT_VERSION + 1)}}, f"format {FORMAT_VERSION + 1}.*Upgrade"),
    ]:
        dynamodb.put_item(TableName=table, Item=item | change)
        with pytest.raises(Unreadable, match=cause):
            create_saver().get_tuple(CONFIG)
        dynamodb.put_item(TableName=table, Item=item)
    assert all(item["v"] == {"N": str(FORMAT_VERSION)} for item in scan_items())


def test_pruned_thread_without_its_snapshot_raises_unreadable(
    saver, create_saver, scan_items, dynamodb, table
):
    put_checkpoint(saver, put_checkpoint(saver, n=1), n=2)
    saver.prune(["t"])
    entry, _header = scan_items()
    dynamodb.delete_item(TableName=table, Key={"PK": entry["PK"], "SK": entry["SK"]})
    with pytest.raises(Unreadable):
        create_saver().get_tuple(CONFIG)


def test_concurrent_savers_lose_no_writes(create_saver):
    parent = put_checkpoint(create_saver())
    shared = create_saver()

    def write_task(task):
        saver = shared if task in "ab" else create_saver()
        for n in range(4):
            saver.put_writes(parent, [("out", [f"{task}{n}", "common", "to", "all"])], f"{task}{n}")

    with ThreadPoolExecutor() as pool:
        list(pool.map(write_task, "abcd"))

    written = [value[0] for _, _, value in create_saver().get_tuple(CONFIG).pending_writes]
    assert written == [f"{task}{n}" for task in "abcd" for n in range(4)]


def test_batched_write_fails_only_the_task_with_an_invalid_value(faults, saver, create_saver):
    parent = put_checkpoint(saver)
    outputs = [*range(9), object()]
    barrier = threading.Barrier(len(outputs))

    def write_task(task):
        barrier.wait()
        saver.put_writes(parent, [("out", outputs[task])], str(task))

    faults.requests.clear()
    faults.call_once_before("PutItem", lambda: time.sleep(0.2))  # The other tasks queue meanwhile.
    with ThreadPoolExecutor(len(outputs)) as pool:
        calls = [pool.submit(write_task, task) for task in range(len(outputs))]

    assert [call.exception() is None for call in calls] == [True] * 9 + [False]
    assert [value for _, _, value in create_saver().get_tuple(parent).pending_writes] == outputs[:9]
    assert faults.requests.count("PutItem") < 9


SHARED_VALUE = ["a message that is stored only once"]
INTERFERENCES = {
    "writes": lambda other: put_checkpoint(other, n="other"),
    "prunes": lambda other: (put_checkpoint(other, n="other"), other.prune(["t"])),
    "deletes": lambda other: other.delete_thread("t"),
    "recreates": lambda other: (other.delete_thread("t"), put_checkpoint(other, n="other")),
}


@pytest.mark.parametrize("part_index", [0, 1])
@pytest.mark.parametrize("interference", INTERFERENCES)
def test_multipart_write_is_atomic_under_concurrent_operations(
    faults, saver, create_saver, scan_items, interference, part_index
):
    parent = put_checkpoint(saver, kept=SHARED_VALUE)
    faults.call_once_before(
        "PutItem", lambda: INTERFERENCES[interference](create_saver()) and None, skip=part_index
    )

    parent = put_checkpoint(saver, parent, kept=SHARED_VALUE, n=LARGE)

    assert create_saver().get(parent)["channel_values"] == {"kept": SHARED_VALUE, "n": LARGE}
    assert list_values(saver) == list_values(create_saver())
    assert ({"n": "other"} in list_values(saver)) == (interference != "deletes")
    assert len({item["SK"]["S"].partition("#")[0] for item in scan_items()[:-1]}) == 1


@pytest.mark.parametrize("interference", INTERFERENCES)
def test_paginated_read_is_consistent_under_concurrent_operations(
    faults, saver, create_saver, interference
):
    other = create_saver()
    for n in range(3):
        put_checkpoint(other, n=n)
    faults.limit_page_size()
    faults.call_once_before("Query", lambda: INTERFERENCES[interference](other), skip=1)
    actual = list_values(saver)

    states = [[{"n": 0}, {"n": 1}, {"n": 2}], list_values(other)]
    assert actual in states + ([[]] if interference == "recreates" else [])
    assert list_values(saver) == list_values(other)


def test_prune_keeps_concurrent_write(faults, saver, create_saver):
    parent = put_checkpoint(saver, put_checkpoint(saver, n=1), n=2)
    faults.call_once_before("PutItem", lambda: put_checkpoint(create_saver(), parent, n=3))
    saver.prune(["t"])
    assert list_values(create_saver()) == [{"n": 3}]


@pytest.fixture
def advance_clock(monkeypatch):
    def add_minutes(minutes):
        later = time.time() + minutes * 60
        monkeypatch.setattr(time, "time", lambda: later)

    return add_minutes


def test_thread_expires_atomically_after_last_write(create_saver, scan_items, advance_clock):
    saver = create_saver(ttl=HOUR)
    parent = put_checkpoint(saver, n="first secret")
    advance_clock(50)
    put_checkpoint(saver, parent, n="second")
    advance_clock(50)
    assert len(list_values(create_saver())) == 2
    assert not any("ttl" in item for item in scan_items())

    advance_clock(11)
    assert list_values(saver) == list_values(create_saver()) == []
    put_checkpoint(saver, n="recreated")
    assert list_values(create_saver()) == [{"n": "recreated"}]
    assert b"secret" not in decompress_items(scan_items())


def test_purge_deletes_only_expired_threads(create_saver, scan_items, advance_clock):
    put_checkpoint(create_saver(), build_config("permanent"))
    permanent_items = scan_items()
    put_checkpoint(create_saver(ttl=HOUR), n=1)
    put_checkpoint(create_saver(ttl=HOUR), n=2)
    advance_clock(59)
    create_saver().prune(["t"])
    assert create_saver().purge_expired() == 0
    advance_clock(2)
    assert create_saver().purge_expired() == 1
    assert scan_items() == permanent_items


def test_purge_skips_concurrently_recreated_thread(faults, saver, create_saver, advance_clock):
    put_checkpoint(create_saver(ttl=HOUR), n="old")
    advance_clock(61)
    faults.call_once_before("UpdateItem", lambda: put_checkpoint(create_saver(), n="new"), skip=1)
    saver.purge_expired()
    assert list_values(create_saver()) == [{"n": "new"}]
