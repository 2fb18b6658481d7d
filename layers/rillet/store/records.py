"""Reads and writes single items. A conditional write of the record commits a whole revision."""

import json
import math
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from rillet.dynamodb.errors import ConditionFailedError, StorageUnavailableError
from rillet.dynamodb.items import DAY_SECONDS, Item, ItemKey
from rillet.dynamodb.table import CONFLICT_BACKOFF, PutRequest
from rillet.store.concurrency import map_concurrently
from rillet.store.errors import UnreadableItemError
from rillet.store.keyring import Keyring
from rillet.store.layout import Namespace, Revision, parse_owner
from rillet.store.table import StoreTable

MAX_INLINE_BYTES = 16_000  # A search reads every record of its prefix, and a refresh rewrites one.
PART_BYTES = 350_000
MAX_WRITE_SECONDS = 3600
INTENT_TIMEOUT_SECONDS = 2 * MAX_WRITE_SECONDS
_MAX_REFRESH_INTERVAL_MS = 60_000


@dataclass(frozen=True)
class Document:
    """A decrypted item, and the record that it was read from."""

    namespace: Namespace
    key: str
    value: dict[str, Any]
    record: Item

    @property
    def created_at(self) -> datetime:
        return datetime.fromtimestamp(self.record["created_us"] / 1e6, UTC)

    @property
    def updated_at(self) -> datetime:
        return datetime.fromtimestamp(self.record["updated_us"] / 1e6, UTC)


