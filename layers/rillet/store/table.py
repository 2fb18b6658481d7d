"""The requests that only the store sends, and an optional boto3 client for all of them."""

from collections.abc import Sequence
from typing import Any

from botocore.exceptions import ClientError

from rillet import aws
from rillet.dynamodb.errors import translate_storage_errors
from rillet.dynamodb.items import FORMAT_VERSION, Item, ItemKey, decode_item, encode_item
from rillet.dynamodb.table import Table
from rillet.errors import SetupError
from rillet.store import schema

_INDEX_ERROR_CODES = ("AccessDeniedException", "ResourceNotFoundException", "ValidationException")


class StoreTable(Table):
    def __init__(self, name: str, client: Any = None) -> None:
        super().__init__(name)
        self._client = client

    def create_table(self, dims: int | None) -> None:
        client = self._get_client()
        roles = {"PK": "HASH", "SK": "RANGE"}
        try:
            client.create_table(
                TableName=self.name,
                BillingMode="PAY_PER_REQUEST",
                AttributeDefinitions=[{"AttributeName": n, "AttributeType": "S"} for n in roles],
                KeySchema=[{"AttributeName": n, "KeyType": role} for n, role in roles.items()],
                **({"VectorIndexes": schema.build_vector_indexes(dims)} if dims else {}),
            )
        except client.exceptions.ResourceInUseException:
            is_created = False
        else:
            is_created = True
        client.get_waiter("table_exists").wait(TableName=self.name, WaiterConfig={"Delay": 2})
        if is_created:
            specification = {"Enabled": True, "AttributeName": "ttl"}
            client.update_time_to_live(TableName=self.name, TimeToLiveSpecification=specification)

    async def put_vector(self, key: ItemKey, vector: Sequence[float], values: Item) -> None:
        item = encode_item({**key._asdict(), "v": FORMAT_VERSION, **values})
        item[schema.format_vector_attribute(len(vector))] = {"L": _encode_vector(vector)}
        await self._request("put_item", TableName=self.name, Item=item)

    async def search_vectors(
        self, partition: str, vector: Sequence[float]
    ) -> list[tuple[ItemKey, float]]:
        """Return the keys of the nearest vectors with their cosine similarity, highest first."""
        index_name = schema.format_index_name(len(vector))

        def send_request() -> Any:
            try:
                return self._get_client().search_vectors(
                    TableName=self.name,
                    IndexName=index_name,
                    SearchVector=_encode_vector(vector),
                    TopK=schema.MAX_TOP_K,
                    SearchConditionExpression="PK = :partition",
                    ExpressionAttributeValues=encode_item({":partition": partition}),
                )
            except ClientError as error:
                code = aws.get_error_code(error)
                if code not in _INDEX_ERROR_CODES:
                    raise
                raise SetupError(
                    f"Semantic search failed with {code}. The table needs the active vector index "
                    f"{index_name}, and the caller needs the permission dynamodb:SearchVectors."
                ) from error

        with translate_storage_errors():
            response = await aws.run_in_thread(send_request)
        return [
            (ItemKey.from_item(decode_item(result["Item"])), 1 - result["Score"])
            for result in response.get("SearchResults", [])
        ]

    def _get_client(self) -> Any:
        return self._client or aws.get_client("dynamodb")

    async def _request(self, operation: str, **request: Any) -> Item:
        with translate_storage_errors():
            response: Item = await aws.run_in_thread(
                lambda: getattr(self._get_client(), operation)(**request)
            )
        return response


def decode_vector(item: Item, dims: int) -> list[float]:
    """Return an empty list if the vector of `item` has other dimensions."""
    return [float(number["N"]) for number in item.get(schema.format_vector_attribute(dims), [])]


def _encode_vector(vector: Sequence[float]) -> list[Item]:
    # The index holds 32-bit floats, and DynamoDB charges by the digit.
    return [{"N": f"{round(component, 30):.8g}"} for component in vector]
