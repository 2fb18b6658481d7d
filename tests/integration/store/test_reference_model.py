"""A state machine that compares the store with LangGraph's `InMemoryStore`."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule
from langgraph.store.memory import InMemoryStore

from tests.integration.store.backend import INDEX, Backend, generate_text

LABELS = st.sampled_from(["a", "ab", "a#b"])
NAMESPACES = st.lists(LABELS, min_size=1, max_size=3).map(tuple)
PREFIXES = st.lists(LABELS, max_size=2).map(tuple)
PATTERNS = st.none() | st.lists(LABELS | st.just("*"), max_size=2).map(tuple)
KEYS = st.sampled_from(["", "k", "键"])
TEXTS = st.lists(st.sampled_from(["red", "green", "tea", "茶"]), min_size=1, max_size=3).map(
    " ".join
)
NUMBERS = st.sampled_from([0, 1, 2.5])
VALUES = st.fixed_dictionaries(
    {"text": TEXTS, "number": NUMBERS},
    optional={
        "title": TEXTS.map("title {}".format),
        "nested": st.fixed_dictionaries({"tags": st.lists(NUMBERS, max_size=1)}),
        "padding": st.just(generate_text(17_000)),
    },
)
OPERATORS = st.sampled_from(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"])
FILTERS = st.none() | st.fixed_dictionaries(
    {},
    optional={
        "number": NUMBERS | st.dictionaries(OPERATORS, NUMBERS, min_size=1, max_size=2),
        "nested": st.none() | st.fixed_dictionaries({"tags": st.lists(NUMBERS, max_size=1)}),
    },
)
INDEXES = st.sampled_from([None, None, False, ["text", "title"], ["missing"]])


def summarize_item(item):
    return item and (item.namespace, item.key, item.value)


class StoreMachine(RuleBasedStateMachine):
    """The reference is rebuilt for each read, as it keeps stale vectors and empty namespaces."""

    def __init__(self):
        super().__init__()
        self.backend = Backend()
        self.store = self.backend.create_store()
        self.entries = {}

    def teardown(self):
        for namespace, key in self.entries:
            self.store.delete(namespace, key)
        self.backend.now += 10**6
        self.backend.delete_expired_items()
        assert self.store.list_namespaces() == []
        assert [item["SK"]["S"] for item in self.backend.scan_items()] == ["KEY"]
        self.backend.delete_table()

    def build_reference(self):
        reference = InMemoryStore(index=INDEX)
        for (namespace, key), (value, index, expires_at) in self.entries.items():
            if expires_at > self.backend.now:
                reference.put(namespace, key, value, index)
        return reference

    @rule(
        puts=st.lists(
            st.tuples(NAMESPACES, KEYS, VALUES, INDEXES, st.sampled_from([None, None, 1])),
            min_size=1,
            max_size=3,
        )
    )
    def put_items(self, puts):
        for namespace, key, value, index, ttl in puts:
            self.backend.now += 1
            self.store.put(namespace, key, value, index, ttl=ttl)
            self.entries.pop((namespace, key), None)
            expires_at = self.backend.now + (ttl or float("inf")) * 60
            self.entries[namespace, key] = value, index, expires_at

    @rule(data=st.data(), should_delete=st.booleans())
    def get_item(self, data, should_delete):
        namespace, key = data.draw(st.sampled_from([*self.entries, (("a",), "k")]))
        if should_delete:
            self.store.delete(namespace, key)
            self.entries.pop((namespace, key), None)
        actual = self.store.get(namespace, key, refresh_ttl=False)
        assert summarize_item(actual) == summarize_item(self.build_reference().get(namespace, key))

    @rule(should_delete_expired=st.booleans())
    def advance_clock(self, should_delete_expired):
        self.backend.now += 45
        if should_delete_expired:
            self.backend.delete_expired_items()
        self.store = self.backend.create_store()

    @rule(prefix=PREFIXES, filter=FILTERS, offset=st.integers(0, 2), limit=st.integers(0, 4))
    def search_by_recency(self, prefix, filter, offset, limit):
        matches = self.build_reference().search(prefix, filter=filter, limit=1000)
        order = list(self.entries)
        matches.sort(key=lambda item: -order.index((item.namespace, item.key)))
        actual = self.store.search(
            prefix, filter=filter, offset=offset, limit=limit, refresh_ttl=False
        )
        expected = matches[offset : offset + limit]
        assert list(map(summarize_item, actual)) == list(map(summarize_item, expected))

    @rule(
        prefix=PREFIXES,
        query=TEXTS,
        filter=FILTERS,
        offset=st.integers(0, 1),
        limit=st.integers(1, 4),
    )
    def search_by_similarity(self, prefix, query, filter, offset, limit):
        matches = self.build_reference().search(prefix, query=query, filter=filter, limit=1000)
        actual = self.store.search(
            prefix, query=query, filter=filter, offset=offset, limit=limit, refresh_ttl=False
        )
        expected_scores = [item.score for item in matches[offset : offset + limit]]
        assert [item.score for item in actual] == pytest.approx(expected_scores, abs=1e-5)
        expected = {(item.namespace, item.key): item for item in matches}
        for item in actual:  # Items with equal scores may be in any order.
            match = expected.pop((item.namespace, item.key))
            assert (item.value, item.score) == (match.value, pytest.approx(match.score, abs=1e-5))

    @rule(
        prefix=PATTERNS,
        suffix=PATTERNS,
        max_depth=st.none() | st.integers(1, 3),
        offset=st.integers(0, 1),
        limit=st.sampled_from([1, 100]),
    )
    def list_namespaces(self, **arguments):
        expected = self.build_reference().list_namespaces(**arguments)
        assert self.store.list_namespaces(**arguments) == expected


TestStoreMachine = StoreMachine.TestCase
TestStoreMachine.settings = settings(max_examples=12, stateful_step_count=20)
