"""A LangGraph store on DynamoDB: long-term memory that threads share."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rillet.store.store import DynamoDBStore

__all__ = ["DynamoDBStore"]


def __getattr__(name: str) -> type:
    # Imported on first use: it loads LangChain, which `schema` and `options` must not.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from rillet.store.store import DynamoDBStore

    return DynamoDBStore
