"""Synchronous requests to the saver's table, through the caller's boto3 client."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched
from typing import Any

from botocore.exceptions import ClientError

from rillet.aws import get_error_code
from rillet.checkpoint.entries import HEADER_KEY
from rillet.checkpoint.errors import Contended, MissingTable
from rillet.dynamodb.items import Item
from rillet.retry import Backoff

PARTITION_PREFIX = "CHECKPOINT#"
_MAX_BATCH_ITEMS = 25
_BACKOFF = Backoff(initial_seconds=0.02, max_seconds=0.5, max_attempts=39, jitter=1)


def iterate_attempts() -> Iterator[int]:
    """Yield attempt indexes from 0, and raise `Contended` after the last."""
    yield 0  # The first retry has no delay: its usual cause is a stale cache.
    yield from (index + 1 for index in _BACKOFF.iterate_attempts_blocking())
    raise Contended


@dataclass(frozen=True)
class TableClient:
    client: Any
    name: str

    def create_table(self) -> None:
        keys = {"PK": "HASH", "SK": "RANGE"}
        try:
            self.send_request(
                "create_table",
                KeySchema=[{"AttributeName": key, "KeyType": role} for key, role in keys.items()],
                AttributeDefinitions=[{"AttributeName": key, "AttributeType": "S"} for key in keys],
                BillingMode="PAY_PER_REQUEST",
            )
        except ClientError as error:
            if get_error_code(error) != "ResourceInUseException":
                raise
        self.client.get_waiter("table_exists").wait(TableName=self.name, WaiterConfig={"Delay": 2})

    def scan_thread_ids(self) -> Iterator[str]:
        for header in self.paginate_items(
            "scan",
            FilterExpression="SK = :sk AND begins_with(PK, :prefix)",
            ExpressionAttributeValues={
                ":sk": {"S": HEADER_KEY},
                ":prefix": {"S": PARTITION_PREFIX},
            },
            ProjectionExpression="PK",
        ):
            yield header["PK"]["S"].removeprefix(PARTITION_PREFIX)

    def send_request(self, operation: str, **request: Any) -> Any:
        try:
            return getattr(self.client, operation)(TableName=self.name, **request)
        except ClientError as error:
            if get_error_code(error) == "ResourceNotFoundException":
                raise MissingTable(self.name, self.client.meta.region_name) from error
            raise

    def paginate_items(self, operation: str, **request: Any) -> Iterator[Item]:
        while True:
            page = self.send_request(operation, ConsistentRead=True, **request)
            yield from page["Items"]
            if "LastEvaluatedKey" not in page:
                return
            request["ExclusiveStartKey"] = page["LastEvaluatedKey"]

    def write_batches(self, requests: list[Item]) -> None:
        for batch in batched(requests, _MAX_BATCH_ITEMS, strict=False):
            pending = {self.name: list(batch)}
            for _ in iterate_attempts():
                pending = self.client.batch_write_item(RequestItems=pending).get("UnprocessedItems")
                if not pending:
                    break

    def try_write(
        self, operation: str, condition: str | None, operands: Item | None = None, **request: Any
    ) -> bool:
        """Send a write. Return False if `condition` does not hold."""
        if condition:
            request["ConditionExpression"] = condition
        if operands:
            request["ExpressionAttributeValues"] = operands
        try:
            self.send_request(operation, **request)
        except ClientError as error:
            if get_error_code(error) == "ConditionalCheckFailedException":
                return False
            raise
        return True
