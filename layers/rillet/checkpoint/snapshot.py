"""A thread's serialized records in memory, and the commits that add to them."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

import ormsgpack

type Ref = bytes
type Record = tuple[str, str, bytes]  # Namespace, checkpoint id, packed fields.
type CheckpointKey = tuple[str, str]  # Namespace and checkpoint id.

_RECORD_OVERHEAD_BYTES = 250  # Estimated Python object overhead, for the cache's size limit.


@dataclass
class Commit:
    """Changes that become visible atomically."""

    blobs: dict[Ref, bytes] = field(default_factory=dict)
    checkpoints: list[Record] = field(default_factory=list)
    writes: list[Record] = field(default_factory=list)

    def extend(self, other: Commit) -> None:
        self.blobs |= other.blobs
        self.checkpoints += other.checkpoints
        self.writes += other.writes

    def pack(self) -> bytes:
        return ormsgpack.packb([list(self.blobs.items()), self.checkpoints, self.writes])

    @classmethod
    def unpack(cls, data: bytes) -> Commit:
        blobs, checkpoints, writes = ormsgpack.unpackb(data)
        return cls(dict(blobs), checkpoints, writes)


class ThreadSnapshot:
    """Append-only: a removal creates a new `ThreadSnapshot`."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.blobs: dict[Ref, bytes] = {}
        # In write order. Checkpoint ids come from clocks, so they do not give the order.
        self.checkpoints: dict[CheckpointKey, bytes] = {}
        self.writes: dict[CheckpointKey, list[bytes]] = {}
        self.size_bytes = 0
        self.rejected_checkpoints: dict[str | None, Exception] = {}  # By checkpoint id.
        # Caches of `ValueStore`. They may refer to blobs whose commit failed.
        self.fingerprints: dict[bytes, Ref] = {}
        self.fingerprinted_refs: set[Ref] = set()
        self.recent_lists: dict[Ref, list[Ref]] = {}

    def apply(self, commit: Commit) -> None:
        with self.lock:
            for ref, blob in commit.blobs.items():
                # The first definition wins, so that base lists cannot form a cycle.
                self.blobs.setdefault(ref, blob)
                self.size_bytes += len(blob) + _RECORD_OVERHEAD_BYTES
            for namespace, checkpoint_id, fields in commit.checkpoints:
                self.checkpoints[namespace, checkpoint_id] = fields
                self.size_bytes += len(fields) + _RECORD_OVERHEAD_BYTES
            for namespace, checkpoint_id, fields in commit.writes:
                self.writes.setdefault((namespace, checkpoint_id), []).append(fields)
                self.size_bytes += len(fields) + _RECORD_OVERHEAD_BYTES

    def export(self) -> Commit:
        """Return one commit that recreates this snapshot."""
        with self.lock:
            checkpoints = [(*key, fields) for key, fields in self.checkpoints.items()]
            writes = [(*key, batch) for key, batches in self.writes.items() for batch in batches]
            return Commit(self.blobs.copy(), checkpoints, writes)


# Builds a commit against a snapshot. It is called again after a write conflict.
type CommitBuilder = Callable[[ThreadSnapshot], Commit]
