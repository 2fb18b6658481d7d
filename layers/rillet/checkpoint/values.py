"""Channel values as content-addressed blobs, so that each message is stored once.

A list is stored as a diff against a recent one, so a step writes only new items.
"""

import hashlib
import secrets
from enum import IntEnum
from typing import Any

import ormsgpack
import xxhash
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.types import Send

from rillet.checkpoint.compat import DeltaSnapshot, TranscriptRef, TranscriptWrite
from rillet.checkpoint.errors import Unreadable
from rillet.checkpoint.list_diff import apply_diff, diff_lists
from rillet.checkpoint.snapshot import Ref, ThreadSnapshot

_REF_BYTES = 16  # A shorter blob is its own ref.
_MAX_SPLIT_DEPTH = 5
_MAX_RECENT_LISTS = 8
_MIN_SHARED_ITEMS = 3
_MESSAGE_NAMES = {c: c.__name__ for c in (HumanMessage, AIMessage, ToolMessage, SystemMessage)}
_FINGERPRINT_SEED = secrets.randbits(64)
_PLAIN_DATA_ONLY = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_TUPLE
    | ormsgpack.OPT_PASSTHROUGH_UUID
)


class BlobType(IntEnum):
    LEAF = 0  # Type and bytes from the serializer.
    LIST = 1  # Base list or None, and segments.
    DICT = 2  # The keys, then each value. From here on, every field is a ref.
    SEND = 3  # The Send without its argument, and the argument.
    SNAPSHOT = 4  # A delta channel's value.
    TRANSCRIPT = 5  # A transcript channel's messages.


