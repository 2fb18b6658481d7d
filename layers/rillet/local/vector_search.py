"""Adds DynamoDB's vector indexes and `SearchVectors` to an emulator that lacks them.

The search is exact and immediately consistent. Index definitions are kept as tags of the table, so
they last as long as the emulator's data.
"""

import base64
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rillet.local.emulator import Emulator, RawResponse
from rillet.store.schema import MAX_DIMENSIONS, MAX_TOP_K

type Json = dict[str, Any]

_TARGET_PREFIX = "DynamoDB_20120810."
_TAG_PREFIX = "vector-index:"
_RESPONSE_HEADERS = [("Content-Type", "application/x-amz-json-1.0")]
_EQUALITY = re.compile(r"\s*(#?\w+)\s*=\s*(:\w+)\s*")
_DISTANCE_FUNCTIONS = ("COSINE", "DOT_PRODUCT", "EUCLIDEAN")


class _RejectedRequestError(Exception):
    def __init__(self, response: RawResponse) -> None:
        self.response = response

    @classmethod
    def from_message(cls, message: str) -> _RejectedRequestError:
        body = json.dumps({"__type": "ValidationException", "message": message}).encode()
        return cls((400, body, _RESPONSE_HEADERS))


@dataclass(frozen=True)
class VectorSearchEmulator:
    emulator: Emulator

    def send(self, method: str, path: str, headers: dict[str, str], body: bytes) -> RawResponse:
        target = next((v for name, v in headers.items() if name.lower() == "x-amz-target"), "")
        if not (handler := _HANDLERS.get(target.removeprefix(_TARGET_PREFIX))):
            return self.emulator.send(method, path, headers, body)
        try:
            response = handler(_Backend(self.emulator, path, headers), json.loads(body))
        except _RejectedRequestError as error:
            return error.response
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            message = f"A parameter is missing or malformed: {error}"
            return _RejectedRequestError.from_message(message).response
        return 200, json.dumps(response).encode(), _RESPONSE_HEADERS


@dataclass(frozen=True)
class _Backend:
    """Sends requests to the emulator with the caller's credentials."""

    emulator: Emulator
    path: str
    headers: dict[str, str]

    def call_operation(self, operation: str, **request: Any) -> Json:
        replaced = ("x-amz-target", "content-length")
        headers = {k: v for k, v in self.headers.items() if k.lower() not in replaced}
        headers["X-Amz-Target"] = _TARGET_PREFIX + operation
        response = self.emulator.send("POST", self.path, headers, json.dumps(request).encode())
        if response[0] != 200:
            raise _RejectedRequestError(response)
        return dict(json.loads(response[1] or b"{}"))

    def iterate_items(self, operation: str, **request: Any) -> Iterator[Json]:
        while True:
            page = self.call_operation(operation, **request)
            yield from page["Items"]
            if not page.get("LastEvaluatedKey"):
                return
            request["ExclusiveStartKey"] = page["LastEvaluatedKey"]


def _describe_table(backend: _Backend, request: Json) -> Json:
    table = backend.call_operation("DescribeTable", TableName=request["TableName"])["Table"]
    tags = backend.call_operation("ListTagsOfResource", ResourceArn=table["TableArn"])
    indexes = [
        json.loads(base64.b64decode(tag["Value"])) | {"IndexStatus": "ACTIVE"}
        for tag in tags.get("Tags", [])
        if tag["Key"].startswith(_TAG_PREFIX)
    ]
    return {"Table": table | ({"VectorIndexes": indexes} if indexes else {})}


def _create_table(backend: _Backend, request: Json) -> Json:
    if indexes := request.pop("VectorIndexes", None):
        _require(request.get("BillingMode") == "PAY_PER_REQUEST", "BillingMode must be on-demand.")
    tags = [_encode_index(index) for index in indexes or ()]
    response = backend.call_operation("CreateTable", **request)
    if tags:
        arn = response["TableDescription"]["TableArn"]
        backend.call_operation("TagResource", ResourceArn=arn, Tags=tags)
    return response


def _update_table(backend: _Backend, request: Json) -> Json:
    if not (updates := request.pop("VectorIndexUpdates", None)):
        return backend.call_operation("UpdateTable", **request)
    table = _describe_table(backend, request)["Table"]
    arn, names = table["TableArn"], [index["IndexName"] for index in table.get("VectorIndexes", [])]
    for update in updates:
        if index := update.get("Create"):
            _require(index["IndexName"] not in names, f"{index['IndexName']} already exists.")
            backend.call_operation("TagResource", ResourceArn=arn, Tags=[_encode_index(index)])
        else:
            name = update["Delete"]["IndexName"]
            _require(name in names, f"The table does not have the vector index {name}.")
            backend.call_operation("UntagResource", ResourceArn=arn, TagKeys=[_TAG_PREFIX + name])
    if request.keys() - {"TableName", "AttributeDefinitions"}:
        backend.call_operation("UpdateTable", **request)
    return {"TableDescription": _describe_table(backend, request)["Table"]}


