"""The vector index that semantic search needs on the table."""

from typing import Any

from rillet.errors import SetupError

MAX_DIMENSIONS = 4096
MAX_TOP_K = 100


def build_vector_indexes(dims: int) -> list[dict[str, Any]]:
    """Return the `VectorIndexes` property, for CloudFormation or `CreateTable`.

    The search schema names only `PK`, so the table needs no further attribute definition.
    """
    return [
        {
            "IndexName": format_index_name(validate_dimensions(dims)),
            "VectorAttribute": {"AttributeName": format_vector_attribute(dims)},
            "SearchSchema": [{"AttributeName": "PK", "SearchSchemaElementType": "HASH"}],
            "Projection": {"ProjectionType": "KEYS_ONLY"},
            "Dimensions": dims,
            "DistanceFunction": "COSINE",
        }
    ]


def format_index_name(dims: int) -> str:
    """An index's dimensions cannot change, so each value of `dims` names a different index."""
    return f"store-{dims}"


def format_vector_attribute(dims: int) -> str:
    return f"vector_{dims}"


def validate_dimensions(dims: object) -> int:
    if type(dims) is not int or not 1 <= dims <= MAX_DIMENSIONS:
        raise SetupError(
            f"store.index.dims must be an integer from 1 to {MAX_DIMENSIONS}, got {dims!r}."
        )
    return dims
