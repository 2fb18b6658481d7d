"""Field types and limits of requests."""

from typing import Annotated

from fastapi import Header, Path, Query
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

MAX_MESSAGE_LENGTH = 100_000
MAX_INPUT_BYTES = 1_000_000
MAX_ID_LENGTH = 128


class StrictBody(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


def _check_not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


def _check_path_segment(thread_id: str) -> str:
    if not thread_id.isprintable() or "/" in thread_id or not thread_id.strip(". "):
        raise ValueError("an id is printable text without '/', and not only dots or spaces")
    return thread_id


MessageText = Annotated[
    str, Field(min_length=1, max_length=MAX_MESSAGE_LENGTH), AfterValidator(_check_not_blank)
]
Id = Annotated[str, StringConstraints(min_length=1, max_length=MAX_ID_LENGTH)]
ThreadId = Annotated[Id, AfterValidator(_check_path_segment)]
PathId = Annotated[str, Path(max_length=MAX_ID_LENGTH)]
IdempotencyKey = Annotated[str | None, Header(alias="Idempotency-Key", max_length=256)]
PageLimit = Annotated[int, Query(ge=1, le=100)]
Cursor = Annotated[str | None, Query(pattern=r"^([0-9]{14}-[0-9a-f]{12,32})?$")]
