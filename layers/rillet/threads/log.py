"""The event log: for each run, a sequence of encrypted batches of entries.

A batch is a conditional put on the next sequence number. So an empty batch at that number
permanently fences the previous writer.
"""

import json
import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from rillet.dynamodb.errors import ConditionFailedError, StorageUnavailableError
from rillet.dynamodb.items import Item, ItemKey
from rillet.dynamodb.table import CONFLICT_BACKOFF, PutRequest
from rillet.events import DeltaEvent, DoneEvent, StreamEvent
from rillet.threads import keys
from rillet.threads.entries import ENTRY_LIST_ADAPTER, EventId, InternalEntry, TimestampedEntry
from rillet.threads.thread import Thread

_PART_BYTES = 350_000
_MAX_BATCH_NUMBER = 10**8 - 1


class LeaseLostError(Exception):
    """Another attempt has taken over the thread, or the thread was deleted."""


@dataclass
class LogBatch:
    run_number: int
    number: int
    start_id: EventId
    entries: list[TimestampedEntry]
    write_token: str = field(default_factory=lambda: secrets.token_hex(6), compare=False)

    @property
    def ends_run(self) -> bool:
        return bool(self.entries) and isinstance(self.entries[-1].entry, DoneEvent)

    def iterate_events(self, after_id: EventId) -> Iterator[StreamEvent]:
        event_id = self.start_id
        for _, entry in self.entries:
            previous_id, event_id = event_id, event_id.advance(entry)
            if isinstance(entry, InternalEntry) or event_id <= after_id:
                continue
            if previous_id < after_id and isinstance(entry, DeltaEvent):
                unsent_text = entry.delta[after_id.offset - previous_id.offset :]
                entry = entry.model_copy(update={"delta": unsent_text})
            yield StreamEvent(str(event_id), entry)

    def build_puts(self, thread: Thread, owned_keys: Sequence[ItemKey] = ()) -> list[PutRequest]:
        """Return the items in write order. Part 0 comes last, and makes the others visible.

        `owned_keys` are items in other partitions that are deleted with the thread.
        """
        header: Item = {"attempt": self.start_id.attempt, "offset": self.start_id.offset}
        parts = []
        if self.entries:
            body = thread.key.encrypt(ENTRY_LIST_ADAPTER.dump_json(merge_text_deltas(self.entries)))
            parts = [body[i : i + _PART_BYTES] for i in range(0, len(body), _PART_BYTES)]
            header.update(body=parts[0], parts=len(parts))
        if owned_keys:
            header["owns"] = json.dumps(owned_keys)
        puts = [PutRequest(self.get_key(thread, n), {"body": part}) for n, part in enumerate(parts)]
        return [*puts[1:], PutRequest.if_absent(self.get_key(thread), header, self.write_token)]

    def get_key(self, thread: Thread, part_number: int = 0) -> ItemKey:
        sort_key = keys.format_batch_sort_key(self.run_number, self.number, part_number)
        return ItemKey(keys.format_log_partition(thread.partition_id), sort_key)


async def iterate_batches(
    thread: Thread, first_run: int, last_run: int, *, first_batch: int = 0
) -> AsyncIterator[LogBatch]:
    items = thread.table.query_items(
        keys.format_log_partition(thread.partition_id),
        keys.format_batch_sort_key(first_run, first_batch),
        keys.format_batch_sort_key(last_run, _MAX_BATCH_NUMBER),
    )
    header: Item = {}
    parts: list[bytes] = []
    async for item in items:
        run_number, batch_number, part_number = keys.parse_batch_sort_key(item["SK"])
        if part_number == 0:
            header, parts = item, []
        elif header.get("SK") != keys.format_batch_sort_key(run_number, batch_number):
            continue  # Left by a writer that crashed before it wrote part 0.
        parts.append(item.get("body", b""))
        if len(parts) == header.get("parts", 1):
            body = b"".join(parts)
            entries = ENTRY_LIST_ADAPTER.validate_json(thread.key.decrypt(body)) if body else []
            start_id = EventId(header["attempt"], header["offset"])
            yield LogBatch(run_number, batch_number, start_id, entries)
            header = {}


async def read_batches(
    thread: Thread, first_run: int, last_run: int, *, first_batch: int = 0
) -> list[LogBatch]:
    return [b async for b in iterate_batches(thread, first_run, last_run, first_batch=first_batch)]


async def fence_log(thread: Thread, run_number: int, attempt: int) -> list[LogBatch]:
    """Fence the attempts before `attempt`, and return all batches of the run."""
    batches: list[LogBatch] = []
    async for _ in CONFLICT_BACKOFF.iterate_attempts():
        batches += await read_batches(thread, run_number, run_number, first_batch=len(batches))
        if not batches or batches[-1].start_id.attempt > attempt:
            raise LeaseLostError
        if batches[-1].ends_run:
            return batches
        fence = LogBatch(run_number, len(batches), EventId(attempt, 0), [])
        try:
            await thread.table.put_items(*fence.build_puts(thread))
        except ConditionFailedError:
            continue
        return [*batches, fence]
    raise StorageUnavailableError


def merge_text_deltas(entries: list[TimestampedEntry]) -> list[TimestampedEntry]:
    merged: list[TimestampedEntry] = []
    for source, group in groupby(entries, key=_get_text_source):
        adjacent = list(group)
        if source:
            text = "".join(entry.delta for _, entry in adjacent if isinstance(entry, DeltaEvent))
            timestamp, first_entry = adjacent[0]
            adjacent = [TimestampedEntry(timestamp, first_entry.model_copy(update={"delta": text}))]
        merged += adjacent
    return merged


def _get_text_source(timestamped: TimestampedEntry) -> dict[str, object] | None:
    entry = timestamped.entry
    return vars(entry) | {"delta": ""} if isinstance(entry, DeltaEvent) else None