@dataclass(frozen=True)
class RecordRepository:
    table: StoreTable
    keyring: Keyring
    clock: Callable[[], float] = time.time

    def is_live(self, record: Item) -> bool:
        return bool(record.get("expires_ms", math.inf) > self.clock() * 1000)

    async def read_document(self, record: Item | None) -> Document | None:
        """Return the item of `record`, or its successor if a write has removed its parts."""
        async for _ in CONFLICT_BACKOFF.iterate_attempts():
            if not record or not self.is_live(record):
                return None
            location, revision = ItemKey.from_item(record), Revision.from_record(record)
            part_keys = revision.build_part_keys(location)
            parts = await self.table.get_items(part_keys)
            if len(parts) == len(part_keys):
                ciphertext = record.get("body") or b"".join(parts[k]["body"] for k in part_keys)
                namespace, key, value = json.loads(await self.keyring.decrypt(location, ciphertext))
                return Document(tuple(namespace), key, value, record)
            record = await self.table.get_item(location)
            if record and record["revision"] == revision.id and self.is_live(record):
                raise UnreadableItemError("A part of a stored value is missing. Put it again.")
        raise StorageUnavailableError

    async def write_document(
        self,
        namespace: Namespace,
        key: str,
        value: dict[str, Any],
        vectors: Sequence[Sequence[float]],
        ttl_minutes: float | None,
    ) -> None:
        location = self.keyring.build_record_key(namespace, key)
        plaintext = json.dumps([namespace, key, value], separators=(",", ":")).encode()
        body = await self.keyring.encrypt(location, plaintext)
        offsets = range(0, len(body), PART_BYTES) if len(body) > MAX_INLINE_BYTES else ()
        parts = [body[offset : offset + PART_BYTES] for offset in offsets]
        revision = Revision(secrets.token_hex(8), len(parts), len(vectors))
        previous = await self.table.get_item(location)
        started_at = self.clock()
        record = self._build_record(revision, previous, ttl_minutes)
        intent = await self._write_intent(location, revision, previous)

        expiry = {"ttl": record["attachment_ttl"]} if ttl_minutes else {}
        await map_concurrently(
            lambda pair: self.table.put_items(PutRequest(pair[0], {"body": pair[1], **expiry})),
            zip(revision.build_part_keys(location), parts, strict=True),
        )
        await map_concurrently(
            lambda pair: self.table.put_vector(pair[0], pair[1], expiry),
            zip(revision.build_vector_keys(location), vectors, strict=True),
        )
        if self.clock() - started_at > MAX_WRITE_SECONDS:  # The intent may have been resolved.
            raise StorageUnavailableError
        # If the condition fails, a concurrent put has committed. This put is ordered before it.
        condition = "attribute_not_exists(PK) OR revision IN (:previous, :revision)"
        operands = {":previous": (previous or record)["revision"], ":revision": revision.id}
        values = record if parts else {**record, "body": body}
        with suppress(ConditionFailedError):
            await self.table.put_items(PutRequest(location, values, condition, operands))
        if intent:
            await self.resolve_intent(intent)

    async def delete_document(self, namespace: Namespace, key: str) -> None:
        location = self.keyring.build_record_key(namespace, key)
        if not (record := await self.table.get_item(location)):
            return
        intent = await self._write_intent(location, Revision(secrets.token_hex(8), 0, 0), record)
        with suppress(ConditionFailedError):  # This delete is ordered before the concurrent write.
            await self.table.delete_item(location, "revision = :id", {":id": record["revision"]})
        if intent:
            await self.resolve_intent(intent)

    def is_abandoned(self, intent: Item) -> bool:
        return bool(self.clock() - intent["started_at"] > INTENT_TIMEOUT_SECONDS)

    async def resolve_intent(self, intent: Item) -> None:
        """Delete the attachments of each revision that `intent` names, except the current one."""
        intent_key = ItemKey.from_item(intent)
        location, _ = parse_owner(intent_key)
        record = await self.table.get_item(location)
        for revision in map(Revision._make, json.loads(intent["revisions"])):
            if not record or record["revision"] != revision.id:
                await self.table.delete_items(revision.build_attachment_keys(location))
        await self.table.delete_items([intent_key])

    async def refresh_expiry(self, record: Item) -> None:
        """Restart the item's own TTL, unless that would extend it by a negligible time."""
        if not (lifetime_ms := record.get("lifetime_ms")):
            return
        expiry = self._build_expiry(lifetime_ms)
        extension_ms = expiry["expires_ms"] - record["expires_ms"]
        if extension_ms < min(lifetime_ms / 100, _MAX_REFRESH_INTERVAL_MS):
            return
        location, revision = ItemKey.from_item(record), Revision.from_record(record)

        async def extend_attachment(key: ItemKey) -> None:
            with suppress(ConditionFailedError):  # It is deleted, or already extended.
                ttl = expiry["attachment_ttl"]
                await self.table.update_item(key, "SET #ttl = :ttl", "#ttl < :ttl", ttl=ttl)

        if record["attachment_ttl"] < expiry["ttl"]:
            await map_concurrently(extend_attachment, revision.build_attachment_keys(location))
        else:
            expiry["attachment_ttl"] = record["attachment_ttl"]
        with suppress(ConditionFailedError):
            await self.table.update_item(
                location,
                "SET expires_ms = :expires_ms, #ttl = :ttl, attachment_ttl = :attachment_ttl",
                "revision = :revision AND expires_ms < :expires_ms",
                revision=revision.id,
                **expiry,
            )

    def _build_record(
        self, revision: Revision, previous: Item | None, ttl_minutes: float | None
    ) -> Item:
        now_us = round(self.clock() * 1e6)
        record: Item = {
            "revision": revision.id,
            "part_count": revision.part_count,
            "vector_count": revision.vector_count,
            "created_us": previous["created_us"] if previous and self.is_live(previous) else now_us,
            "updated_us": now_us,
        }
        if ttl_minutes:
            lifetime_ms = math.ceil(ttl_minutes * 60_000)
            record |= {"lifetime_ms": lifetime_ms, **self._build_expiry(lifetime_ms)}
        return record

    def _build_expiry(self, lifetime_ms: int) -> Item:
        """Attachments outlive the record, so that a refresh rewrites them at most once a day."""
        expires_ms = int(self.clock() * 1000) + lifetime_ms
        ttl = math.ceil(expires_ms / 1000)
        return {"expires_ms": expires_ms, "ttl": ttl, "attachment_ttl": ttl + DAY_SECONDS}

    async def _write_intent(
        self, location: ItemKey, revision: Revision, previous: Item | None
    ) -> Item | None:
        """Record which attachments a crash during this write could leave unreferenced."""
        revisions = [revision, *([Revision.from_record(previous)] if previous else [])]
        if not any(r.part_count or r.vector_count for r in revisions):
            return None
        key = revision.build_intent_key(location)
        values = {"revisions": json.dumps(revisions), "started_at": int(self.clock())}
        await self.table.put_items(PutRequest(key, values))
        return {**key._asdict(), **values}
