"""Values, batches, TTL, callers and cost."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
from langgraph.store.base import GetOp, InvalidNamespaceError, PutOp

from rillet.errors import SetupError
from rillet.store import DynamoDBStore
from tests.integration.store.backend import DIMS, WRITE_OPERATIONS, embed_texts, generate_text

NAMESPACE = ("users", "ana")


@pytest.mark.parametrize(
    "value",
    [
        {},
        {"float": 0.1, "integer": 10**40, "empty": "", "null": None, "surrogate": "\ud800"},
        {"padding": generate_text(1_100_000)},
    ],
    ids=["empty", "scalars", "large"],
)
def test_value_round_trips(store, value):
    store.put(NAMESPACE, "k" * 5000, value)
    assert store.get(NAMESPACE, "k" * 5000).value == value


def test_date_is_stored_as_json_and_can_be_compared(store):
    store.put(NAMESPACE, "old", {"day": date(2025, 1, 1)})
    store.put(NAMESPACE, "new", {"day": date(2027, 1, 1)})
    store.put(NAMESPACE, "undated", {})
    [item] = store.search(NAMESPACE, filter={"day": {"$gt": date(2026, 1, 1)}})
    assert item.value == {"day": "2027-01-01"}


def test_overwrite_keeps_created_at(store, backend):
    store.put(NAMESPACE, "k", {})
    backend.now += 5
    store.put(NAMESPACE, "k", {})
    item = store.get(NAMESPACE, "k")
    assert (item.updated_at - item.created_at).total_seconds() == 5


def test_batch_reads_before_it_writes_and_the_last_write_wins(store):
    ops = [PutOp(NAMESPACE, "k", {"n": 1}), GetOp(NAMESPACE, "k"), PutOp(NAMESPACE, "k", {"n": 2})]
    assert store.batch(ops) == [None, None, None]
    assert store.get(NAMESPACE, "k").value == {"n": 2}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda s: s.put(NAMESPACE, "k", {"a": b"x"}), TypeError, "holds a bytes"),
        (lambda s: s.put(NAMESPACE, "k", {"a": object()}), TypeError, "holds a object"),
        (lambda s: s.put(NAMESPACE, "k", "text"), TypeError, "must be a mapping"),
        (lambda s: s.put(NAMESPACE, "k", {}, ttl=-1), ValueError, "ttl must be"),
        (lambda s: s.put(NAMESPACE, "k", {}, index="text"), ValueError, "index must be"),
        (lambda s: s.put("users", "k", {}), InvalidNamespaceError, "not a string"),
        (lambda s: s.search(NAMESPACE, limit=-1), ValueError, "limit must be"),
        (lambda s: s.search(NAMESPACE, filter={"a": {"$in": []}}), ValueError, r"'\$in'"),
    ],
)
def test_invalid_argument_is_named(store, backend, call, error, message):
    with pytest.raises(error, match=message):
        call(store)
    assert not backend.scan_items("ITEM#")


def test_invalid_keys_are_rejected():
    with pytest.raises(SetupError, match="keys must be"):
        DynamoDBStore("table", keys=[b"secret"])


def test_expired_item_is_hidden_before_dynamodb_deletes_it(backend):
    store = backend.create_store(ttl={"default_ttl": 1})
    store.put(NAMESPACE, "k", {"text": "tea"})
    store.put(("permanent",), "k", {}, ttl=None)
    backend.now += 60
    assert len(backend.scan_items("ITEM#")) == 2
    assert store.get(NAMESPACE, "k") is None
    assert store.search(NAMESPACE) == store.search(NAMESPACE, query="tea") == []
    assert store.list_namespaces() == [("permanent",)]


@pytest.mark.parametrize("refresh_on_read", [True, False])
@pytest.mark.parametrize(
    "read", [lambda s: s.get(NAMESPACE, "k"), lambda s: s.search(NAMESPACE, query="tea")]
)
def test_read_extends_the_whole_item_only_with_refresh_on_read(backend, read, refresh_on_read):
    store = backend.create_store(ttl={"default_ttl": 1, "refresh_on_read": refresh_on_read})
    value = {"text": "tea", "padding": generate_text(20_000)}
    store.put(NAMESPACE, "k", value, ttl=24 * 60)
    for _ in range(4):
        backend.now += 20 * 3600
        backend.delete_expired_items()
        read(store)
    results = [(i.value, round(i.score, 3)) for i in store.search(NAMESPACE, query="tea")]
    assert results == ([(value, 1)] if refresh_on_read else [])


def test_consecutive_reads_write_nothing(store, backend):
    store.put(NAMESPACE, "k", {}, ttl=60)
    backend.requests.clear()
    backend.now += 1
    store.get(NAMESPACE, "k")
    assert [operation for operation, _ in backend.requests] == ["GetItem"]


def test_calls_work_from_any_thread_and_event_loop(backend):
    loops = set()

    async def embed_async(texts):
        loops.add(asyncio.get_running_loop())
        return embed_texts(texts)

    store = backend.create_store(index={"embed": embed_async, "dims": DIMS})

    async def write_items(name):
        store.put((name,), "blocking", {"text": name})
        await store.aput((name,), "async", {"text": name})
        return len(await store.asearch((name,), query=name))

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda name: asyncio.run(write_items(name)), "abc")) == [2, 2, 2]
    assert len(loops) == 1


def test_prefix_reads_do_not_grow_with_other_namespaces(store, backend):
    def record_reads():
        backend.requests.clear()
        store.search(NAMESPACE), store.search(NAMESPACE, query="tea")
        store.list_namespaces(prefix=NAMESPACE)
        return list(backend.requests)

    store.put(NAMESPACE, "k", {"text": "tea"})
    initial_requests = record_reads()
    store.batch([PutOp(("users", f"u{n}"), "k", {"text": "tea"}) for n in range(5)])
    assert record_reads() == initial_requests
    assert "Scan" not in dict(initial_requests)


def test_put_in_an_existing_namespace_is_one_write_to_its_own_partition(store, backend):
    for name in "abc":
        store.put(("users", name), "first", {})
    backend.requests.clear()
    for name in "abc":
        store.put(("users", name), "second", {})
    writes = [body for operation, body in backend.requests if operation in WRITE_OPERATIONS]
    assert list(Counter(body["Item"]["PK"]["S"] for body in writes).values()) == [1, 1, 1]