def _search_vectors(backend: _Backend, request: Json) -> Json:
    table, name = _describe_table(backend, request)["Table"], request["IndexName"]
    indexes = {index["IndexName"]: index for index in table.get("VectorIndexes", [])}
    _require(name in indexes, f"The table does not have the vector index {name}.")
    index, top_k = indexes[name], request["TopK"]
    _require(1 <= top_k <= MAX_TOP_K, f"TopK must be from 1 to {MAX_TOP_K}, got {top_k}.")
    query, dims = [float(number["N"]) for number in request["SearchVector"]], index["Dimensions"]
    _require(len(query) == dims, f"SearchVector must have {dims} dimensions, got {len(query)}.")
    _require(all(map(math.isfinite, query)), "SearchVector must hold finite numbers.")
    conditions = _parse_conditions(request, index)
    projected_names = _get_projected_names(request, table, index)

    results: list[Json] = []
    for item in _read_candidates(backend, table, conditions):
        numbers = item.get(index["VectorAttribute"]["AttributeName"], {}).get("L", [])
        if len(numbers) == dims and all(item.get(k) == v for k, v in conditions.items()):
            vector = [float(number["N"]) for number in numbers]
            projection = {k: item[k] for k in projected_names or item if k in item}
            score = _compute_score(index["DistanceFunction"], query, vector)
            results.append({"Item": projection, "Score": score})
    results.sort(key=lambda r: r["Score"], reverse=index["DistanceFunction"] == "DOT_PRODUCT")
    return {"SearchResults": results[:top_k]}


def _read_candidates(backend: _Backend, table: Json, conditions: Json) -> Iterator[Json]:
    key = next(k["AttributeName"] for k in table["KeySchema"] if k["KeyType"] == "HASH")
    if key not in conditions:
        return backend.iterate_items("Scan", TableName=table["TableName"])
    return backend.iterate_items(
        "Query",
        TableName=table["TableName"],
        KeyConditionExpression="#key = :value",
        ExpressionAttributeNames={"#key": key},
        ExpressionAttributeValues={":value": conditions[key]},
    )


def _parse_conditions(request: Json, index: Json) -> Json:
    """Return the value that each attribute must equal."""
    roles = {
        e["AttributeName"]: e["SearchSchemaElementType"] for e in index.get("SearchSchema", [])
    }
    expression, conditions = request.get("SearchConditionExpression"), {}
    for term in re.split(r"(?i)\bAND\b", expression) if expression is not None else ():
        if not (match := _EQUALITY.fullmatch(term.strip().strip("()"))):
            message = "SearchConditionExpression supports only equality conditions, joined by AND."
            raise _RejectedRequestError.from_message(message)
        name = _resolve_name(request, match[1])
        _require(name in roles, f"The attribute {name} is not in the index's SearchSchema.")
        conditions[name] = request["ExpressionAttributeValues"][match[2]]
    for name, role in roles.items():
        _require(role != "HASH" or name in conditions, f"The HASH attribute {name} needs a value.")
    return conditions


def _get_projected_names(request: Json, table: Json, index: Json) -> list[str] | None:
    """Return None for all attributes."""
    projection, available = index["Projection"], None
    if projection.get("ProjectionType") != "ALL":
        elements = [*table["KeySchema"], *index.get("SearchSchema", [])]
        available = [e["AttributeName"] for e in elements] + projection.get("NonKeyAttributes", [])
    if not (expression := request.get("ProjectionExpression")):
        return available
    names = [_resolve_name(request, name.strip()) for name in expression.split(",")]
    for name in names:
        is_vector = name == index["VectorAttribute"]["AttributeName"]
        _require(not available or is_vector or name in available, f"{name} is not projected.")
    return names


def _resolve_name(request: Json, name: str) -> str:
    return str(request["ExpressionAttributeNames"][name]) if name.startswith("#") else name


def _compute_score(distance_function: str, query: list[float], vector: list[float]) -> float:
    if distance_function == "EUCLIDEAN":
        return math.dist(query, vector)
    product = math.sumprod(query, vector)
    if distance_function == "DOT_PRODUCT":
        return product
    return 1 - product / (math.hypot(*query) * math.hypot(*vector) or 1)


def _encode_index(index: Json) -> Json:
    dims, function = index["Dimensions"], index["DistanceFunction"]
    _require(1 <= dims <= MAX_DIMENSIONS, f"Dimensions must be from 1 to {MAX_DIMENSIONS}.")
    _require(function in _DISTANCE_FUNCTIONS, f"DistanceFunction {function} does not exist.")
    value = base64.b64encode(json.dumps(index).encode()).decode()
    return {"Key": _TAG_PREFIX + index["IndexName"], "Value": value}


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise _RejectedRequestError.from_message(message)


_HANDLERS = {
    "CreateTable": _create_table,
    "DescribeTable": _describe_table,
    "UpdateTable": _update_table,
    "SearchVectors": _search_vectors,
}
