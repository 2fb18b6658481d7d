"""Pages of a listing."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from rillet.dynamodb.items import Item


class Page(NamedTuple):
    items: list[Item]
    cursor: str | None
    """The sort key at which the next page begins. None on the last page."""


async def read_page(items: AsyncIterator[Item], limit: int, sort_key: str) -> Page:
    page_items: list[Item] = []
    async for item in items:
        if len(page_items) == limit:
            return Page(page_items, item[sort_key])
        page_items.append(item)
    return Page(page_items, None)
