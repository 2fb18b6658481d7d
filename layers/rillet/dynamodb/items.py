"""Item keys, attribute encoding, and the format version that every item carries."""

from typing import Any, NamedTuple

FORMAT_VERSION = 2
DAY_SECONDS = 24 * 60 * 60
MAX_SORT_KEY = "~"  # Sorts after every character that sort keys use.

type Item = dict[str, Any]


class ItemKey(NamedTuple):
    PK: str
    SK: str

    @classmethod
    def from_item(cls, item: Item) -> ItemKey:
        return cls(item["PK"], item["SK"])


def encode_item(values: Item) -> Item:
    return {name: _encode_attribute(value) for name, value in values.items()}


def decode_item(item: Item) -> Item:
    return {
        name: int(value["N"]) if "N" in value else next(iter(value.values()))
        for name, value in item.items()
    }


def _encode_attribute(value: str | bytes | int) -> Item:
    if isinstance(value, int):
        return {"N": str(value)}
    return {"S": value} if isinstance(value, str) else {"B": value}
