"""The stored form of a journal: sort keys, entry items and the header item.

An entry's sort key is `<journal id>#<sequence number>`. The header sorts after the entries, and
its `origin` is the first live one. Entries before it, or with another journal id, are obsolete.
"""

import secrets
import time

from rillet.checkpoint.errors import Unreadable
from rillet.dynamodb.items import FORMAT_VERSION, Item

HEADER_KEY = "head"
MAX_PART_BYTES = 390 * 1024


def create_origin() -> str:
    return f"{secrets.token_hex(6)}#{0:010}"


def get_journal_id(sort_key: str) -> str:
    return sort_key.partition("#")[0]


def get_sequence_number(sort_key: str) -> int:
    return int(sort_key.partition("#")[2])


def offset_key(sort_key: str, offset: int) -> str:
    return f"{get_journal_id(sort_key)}#{get_sequence_number(sort_key) + offset:010}"


def get_sort_key(item: Item) -> str:
    return str(item["SK"]["S"])


def encode_number(value: int) -> Item:
    return {"N": str(value)}


def get_origin(header: Item | None) -> str | None:
    """Return the sort key of the first live entry, or None if the thread does not exist."""
    return None if header is None or "erased" in header else header["origin"]["S"]


def is_live(sort_key: str, origin: str | None) -> bool:
    if origin is None:
        return False
    return get_journal_id(sort_key) == get_journal_id(origin) and sort_key >= origin


def is_first_commit(entry: Item) -> bool:
    is_first = "snapshot" in entry or get_sequence_number(get_sort_key(entry)) == 0
    return "data" in entry and is_first


def create_entry(epoch: int | None, *, fence: bool) -> Item:
    entry: Item = {"nonce": {"B": secrets.token_bytes(8)}}
    if epoch is not None:
        entry["epoch"] = encode_number(epoch)
    if fence:
        entry["fence"] = encode_number(int(time.time()))
    return entry


def split_commit(data: bytes, base: Item, expires_at: int | None, *, snapshot: bool) -> list[Item]:
    """Return `data` as entries with the attributes of `base`. The last makes it visible."""
    entries = [
        base | {"data": {"B": data[start : start + MAX_PART_BYTES]}}
        for start in range(0, len(data), MAX_PART_BYTES)
    ]
    for entry in entries[:-1]:
        entry["more"] = {"BOOL": True}
    if snapshot:
        entries[-1]["snapshot"] = {"BOOL": True}
    if expires_at is not None:
        entries[-1]["expires"] = encode_number(expires_at)
    return entries


def check_format_version(item: Item) -> None:
    version = int(item.get("v", {}).get("N", 0))
    if not 1 <= version <= FORMAT_VERSION:
        reason = f"it has format {version}, and this release reads up to {FORMAT_VERSION}"
        raise Unreadable(reason, "Upgrade Rillet.")
