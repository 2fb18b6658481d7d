"""The saver's exceptions. botocore's own propagate unchanged."""

from rillet.errors import RilletError


class Superseded(RilletError):
    def __init__(self) -> None:
        super().__init__("superseded", "Another writer has acquired or deleted this thread.")


class Contended(RilletError):
    def __init__(self) -> None:
        super().__init__(
            "storage_busy", "DynamoDB is throttling, or concurrent writes conflict. Try again."
        )


class Unreadable(RilletError):
    def __init__(self, reason: str, fix: str = "Restore it from a backup, or delete it.") -> None:
        super().__init__("thread_unreadable", f"The thread cannot be read: {reason}. {fix}")


class MissingTable(RilletError):
    def __init__(self, table: str, region: str) -> None:
        super().__init__(
            "missing_table",
            f"There is no DynamoDB table {table!r} in {region}. Check the region and the name "
            "(RILLET_TABLE in a Rillet stack), or create it with DynamoDBSaver.create_table().",
        )


class UnserializableValueError(RilletError):
    def __init__(self, cls: type, fix: str) -> None:
        name = f"{cls.__module__}.{cls.__qualname__}"
        super().__init__("unserializable_value", f"A {name} cannot be checkpointed. {fix}")