class ValueStore:
    """Loads and stores a thread's values. Blobs to commit accumulate in `new_blobs`."""

    def __init__(self, snapshot: ThreadSnapshot, serde: SerializerProtocol) -> None:
        self._snapshot = snapshot
        self._serde = serde
        self.new_blobs: dict[Ref, bytes] = {}

    def store_value(self, value: Any, previous: Ref | None = None) -> Ref:
        """Return the ref of `value`. `previous` is the channel's last value, a likely diff base."""
        old_items = self._get_channel_items(previous) if previous else []
        if isinstance(value, TranscriptRef):
            return self._store_blob(BlobType.TRANSCRIPT, self._resolve_transcript(value))
        if isinstance(value, TranscriptWrite):
            if len(old_items) < value.base:
                raise Unreadable("the start of its transcript was deleted during the run")
            items = old_items[: value.base] + [self._store_item(e.value, 0) for e in value.entries]
            return self._store_blob(BlobType.TRANSCRIPT, self._store_list(items))
        if isinstance(value, DeltaSnapshot):
            return self._store_blob(BlobType.SNAPSHOT, self.store_value(value.value))
        # Numbers are smaller than refs, so a vector is not split.
        if type(value) is list and value and not isinstance(value[0], int | float):
            return self._store_list([self._store_item(item, _MAX_SPLIT_DEPTH) for item in value])
        return self._store_item(value, _MAX_SPLIT_DEPTH)

    def load_value(self, ref: Ref) -> Any:
        blob_type, *fields = self._get_fields(ref)
        if blob_type == BlobType.LEAF:
            value = self._serde.loads_typed((fields[0], fields[1]))
            if ref not in self._snapshot.fingerprinted_refs:
                self._cache_fingerprint(_hash_message(value), ref)
            return value
        if blob_type == BlobType.LIST:
            return [self.load_value(item) for item in self._get_items(ref)]
        if blob_type == BlobType.TRANSCRIPT:
            return TranscriptRef(fields[0].hex(), len(self._get_items(fields[0])))
        first, *rest = map(self.load_value, fields)
        if blob_type == BlobType.DICT:
            return dict(zip(first, rest, strict=True))
        if blob_type == BlobType.SEND:
            return Send(first.node, rest[0], timeout=first.timeout)
        return DeltaSnapshot(first)

    def load_transcript(self, pointer: TranscriptRef) -> list[Any]:
        return [
            self.load_value(item) for item in self._get_items(self._resolve_transcript(pointer))
        ]

    def copy_value(self, source: ValueStore, ref: Ref) -> None:
        """Copy a value from `source` under the same ref, without deserializing it."""
        if self._has_blob(ref):
            return
        blob_type, *fields = source._get_fields(ref)
        parts = [] if blob_type == BlobType.LEAF else fields
        if blob_type == BlobType.LIST:
            base, segments = fields
            if base and not self._has_blob(base):
                self._rebase_list(source, ref)
                return
            parts = [segment for segment in segments if isinstance(segment, bytes)]
        for part in parts:
            self.copy_value(source, part)
        self.new_blobs[ref] = source._get_blob(ref)

    def _rebase_list(self, source: ValueStore, ref: Ref) -> None:
        """Copy a list whose base was not copied, as a diff against the nearest copied base."""
        base = ref
        while base and not self._has_blob(base):
            base = source._get_fields(base)[1]
        items = source._get_items(ref)
        for item in items:
            self.copy_value(source, item)
        if base:
            self._get_items(base)
        self._store_list(items)

    def _store_item(self, value: Any, depth: int) -> Ref:
        if fingerprint := _hash_message(value):
            ref = self._snapshot.fingerprints.get(fingerprint)
            if ref is None or not self._has_blob(ref):
                ref = self._store_leaf(value)
                if fingerprint == _hash_message(value):  # A running node may be mutating it.
                    self._cache_fingerprint(fingerprint, ref)
            return ref
        if isinstance(value, BaseMessage) or not _contains_messages(value, depth):
            return self._store_leaf(value)
        if type(value) is list:
            return self._store_list([self._store_item(item, depth - 1) for item in value])
        if type(value) is dict:
            keys, items = zip(*value.items(), strict=True)
            refs = [self._store_item(item, depth - 1) for item in items]
            return self._store_blob(BlobType.DICT, self._store_leaf(list(keys)), *refs)
        empty_send = self._store_leaf(Send(value.node, None, timeout=value.timeout))
        return self._store_blob(BlobType.SEND, empty_send, self._store_item(value.arg, depth - 1))

    def _store_leaf(self, value: Any) -> Ref:
        return self._store_blob(BlobType.LEAF, *self._serde.dumps_typed(value))

    def _store_blob(self, blob_type: BlobType, *fields: Any) -> Ref:
        blob = ormsgpack.packb([blob_type, *fields])
        ref = blob if len(blob) < _REF_BYTES else _hash_blob(blob)
        if not self._has_blob(ref):
            self.new_blobs[ref] = blob
        return ref

    def _store_list(self, items: list[Ref]) -> Ref:
        # The ref is a digest of the items, so it does not depend on the base.
        ref = _hash_blob(ormsgpack.packb([BlobType.LIST, items]))
        if not self._has_blob(ref):
            base = self._find_base(items)
            segments = diff_lists(self._snapshot.recent_lists[base], items) if base else items
            self.new_blobs[ref] = ormsgpack.packb([BlobType.LIST, base, segments])
        self._cache_list(ref, items)
        return ref

    def _find_base(self, items: list[Ref]) -> Ref | None:
        item_set = set(items)
        best_ref, best_count = None, _MIN_SHARED_ITEMS - 1
        for ref, other in reversed(self._snapshot.recent_lists.items()):
            if len(other) <= best_count or not self._has_blob(ref):
                continue
            if (shared_count := len(item_set.intersection(other))) > best_count:
                best_ref, best_count = ref, shared_count
        return best_ref

    def _get_items(self, ref: Ref) -> list[Ref]:
        recent = self._snapshot.recent_lists
        diffs = []
        base = ref
        while base and base not in recent:
            _, base, segments = self._get_fields(base)
            diffs.append(segments)
        items = list(recent[base]) if base else []
        for segments in reversed(diffs):
            items = apply_diff(items, segments)
        self._cache_list(ref, items)
        return items

    def _get_channel_items(self, ref: Ref) -> list[Ref]:
        blob_type, first, *_ = self._get_fields(ref)
        if blob_type == BlobType.TRANSCRIPT:
            return self._get_items(first)
        return self._get_items(ref) if blob_type == BlobType.LIST else []

    def _resolve_transcript(self, pointer: TranscriptRef) -> Ref:
        # The id is a content digest, so concurrent runs never conflict over a transcript.
        ref = bytes.fromhex(pointer.transcript_id)
        if ref not in self._snapshot.blobs:
            raise Unreadable("its transcript is missing")
        return ref

    def _cache_list(self, ref: Ref, items: list[Ref]) -> None:
        recent = self._snapshot.recent_lists
        if len(items) >= _MIN_SHARED_ITEMS:
            recent.pop(ref, None)
            recent[ref] = items
            if len(recent) > _MAX_RECENT_LISTS:
                del recent[next(iter(recent))]

    def _cache_fingerprint(self, fingerprint: bytes | None, ref: Ref) -> None:
        if fingerprint:
            self._snapshot.fingerprints[fingerprint] = ref
            self._snapshot.fingerprinted_refs.add(ref)

    def _has_blob(self, ref: Ref) -> bool:
        return ref in self._snapshot.blobs or ref in self.new_blobs or len(ref) < _REF_BYTES

    def _get_blob(self, ref: Ref) -> bytes:
        blob = (
            ref if len(ref) < _REF_BYTES else self._snapshot.blobs.get(ref, self.new_blobs.get(ref))
        )
        if blob is None:
            raise Unreadable("a referenced value is missing")
        return blob

    def _get_fields(self, ref: Ref) -> list[Any]:
        fields: list[Any] = ormsgpack.unpackb(self._get_blob(ref))
        return fields


def _hash_blob(data: bytes) -> Ref:
    return hashlib.sha256(data).digest()[:_REF_BYTES]


def _hash_message(value: Any) -> bytes | None:
    """Hash every field of a message, at a fraction of the serializer's cost."""
    name = _MESSAGE_NAMES.get(type(value))
    if name is None:
        return None
    try:
        fields = [name, value.__dict__, value.__pydantic_extra__]
        packed = ormsgpack.packb(fields, option=_PLAIN_DATA_ONLY)
    except ormsgpack.MsgpackEncodeError:
        return None
    return xxhash.xxh3_128_digest(packed, _FINGERPRINT_SEED)


def _contains_messages(value: Any, depth: int) -> bool:
    if isinstance(value, BaseMessage):
        return True
    if depth == 0:
        return False
    if type(value) is list:
        return bool(value) and _contains_messages(value[0], depth - 1)
    if type(value) is dict:
        return all(type(key) is str for key in value) and any(
            _contains_messages(item, depth - 1) for item in value.values()
        )
    return type(value) is Send and _contains_messages(value.arg, depth - 1)
