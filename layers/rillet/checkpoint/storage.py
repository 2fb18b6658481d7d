"""Requests on one thread's partition. Importing this module loads no LangChain."""

import time
from typing import Any

from rillet.checkpoint.entries import (
    HEADER_KEY,
    create_entry,
    encode_number,
    get_journal_id,
    get_origin,
    get_sort_key,
    is_live,
    offset_key,
)
from rillet.checkpoint.table import PARTITION_PREFIX, TableClient, iterate_attempts
from rillet.dynamodb.items import DAY_SECONDS, FORMAT_VERSION, Item

_MAX_THREAD_ID_BYTES = 2048 - len(PARTITION_PREFIX)
_FENCE_SECONDS = DAY_SECONDS


class Partition:
    def __init__(self, table: TableClient, thread_id: str) -> None:
        if len(thread_id.encode()) > _MAX_THREAD_ID_BYTES:
            raise ValueError(f"A thread_id can have {_MAX_THREAD_ID_BYTES} bytes at most.")
        self.thread_id = thread_id
        self._table = table
        self._pk = {"S": PARTITION_PREFIX + thread_id}

    def read_items(
        self, start_key: str | None = None, **request: Any
    ) -> tuple[Item | None, list[Item]]:
        """Return the header, and the entries from `start_key` on."""
        condition, operands = "PK = :pk", {":pk": self._pk}
        if start_key:
            condition, operands = (
                f"{condition} AND SK >= :start",
                operands | {":start": {"S": start_key}},
            )
        request |= {"KeyConditionExpression": condition, "ExpressionAttributeValues": operands}
        items = list(self._table.paginate_items("query", **request))
        header = items.pop() if items and get_sort_key(items[-1]) == HEADER_KEY else None
        return header, items

    def read_origin(self) -> str | None:
        response = self._table.send_request(
            "get_item", Key=self._build_key(HEADER_KEY), ConsistentRead=True
        )
        return get_origin(response.get("Item"))

    def create_header(self, origin: str, *, replace_deleted: bool) -> bool:
        condition = "attribute_not_exists(PK) OR origin = :origin AND attribute_not_exists(erased)"
        if replace_deleted:
            condition += " OR attribute_exists(erased)"
        header = self._build_item(HEADER_KEY, {"origin": {"S": origin}})
        return self._table.try_write("put_item", condition, {":origin": {"S": origin}}, Item=header)

    def put_entry(self, sort_key: str, entry: Item) -> bool:
        """Store `entry` unless `sort_key` is taken. A retry after a lost response succeeds."""
        condition = "attribute_not_exists(PK) OR nonce = :nonce"
        operands = {":nonce": entry["nonce"]}
        return self._table.try_write(
            "put_item", condition, operands, Item=self._build_item(sort_key, entry)
        )

    def delete_entry(self, sort_key: str, entry: Item) -> None:
        operands = {":nonce": entry["nonce"]}
        self._table.try_write(
            "delete_item", "nonce = :nonce", operands, Key=self._build_key(sort_key)
        )

    def advance_origin(self, origin: str) -> None:
        """Move the header's origin forward to `origin`, and delete the obsolete entries."""
        self._table.try_write(
            "update_item",
            "attribute_not_exists(erased) AND origin BETWEEN :journal_id AND :origin",
            {":journal_id": {"S": get_journal_id(origin)}, ":origin": {"S": origin}},
            Key=self._build_key(HEADER_KEY),
            UpdateExpression="SET origin = :origin",
        )
        self._delete_obsolete(*self._read_keys())

    def delete_thread(
        self, fence_epoch: int | None = None, *, if_origin: str | None = None
    ) -> None:
        # The first write deletes the thread atomically. The others reclaim its items.
        condition = None
        operands: Item = {":v": encode_number(FORMAT_VERSION), ":true": {"BOOL": True}}
        if if_origin:
            condition, operands = "origin = :origin", operands | {":origin": {"S": if_origin}}
        update = {
            "Key": self._build_key(HEADER_KEY),
            "UpdateExpression": "SET erased = :true, v = :v",
        }
        if not self._table.try_write("update_item", condition, operands, **update):
            return
        for _ in iterate_attempts():
            header, entries = self._read_keys()
            if fence_epoch is None or self._append_fence(header, entries, fence_epoch):
                break
        if self._delete_obsolete(header, entries) or fence_epoch is not None:
            tombstone = self._build_item(
                HEADER_KEY, {"erased": {"BOOL": True}} | _build_fence_ttl()
            )
            self._table.try_write("put_item", "attribute_exists(erased)", Item=tombstone)
        else:
            self._table.try_write(
                "delete_item", "attribute_exists(erased)", Key=self._build_key(HEADER_KEY)
            )

    def _append_fence(self, header: Item | None, entries: list[Item], epoch: int) -> bool:
        """Occupy the sort key that the deleted thread's writer would write next."""
        if header is None or "erased" not in header or "origin" not in header:
            return True
        origin = header["origin"]["S"]
        live_keys = [
            sort_key for sort_key in map(get_sort_key, entries) if is_live(sort_key, origin)
        ]
        sort_key = offset_key(live_keys[-1], 1) if live_keys else origin
        fence = create_entry(epoch, fence=True) | _build_fence_ttl()
        entries.append(self._build_item(sort_key, fence))
        return self.put_entry(sort_key, fence)

    def _delete_obsolete(self, header: Item | None, entries: list[Item]) -> bool:
        """Delete obsolete entries. Return whether any remain as fence placeholders.

        A fenced writer may resume and write at the fence's sort key, or retry the write before
        it. Items without data keep those two keys occupied.
        """
        cutoff = time.time() - _FENCE_SECONDS
        fence_keys = {
            get_sort_key(item)
            for item in entries
            if "fence" in item and int(item["fence"]["N"]) > cutoff
        }
        origin = get_origin(header)
        requests: list[dict[str, Any]] = []
        has_placeholders = False
        for entry in entries:
            sort_key = get_sort_key(entry)
            if is_live(sort_key, origin):
                continue
            if sort_key in fence_keys or offset_key(sort_key, 1) in fence_keys:
                has_placeholders = True
                attributes = {"fence": entry["fence"]} if sort_key in fence_keys else {}
                requests.append(
                    {
                        "PutRequest": {
                            "Item": self._build_item(sort_key, attributes | _build_fence_ttl())
                        }
                    }
                )
            else:
                requests.append({"DeleteRequest": {"Key": self._build_key(sort_key)}})
        self._table.write_batches(requests)
        return has_placeholders

    def _read_keys(self) -> tuple[Item | None, list[Item]]:
        return self.read_items(ProjectionExpression="SK, origin, erased, fence")

    def _build_key(self, sort_key: str) -> Item:
        return {"PK": self._pk, "SK": {"S": sort_key}}

    def _build_item(self, sort_key: str, attributes: Item) -> Item:
        return self._build_key(sort_key) | {"v": encode_number(FORMAT_VERSION)} | attributes


def _build_fence_ttl() -> Item:
    return {"ttl": encode_number(int(time.time()) + _FENCE_SECONDS)}


def erase(client: Any, table: str, thread_id: str, fence_epoch: int | None = None) -> None:
    """Delete a thread. Pass `fence_epoch` if a writer may be running, so that its writes fail."""
    Partition(TableClient(client, table), thread_id).delete_thread(fence_epoch)
