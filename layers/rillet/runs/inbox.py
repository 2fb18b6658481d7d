"""The approval inbox of each group. An item only points to the thread, which is authoritative."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress

from rillet.dynamodb.errors import ConditionFailedError
from rillet.dynamodb.items import DAY_SECONDS, Item, ItemKey
from rillet.dynamodb.table import LISTED_INDEX, PutRequest
from rillet.errors import NotFoundError
from rillet.events import ApprovalEvent, PendingInput
from rillet.identity import Principal
from rillet.threads import keys
from rillet.threads.data_keys import DataKeyVersionMissingError
from rillet.threads.pagination import Page, read_page
from rillet.threads.projection import ThreadProjection, is_expired
from rillet.threads.repository import ThreadRepository
from rillet.threads.thread import Thread


async def add_approvals(thread: Thread, pending_inputs: Iterable[PendingInput]) -> list[ItemKey]:
    """List those of `pending_inputs` that a group decides, and return the keys of the new items."""
    puts = [
        PutRequest(
            keys.build_approval_key(pending.id),
            {
                "approval_id": pending.id,
                "thread_pk": thread.record.item_key.PK,
                "thread_sk": thread.record.item_key.SK,
                "approvers": pending.group,
                "at": int(time.time()),
                "ttl": int(pending.expires_at) + 30 * DAY_SECONDS,
                "list_key": keys.format_inbox_partition(pending.group),
                "list_order": keys.format_time_order(time.time(), keys.compute_digest(pending.id)),
            },
        )
        for pending in pending_inputs
        if isinstance(pending, ApprovalEvent) and pending.group
    ]
    await asyncio.gather(*map(thread.table.put_items, puts))
    return [put.key for put in puts]


async def list_approvals(
    threads: ThreadRepository, principal: Principal, cursor: str | None, limit: int
) -> Page:
    """Return the pending approvals of the principal's groups, oldest first."""

    async def read_group_page(group: str) -> Page:
        partition = keys.format_inbox_partition(group)
        items = threads.table.query_items(
            partition, cursor or "0", index=LISTED_INDEX, page_size=limit + 2
        )
        return await read_page(items, limit + 1, "list_order")

    pages = await asyncio.gather(*map(read_group_page, principal.groups))
    listed = sorted((i for page in pages for i in page.items), key=lambda i: i["list_order"])
    page_keys = [ItemKey.from_item(item) for item in listed[:limit]]
    items = await threads.table.get_items(page_keys)
    approvals = await asyncio.gather(
        *(_load_approval(threads, items[key]) for key in page_keys if key in items)
    )
    next_cursor = listed[limit]["list_order"] if len(listed) > limit else None
    return Page(list(filter(None, approvals)), next_cursor)


async def get_approval_thread(
    threads: ThreadRepository, principal: Principal, approval_id: str
) -> Thread:
    item = await threads.table.get_item(keys.build_approval_key(approval_id))
    is_permitted = item and item["approvers"] in principal.groups
    if item and is_permitted and (thread := await _find_thread(threads, item)):
        return thread
    raise NotFoundError("approval")


async def _find_thread(threads: ThreadRepository, item: Item) -> Thread | None:
    thread = await threads.find_thread(ItemKey(item["thread_pk"], item["thread_sk"]))
    return None if thread is None or thread.record.deleting else thread


async def _load_approval(threads: ThreadRepository, item: Item) -> Item | None:
    """Return None, and remove the item from the inbox, if the approval is no longer pending."""
    try:
        thread = await _find_thread(threads, item)
    except DataKeyVersionMissingError:
        return None
    if thread and item["approval_id"] in thread.record.pending_input_ids:
        projection = await ThreadProjection.load(thread, thread.record.turn_run_number)
        if not is_expired(approval := projection.inputs[item["approval_id"]]):
            return {**approval.model_dump(), "requested_by": thread.record.owner, "at": item["at"]}
    if not (thread and thread.record.queue):  # An active run may be about to request it.
        with suppress(ConditionFailedError):
            await threads.table.update_item(
                ItemKey.from_item(item), "REMOVE list_key, list_order", "attribute_exists(PK)"
            )
    return None
