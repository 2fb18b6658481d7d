"""Replay of a thread's entries into a snapshot, with checks for gaps."""

import time

from rillet.checkpoint.codec import CommitCodec, is_plaintext
from rillet.checkpoint.entries import (
    MAX_PART_BYTES,
    check_format_version,
    get_journal_id,
    get_origin,
    get_sequence_number,
    get_sort_key,
    is_first_commit,
    is_live,
    offset_key,
)
from rillet.checkpoint.errors import Unreadable
from rillet.checkpoint.snapshot import ThreadSnapshot
from rillet.checkpoint.storage import Partition
from rillet.dynamodb.items import Item

_MAX_READ_ATTEMPTS = 3


class JournalReader:
    def __init__(self, partition: Partition, codec: CommitCodec) -> None:
        self.codec = codec
        self._partition = partition
        self._is_deleted = False
        self._has_plaintext_items = False  # Obsolete ones included, so a reset keeps this.
        self._origin: str | None  # The first live entry.
        self._next_key: str | None  # None until the thread is known to exist.
        self._epoch: int | None
        self._expires_at: int | None
        self._reset_state(None)

    @property
    def size_bytes(self) -> int:
        partial_commits = self._parts.copy().values()  # Another thread may be replaying.
        return self._snapshot.size_bytes + MAX_PART_BYTES * sum(map(len, partial_commits))

    def _is_expired(self) -> bool:
        return self._expires_at is not None and self._expires_at <= time.time()

    def _reset_state(self, origin: str | None) -> None:
        self._origin = self._next_key = origin
        self._snapshot = ThreadSnapshot()
        self._parts: dict[bytes, list[bytes]] = {}
        self._epoch = self._expires_at = None
        self._has_live_plaintext = False
        self._has_commit = False  # At least one complete commit has been read.
        self._was_expired = False  # A writer found the thread expired, and emptied `_snapshot`.

    def _refresh_state(self) -> None:
        if self._was_expired:
            self._reset_state(None)
        # A query is not isolated: a gap may be a concurrent prune or delete.
        for retries_left in reversed(range(_MAX_READ_ATTEMPTS)):
            try:
                self._read_new_entries()
                return
            except Unreadable:
                self._reset_state(None)
                if not retries_left:
                    raise

    def _read_new_entries(self) -> None:
        start_key = self._next_key
        header, entries = self._partition.read_items(start_key)
        if header:
            check_format_version(header)
        self._has_plaintext_items |= any(map(is_plaintext, entries))
        origin = get_origin(header)
        self._is_deleted = header is not None and origin is None
        if start_key is None or not is_live(start_key, origin):
            if start_key and origin and get_journal_id(start_key) != get_journal_id(origin):
                self._reset_state(None)
                self._read_new_entries()
                return
            self._reset_state(origin)
        # Any other entry without a header is a stale write to a deleted thread.
        if header is None and any(map(is_first_commit, entries)):
            raise Unreadable("its header item is missing")
        for entry in entries:
            if is_live(sort_key := get_sort_key(entry), origin):
                if sort_key != self._next_key:
                    raise Unreadable(f"its item {self._next_key} is missing")
                check_format_version(entry)
                self._replay_entry(sort_key, entry)
        if origin and get_sequence_number(origin) and not self._has_commit:
            raise Unreadable(f"its item {self._next_key} is missing")

    def _replay_entry(self, sort_key: str, entry: Item) -> None:
        self._advance_cursor(entry)
        if "data" not in entry:
            return
        self._has_live_plaintext |= is_plaintext(entry)
        nonce = entry["nonce"]["B"]
        parts = self._parts.setdefault(nonce, [])
        parts.append(entry["data"]["B"])
        if "more" in entry:
            return
        del self._parts[nonce]
        commit = self.codec.decode_commit(b"".join(parts), entry, sort_key)
        if "snapshot" in entry:
            self._origin = offset_key(sort_key, 1 - len(parts))
            self._snapshot, self._parts = ThreadSnapshot(), {}
            self._has_live_plaintext = is_plaintext(entry)
        self._snapshot.apply(commit)
        self._expires_at = int(entry["expires"]["N"]) if "expires" in entry else None
        self._has_commit = True

    def _advance_cursor(self, entry: Item) -> None:
        assert self._next_key
        self._next_key = offset_key(self._next_key, 1)
        if "epoch" in entry:
            self._epoch = max(int(entry["epoch"]["N"]), self._epoch or 0)
