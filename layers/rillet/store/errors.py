"""The store's failures. No message contains a namespace, a key or a value."""

from rillet.errors import RilletError


class UnreadableItemError(RilletError):
    """A stored item cannot be decrypted, or a part of its value is missing."""

    def __init__(self, message: str) -> None:
        super().__init__("store_item_unreadable", message)


class InvalidEmbeddingError(RilletError, ValueError):
    """The embedding model returned vectors that the index cannot hold."""

    def __init__(self, message: str) -> None:
        super().__init__("invalid_embedding", message)
