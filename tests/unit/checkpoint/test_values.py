from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rillet.checkpoint.serializer import create_serializer
from rillet.checkpoint.snapshot import Commit, ThreadSnapshot
from rillet.checkpoint.values import ValueStore
from tests.integration.checkpoint.strategies import channel_values, splice_list, splices


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(splices, st.booleans()), min_size=5, max_size=20), channel_values)
def test_every_list_version_and_value_round_trips(edits, other):
    serde, snapshot, reloaded = create_serializer(), ThreadSnapshot(), ThreadSnapshot()
    stored, items = [], []
    for edit, reverse in edits:
        items = splice_list(items[::-1] if reverse else items, *edit)
        values = ValueStore(snapshot, serde)
        stored += [(values.store_value(items), items), (values.store_value(other), other)]
        snapshot.apply(Commit(values.new_blobs))
        reloaded.apply(Commit.unpack(Commit(values.new_blobs).pack()))

    for ref, value in reversed(stored):
        assert ValueStore(reloaded, serde).load_value(ref) == value
