"""Conversion between a thread's stored records and LangGraph's checkpoints and writes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import ormsgpack
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
    writes_sort_key,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from rillet.checkpoint.compat import (
    INTERNAL_CHANNEL_PREFIXES,
    Transcript,
    TranscriptEntry,
    TranscriptRef,
)
from rillet.checkpoint.errors import Unreadable
from rillet.checkpoint.snapshot import CheckpointKey, Commit, Ref, ThreadSnapshot
from rillet.checkpoint.values import ValueStore

type DeltaHistory = tuple[Ref | None, list[tuple[str, Ref]]]  # Seed, and writes by task id.


class CheckpointRecord(NamedTuple):
    parent_id: str | None
    versions: ChannelVersions
    values: dict[str, Ref]
    serialized_fields: tuple[str, bytes]  # The checkpoint's other fields and its metadata.
    deltas: dict[str, DeltaHistory] | None = None  # Replaces removed ancestors.

    def pack(self) -> bytes:
        return ormsgpack.packb(list(self))


def get_namespace(config: RunnableConfig) -> str:
    return str(config["configurable"].get("checkpoint_ns") or "")


def build_config(thread_id: Any, namespace: str, checkpoint_id: str) -> RunnableConfig:
    fields = {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
    return {"configurable": fields}


class CheckpointHistory:
    def __init__(self, snapshot: ThreadSnapshot, serde: SerializerProtocol) -> None:
        self._snapshot = snapshot
        self._serde = serde
        self._values = ValueStore(snapshot, serde)

    def build_checkpoint_commit(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> Commit:
        namespace, parent_id = get_namespace(config), get_checkpoint_id(config)
        other_fields: dict[str, Any] = dict(checkpoint)
        values, versions = other_fields.pop("channel_values"), other_fields.pop("channel_versions")
        del other_fields["id"]
        refs = {}
        with self._snapshot.lock:
            parent = self._find_record(namespace, parent_id)
            for channel, version in versions.items():
                previous = parent.values.get(channel) if parent else None
                unchanged = parent and parent.versions.get(channel) == version
                if unchanged and channel not in new_versions:
                    if previous:
                        refs[channel] = previous
                elif channel in values:
                    refs[channel] = self._values.store_value(values[channel], previous)
        serialized = self._serde.dumps_typed(
            [other_fields, get_checkpoint_metadata(config, metadata)]
        )
        record = CheckpointRecord(parent_id, versions, refs, serialized)
        return Commit(self._values.new_blobs, [(namespace, checkpoint["id"], record.pack())])

    def build_writes_commit(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, path: str
    ) -> Commit:
        with self._snapshot.lock:
            stored = [
                (WRITES_IDX_MAP.get(channel, index), channel, self._values.store_value(value))
                for index, (channel, value) in enumerate(writes)
            ]
        key = get_namespace(config), config["configurable"]["checkpoint_id"]
        return Commit(
            self._values.new_blobs, [], [(*key, ormsgpack.packb([task_id, path, stored]))]
        )

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with self._snapshot.lock:
            key = self._find_key(config)
            return self._load_tuple(config["configurable"]["thread_id"], key) if key else None

    def list_tuples(
        self, config: RunnableConfig, filter: dict[str, Any] | None, before: RunnableConfig | None
    ) -> Iterator[CheckpointTuple]:
        namespace_filter = config["configurable"].get("checkpoint_ns")
        id_filter = get_checkpoint_id(config)
        before_id = get_checkpoint_id(before) if before else None
        keys = self.list_keys()
        is_earlier = self._build_before_filter(keys, before_id, namespace_filter)
        for key in reversed(keys):
            namespace, checkpoint_id = key
            if (
                namespace_filter in (None, namespace)
                and (not id_filter or checkpoint_id == id_filter)
                and is_earlier(key)
                and (not filter or _matches_filter(self.get_metadata(key), filter))
            ):
                yield self._load_tuple(config["configurable"]["thread_id"], key)

    def get_delta_histories(
        self, config: RunnableConfig, channels: Sequence[str]
    ) -> dict[str, DeltaChannelHistory]:
        histories: dict[str, DeltaChannelHistory] = {name: {"writes": []} for name in channels}
        load_value = self._values.load_value
        with self._snapshot.lock:
            key = self._find_key(config)
            for channel, (seed, writes) in (
                self._collect_deltas(key, channels) if key else {}
            ).items():
                histories[channel]["writes"] = [
                    (task, channel, load_value(ref)) for task, ref in writes
                ]
                if seed:
                    histories[channel]["seed"] = load_value(seed)
        return histories

    def get_transcript(self, pointer: TranscriptRef) -> Transcript:
        with self._snapshot.lock:
            messages = self._values.load_transcript(pointer)
        entries = [TranscriptEntry(seq, m.id, m) for seq, m in enumerate(messages, start=1)]
        return Transcript(pointer.transcript_id, entries, has_later_entries=False)

    def list_keys(self) -> list[CheckpointKey]:
        """Return the key of every checkpoint, in write order."""
        with self._snapshot.lock:
            return list(self._snapshot.checkpoints)

    def get_metadata(self, key: CheckpointKey) -> Mapping[str, Any]:
        metadata: Mapping[str, Any] = self._serde.loads_typed(
            self._get_record(key).serialized_fields
        )[1]
        return metadata

    def build_copy_commit(self, *, without: Iterable[CheckpointKey] = ()) -> Commit:
        """Return every checkpoint not in `without`, with only the blobs that it references."""
        excluded = set(without)
        target = ValueStore(ThreadSnapshot(), self._serde)
        commit = Commit(target.new_blobs)
        for key in self.list_keys():
            if key in excluded:
                continue
            with self._snapshot.lock:
                record = self._get_record(key)
                if (key[0], record.parent_id) in excluded:
                    empty = [name for name in record.versions if name not in record.values]
                    # LangGraph's internal channels are often empty, but never delta channels.
                    channels = [n for n in empty if not n.startswith(INTERNAL_CHANNEL_PREFIXES)]
                    record = record._replace(
                        deltas=self._collect_deltas(key, channels, strict=False)
                    )
                refs = list(record.values.values())
                for seed, writes in (record.deltas or {}).values():
                    refs += [ref for _, ref in writes] + ([seed] if seed else [])
                for ref in refs:
                    target.copy_value(self._values, ref)
            commit.checkpoints.append((*key, record.pack()))
        with self._snapshot.lock:
            # Writes may arrive before their checkpoint, so those without one are kept too.
            for key, batches in self._snapshot.writes.items():
                for batch in () if key in excluded else batches:
                    for _, _, ref in ormsgpack.unpackb(batch)[2]:
                        target.copy_value(self._values, ref)
                    commit.writes.append((*key, batch))
        return commit

    def _build_before_filter(
        self, keys: list[CheckpointKey], before_id: str | None, namespace: str | None
    ) -> Callable[[CheckpointKey], bool]:
        cursor = next((key for key in keys if key[1] == before_id), None)
        if cursor is None:  # A checkpoint that is not stored has only its id to compare.
            return lambda key: not before_id or key[1] < before_id
        indexes = {key: index for index, key in enumerate(keys)}

        def is_earlier(key: CheckpointKey) -> bool:
            if namespace not in (None, cursor[0]):
                # LangGraph stores checkpoints in the background, so a subgraph's may be written
                # before the parent checkpoint that started it. Compare that one instead.
                parent = cursor[0], self.get_metadata(key).get("parents", {}).get(cursor[0])
                key = parent if parent in indexes else key
            return indexes[key] < indexes[cursor]

        return is_earlier

    def _find_key(self, config: RunnableConfig) -> CheckpointKey | None:
        namespace, checkpoints = get_namespace(config), self._snapshot.checkpoints
        if checkpoint_id := get_checkpoint_id(config):
            return (namespace, checkpoint_id) if (namespace, checkpoint_id) in checkpoints else None
        return next((key for key in reversed(checkpoints) if key[0] == namespace), None)

    def _find_record(self, namespace: str, checkpoint_id: str | None) -> CheckpointRecord | None:
        if checkpoint_id and (namespace, checkpoint_id) in self._snapshot.checkpoints:
            return self._get_record((namespace, checkpoint_id))
        return None

    def _get_record(self, key: CheckpointKey) -> CheckpointRecord:
        fields = ormsgpack.unpackb(self._snapshot.checkpoints[key])
        parent_id, versions, values, other_fields, deltas = fields
        return CheckpointRecord(parent_id, versions, values, tuple(other_fields), deltas)

    def _load_tuple(self, thread_id: Any, key: CheckpointKey) -> CheckpointTuple:
        load_value = self._values.load_value
        with self._snapshot.lock:
            record = self._get_record(key)
            values = {channel: load_value(ref) for channel, ref in record.values.items()}
            writes = [
                (task, channel, load_value(ref)) for task, channel, ref in self._list_writes(key)
            ]
        checkpoint, metadata = self._serde.loads_typed(record.serialized_fields)
        checkpoint.update(id=key[1], channel_versions=record.versions, channel_values=values)
        parent = build_config(thread_id, key[0], record.parent_id) if record.parent_id else None
        return CheckpointTuple(build_config(thread_id, *key), checkpoint, metadata, parent, writes)

    def _list_writes(self, key: CheckpointKey) -> list[tuple[str, str, Ref]]:
        by_task: dict[tuple[str, int], tuple[tuple[str, str, int], str, Ref]] = {}
        for batch in self._snapshot.writes.get(key, ()):
            task, path, writes = ormsgpack.unpackb(batch)
            for index, channel, ref in writes:
                # A repeated write is ignored, except for errors, interrupts and resume values.
                if index < 0 or (task, index) not in by_task:
                    by_task[task, index] = writes_sort_key(path, task, index), channel, ref
        return [(order[1], channel, ref) for order, channel, ref in sorted(by_task.values())]

    def _collect_deltas(
        self, key: CheckpointKey, channels: Sequence[str], *, strict: bool = True
    ) -> dict[str, DeltaHistory]:
        """Return the ancestors' writes to each channel since its last stored value."""
        seeds: dict[str, Ref | None] = {}
        newest_first: dict[str, list[tuple[str, Ref]]] = {channel: [] for channel in channels}
        remaining = set(channels)
        namespace, record = key[0], self._get_record(key)
        while remaining and record.parent_id and record.deltas is None:
            parent = self._find_record(namespace, record.parent_id)
            if parent is None:
                if strict and remaining & record.versions.keys():
                    raise Unreadable("a delta channel's earlier steps were deleted during a run")
                break
            for task, channel, ref in reversed(self._list_writes((namespace, record.parent_id))):
                if channel in remaining:
                    newest_first[channel].append((task, ref))
            seeds |= {name: parent.values[name] for name in remaining & parent.values.keys()}
            remaining -= parent.values.keys()
            record = parent
        for channel, (seed, writes) in (record.deltas or {}).items():
            if channel in remaining:
                seeds[channel] = seed
                newest_first[channel] += reversed(writes)
        return {name: (seeds.get(name), writes[::-1]) for name, writes in newest_first.items()}


def _matches_filter(metadata: Mapping[str, Any], filter: dict[str, Any]) -> bool:
    return all(metadata.get(name) == value for name, value in filter.items())
