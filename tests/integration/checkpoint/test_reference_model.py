"""Random histories, on savers that share one table, against LangGraph's InMemorySaver."""

import uuid

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver

from tests.integration.checkpoint.strategies import channel_values, splice_list, splices

indexes = st.integers(0, 50)
writes = st.lists(
    st.tuples(st.sampled_from(["delta", "a", "__error__"]), channel_values), max_size=3
)
puts = st.tuples(
    st.just("put"),
    indexes,
    splices,
    st.dictionaries(st.sampled_from(["a", "delta"]), channel_values),
)
steps = st.one_of(
    puts,
    st.tuples(st.just("put"), st.just(0), splices, st.just({})),
    st.tuples(st.just("put_writes"), indexes, st.sampled_from("xyz"), writes),
    st.tuples(st.sampled_from(["branch", "prune", "delete_for_runs", "copy", "delete"]), indexes),
)


class ReferenceModel:
    """InMemorySaver, plus a list of the checkpoints that were not deleted."""

    def __init__(self):
        self.saver = InMemorySaver()
        self.thread_id = uuid.uuid4().hex
        self.name = self.thread_id  # In the table, where copying renames it.
        self.live_keys = []
        self.step_count = 0

    def build_config(self, checkpoint_key=None, *, in_table):
        configurable = dict(
            zip(["checkpoint_ns", "checkpoint_id"], checkpoint_key or (), strict=False)
        )
        return {
            "configurable": {"thread_id": self.name if in_table else self.thread_id, **configurable}
        }

    def call_both(self, saver, method, checkpoint_key, *args):
        getattr(self.saver, method)(self.build_config(checkpoint_key, in_table=False), *args)
        getattr(saver, method)(self.build_config(checkpoint_key, in_table=True), *args)

    def select_checkpoint(self, n):
        return self.live_keys[-1 - n % len(self.live_keys)] if self.live_keys else ("",)

    def put_checkpoint(self, saver, checkpoint_key, edit, changes):
        self.step_count += 1
        parent = (
            self.saver.get(self.build_config(checkpoint_key, in_table=False))
            if checkpoint_key[1:]
            else empty_checkpoint()
        )
        old = parent["channel_values"]
        changes = changes | {"messages": splice_list(old.get("messages", []), *edit)}
        new = dict.fromkeys([*changes, "delta"], self.step_count)
        checkpoint = parent | {
            "id": f"{self.step_count:04}",
            "channel_values": {k: v for k, v in old.items() if k != "delta"} | changes,
            "channel_versions": parent["channel_versions"] | new,
        }
        metadata = {"step": self.step_count % 2, "run_id": self.get_run_id(checkpoint["id"])}
        self.call_both(saver, "put", checkpoint_key, checkpoint, metadata, new)
        self.live_keys.append((checkpoint_key[0], checkpoint["id"]))

    def has_deleted_descendant(self, checkpoint_key):
        subtree = {checkpoint_key}
        tuples = self.saver.list(self.build_config(checkpoint_key[:1], in_table=False))
        for key, parent_id, *_ in reversed([normalize_tuple(item) for item in tuples]):
            if (key[0], parent_id) in subtree:
                subtree.add(key)
        return not subtree <= set(self.live_keys)

    def get_run_id(self, checkpoint_id):
        return f"{self.thread_id}-{int(checkpoint_id) // 2}"

    def apply_step(self, saver, action, n, *args):
        checkpoint_key = self.select_checkpoint(n)
        if action == "put" or not self.live_keys:
            self.put_checkpoint(
                saver, checkpoint_key, *(args if action == "put" else ((0, 0, []), {}))
            )
        elif action == "branch":
            self.put_checkpoint(saver, (f"child:{n % 2}",), (0, 0, []), {})
        elif action == "put_writes":
            task, written = args
            if self.has_deleted_descendant(checkpoint_key):
                # The deletion fixed the delta history of the checkpoints that follow it.
                written = [write for write in written if write[0] != "delta"]
            self.call_both(saver, "put_writes", checkpoint_key, written, task, f"path {-ord(task)}")
        elif action == "prune":
            saver.prune([self.name])
            self.live_keys = sorted(
                dict(self.live_keys).items(), key=lambda checkpoint_key: checkpoint_key[1]
            )
        elif action == "delete_for_runs":
            saver.delete_for_runs([run := self.get_run_id(checkpoint_key[1])])
            self.live_keys = [
                checkpoint_key
                for checkpoint_key in self.live_keys
                if self.get_run_id(checkpoint_key[1]) != run
            ]
        elif action == "copy":
            saver.copy_thread(self.name, self.name + "+")
            saver.delete_thread(self.name)
            self.name += "+"
        else:
            saver.delete_thread(self.name)
            self.live_keys = []

    def assert_same_history(self, saver, **options):
        expected = self.saver.list(self.build_config(in_table=False), **options)
        expected = [item for item in map(normalize_tuple, expected) if item[0] in self.live_keys]
        actual = saver.list(self.build_config(in_table=True), **options)
        assert list(map(normalize_tuple, actual)) == sorted(
            expected, key=lambda e: e[0][1], reverse=True
        )

    def assert_same_deltas(self, saver):
        for checkpoint_key in self.live_keys[-4:]:
            if (
                "delta"
                in self.saver.get(self.build_config(checkpoint_key, in_table=False))[
                    "channel_values"
                ]
            ):
                continue  # LangGraph asks for a history only where there is no snapshot.
            actual, expected = (
                item.get_delta_channel_history(
                    config=self.build_config(checkpoint_key, in_table=r), channels=["delta"]
                )
                for item, r in [(saver, True), (self.saver, False)]
            )
            assert actual == expected


def normalize_tuple(checkpoint_tuple):
    configurable = checkpoint_tuple.config["configurable"]
    parent = (
        checkpoint_tuple.parent_config
        and checkpoint_tuple.parent_config["configurable"]["checkpoint_id"]
    )
    checkpoint_key = configurable["checkpoint_ns"], configurable["checkpoint_id"]
    return (
        checkpoint_key,
        parent,
        checkpoint_tuple.checkpoint,
        checkpoint_tuple.metadata,
        checkpoint_tuple.pending_writes,
    )


# No shrinking: over HTTP it takes minutes.
@settings(max_examples=20, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(history=st.lists(st.tuples(st.integers(0, 2), steps), min_size=10, max_size=20))
def test_savers_sharing_a_thread_match_in_memory_saver(create_saver, history):
    model, savers = ReferenceModel(), [create_saver(), create_saver(), create_saver()]
    for saver_index, step in history:
        model.apply_step(savers[saver_index], *step)
        if saver_index == 2:  # The other savers write from a stale cache.
            model.assert_same_history(savers[saver_index])

    for saver in [*savers, create_saver()]:
        model.assert_same_history(saver)
    model.assert_same_history(
        saver, filter={"step": 1}, before=model.build_config(("", "0009"), in_table=True)
    )
    model.assert_same_deltas(saver)
    saver.delete_thread(model.name)
