"""A LangGraph checkpoint saver on DynamoDB that stores each message once."""

from typing import TYPE_CHECKING

from rillet.checkpoint.errors import (
    Contended,
    MissingTable,
    Superseded,
    Unreadable,
    UnserializableValueError,
)

if TYPE_CHECKING:
    from rillet.checkpoint.saver import DynamoDBSaver
    from rillet.checkpoint.writer import Writer

__all__ = [
    "Contended",
    "DynamoDBSaver",
    "MissingTable",
    "Superseded",
    "Unreadable",
    "UnserializableValueError",
    "Writer",
]


def __getattr__(name: str) -> type:
    # Imported on first use: they load LangChain, which `storage.erase` must not.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from rillet.checkpoint.saver import DynamoDBSaver
    from rillet.checkpoint.writer import Writer

    return Writer if name == "Writer" else DynamoDBSaver
