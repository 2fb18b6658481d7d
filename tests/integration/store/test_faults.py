"""Crashes, throttling and races."""

import asyncio
import itertools

import pytest

from rillet.dynamodb.errors import StorageUnavailableError
from rillet.store.errors import UnreadableItemError
from rillet.store.records import INTENT_TIMEOUT_SECONDS
from tests.integration.store.backend import WRITE_OPERATIONS, Backend, build_error, generate_text

NAMESPACE = ("users", "ana")
OLD, NEW, OTHER = (
    {"text": text, "padding": generate_text(20_000, text)} for text in ("old", "new", "other")
)


@pytest.fixture(autouse=True)
def use_small_parts(monkeypatch):
    monkeypatch.setattr("rillet.store.records.PART_BYTES", 12_000)


def count_items(backend):
    return [len(backend.scan_items(p)) for p in ("ITEM#", "PART#", "VECTOR#", "INTENT#")]


def run_before_request(backend, request_index, action):
    """Run `action` before that request from now. The returned list is then non-empty."""
    counter, calls = itertools.count(), []

    def intercept(*_):
        if next(counter) == request_index:
            backend.intercept = None
            calls.append(action())

    backend.intercept = intercept
    return calls


@pytest.mark.parametrize("new_value", [NEW, None], ids=["put", "delete"])
def test_crash_at_any_write_leaves_one_whole_value_and_no_orphan(store, backend, new_value):
    observed = []
    for write_limit in itertools.count():
        store.put(NAMESPACE, "k", OLD)
        counter = itertools.count()

        def fail_late_writes(operation, *_, counter=counter, write_limit=write_limit):
            if operation in WRITE_OPERATIONS and next(counter) >= write_limit:
                return build_error("InternalServerError", 500)
            return None

        backend.intercept = fail_late_writes
        try:
            store.put(NAMESPACE, "k", new_value)
            break
        except StorageUnavailableError:
            backend.intercept = None
        values = [item.value for item in store.search(("users",), query="old")]
        observed.append(values[0] if values else None)
        assert observed[-1] in (OLD, new_value)
        backend.now += INTENT_TIMEOUT_SECONDS + 1
        store.search(("users",))
        assert count_items(backend) == ([1, 2, 1, 0] if values else [0, 0, 0, 0])
    assert (observed[0], observed[-1]) == (OLD, new_value)


def test_put_that_outlasts_its_intent_does_not_commit(store, backend):
    store.put(NAMESPACE, "k", OLD)

    def advance_clock(operation, request, _):
        if operation == "PutItem" and request["Item"]["SK"]["S"].startswith("VECTOR#"):
            backend.now += INTENT_TIMEOUT_SECONDS + 1
            backend.create_store().search(NAMESPACE)

    backend.intercept = advance_clock
    with pytest.raises(StorageUnavailableError):
        store.put(NAMESPACE, "k", NEW)
    assert store.get(NAMESPACE, "k").value == OLD


def test_unprocessed_items_are_retried(store, backend):
    def process_first_item(operation, request, forward):
        if not operation.startswith("Batch"):
            return None
        work = request["RequestItems"][backend.table]
        if operation == "BatchGetItem":
            field, first = "UnprocessedKeys", work | {"Keys": work["Keys"][:1]}
            rest = work["Keys"][1:] and work | {"Keys": work["Keys"][1:]}
        else:
            field, first, rest = "UnprocessedItems", work[:1], work[1:]
        status, body = forward({"RequestItems": {backend.table: first}})
        return status, body | {field: {backend.table: rest} if rest else {}}

    backend.intercept = process_first_item
    store.put(NAMESPACE, "k", OLD)
    store.put(NAMESPACE, "k", NEW)
    assert store.get(NAMESPACE, "k").value == NEW
    assert count_items(backend) == [1, 2, 1, 0]


@pytest.mark.parametrize("is_applied", [False, True], ids=["throttled", "response_lost"])
def test_retried_requests_commit_once(monkeypatch, is_applied):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    backend, failed_requests = Backend(max_attempts=2), []

    def fail_first_attempt(_, request, forward):
        if request in failed_requests:
            return failed_requests.remove(request)
        failed_requests.append(request)
        if is_applied:
            forward()
            return build_error("InternalServerError", 500)
        return build_error("ThrottlingException")

    store, backend.intercept = backend.create_store(), fail_first_attempt
    store.put(NAMESPACE, "k", OLD)
    store.put(NAMESPACE, "k", NEW)
    assert [item.value for item in store.search((), query="new")] == [NEW]
    assert count_items(backend) == [1, 2, 1, 0]


def test_persistent_throttling_raises_instead_of_returning_nothing(store, backend):
    store.put(NAMESPACE, "k", OLD)
    backend.intercept = lambda name, *_: (
        name == "SearchVectors" and build_error("ThrottlingException")
    )
    with pytest.raises(StorageUnavailableError):
        store.search(NAMESPACE, query="old")


def test_concurrent_puts_leave_one_whole_value(backend):
    async def put_concurrently():
        values = [OLD, NEW, OTHER] * 2
        await asyncio.gather(*(backend.create_store().aput(NAMESPACE, "k", v) for v in values))

    asyncio.run(put_concurrently())
    [item] = backend.create_store().search(())
    assert item.value in (OLD, NEW, OTHER)
    assert count_items(backend) == [1, 2, 1, 0]


@pytest.mark.parametrize(
    ("first", "second"), [(NEW, OTHER), (NEW, None), (None, OTHER)], ids=["puts", "delete", "put"]
)
def test_write_between_any_two_requests_of_another_is_consistent(store, backend, first, second):
    for request_index in itertools.count():
        store.put(NAMESPACE, "k", OLD)
        calls = run_before_request(
            backend, request_index, lambda: store.put(NAMESPACE, "k", second)
        )
        store.put(NAMESPACE, "k", first)
        if not calls:
            break
        item = store.get(NAMESPACE, "k")
        assert (item and item.value) in (first, second)
        assert store.list_namespaces() == ([NAMESPACE] if item else [])
        assert count_items(backend) == ([1, 2, 1, 0] if item else [0, 0, 0, 0])
    assert request_index > 5


def test_pruning_between_any_two_requests_of_a_first_put_keeps_it_listed(store, backend):
    store.get(NAMESPACE, "k")
    for request_index in itertools.count():
        calls = run_before_request(backend, request_index, store.list_namespaces)
        store.put(NAMESPACE, "k", {})
        if not calls:
            break
        assert store.list_namespaces() == [NAMESPACE]
        store.delete(NAMESPACE, "k")
    assert request_index > 5


def test_get_during_a_replacement_returns_the_new_value(store, backend):
    store.put(NAMESPACE, "k", OLD)
    run_before_request(backend, 1, lambda: store.put(NAMESPACE, "k", NEW))
    assert store.get(NAMESPACE, "k").value == NEW


def test_missing_part_raises_and_a_put_repairs_it(store, backend):
    store.put(NAMESPACE, "k", OLD)
    backend.delete_item(backend.scan_items("PART#")[0])
    with pytest.raises(UnreadableItemError, match="part"):
        store.get(NAMESPACE, "k")
    store.put(NAMESPACE, "k", NEW)
    assert store.get(NAMESPACE, "k").value == NEW
