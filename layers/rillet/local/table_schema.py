"""A table's keys and indexes, in one form for a template, a request and a description."""

from typing import Any

type TableSchema = dict[str, Any]
type Index = dict[str, Any]
_INDEX_KEYS = ("IndexName", "KeySchema", "Projection")


def extract_table_schema(table: dict[str, Any]) -> TableSchema:
    """Return the arguments of `CreateTable`, except the name."""
    schema: TableSchema = {
        key: table[key] for key in ("AttributeDefinitions", "KeySchema") if key in table
    }
    for index_type in ("GlobalSecondaryIndexes", "LocalSecondaryIndexes"):
        if indexes := table.get(index_type):
            schema[index_type] = [
                {key: index[key] for key in _INDEX_KEYS if key in index} for index in indexes
            ]
    return schema | {"BillingMode": "PAY_PER_REQUEST"}


def requires_replacement(current: TableSchema, expected: TableSchema) -> bool:
    """DynamoDB cannot change the primary key or the local indexes of a table."""

    def get_immutable_parts(schema: TableSchema) -> object:
        types = {
            item["AttributeName"]: item["AttributeType"] for item in schema["AttributeDefinitions"]
        }
        key = [(item, types.get(item["AttributeName"])) for item in schema["KeySchema"]]
        return key, {index["IndexName"]: index for index in schema.get("LocalSecondaryIndexes", ())}

    return get_immutable_parts(current) != get_immutable_parts(expected)


def list_index_updates(current: list[Index], expected: list[Index]) -> list[dict[str, Any]]:
    """Return the deletions and creations that turn the `current` indexes into `expected`."""
    unchanged_names = {
        new["IndexName"]
        for new in expected
        for old in current
        if all(old.get(key) == value for key, value in new.items())  # `old` may have a status.
    }
    deleted_names = sorted({index["IndexName"] for index in current} - unchanged_names)
    return [
        *({"Delete": {"IndexName": name}} for name in deleted_names),
        *({"Create": index} for index in expected if index["IndexName"] not in unchanged_names),
    ]
