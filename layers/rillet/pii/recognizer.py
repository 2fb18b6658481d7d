"""The interface that every recognizer implements."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple, Protocol

from rillet.errors import RilletError

_CONTEXT_LENGTH = 48


class Confidence(Enum):
    # The policy's strategy applies.
    CONFIDENT = auto()
    # The value may be ordinary data, so it is tokenized, and restored for the user and any tool.
    AMBIGUOUS = auto()
    # Only the format matches, so the match applies only if the vault contains the value.
    FORMAT_ONLY = auto()

    @classmethod
    def from_evidence(cls, evidence: object) -> Confidence:
        return cls.CONFIDENT if evidence else cls.AMBIGUOUS


class DetectorTimeoutError(RilletError):
    def __init__(self, entity_type: str) -> None:
        super().__init__(
            "detector_too_slow",
            f"The text could not be checked for {entity_type} in time. Bound the quantifiers in"
            " that detector's pattern, as in {1,64} for +.",
        )
        self.entity_type = entity_type


class EntityMatch(NamedTuple):
    entity_type: str
    start: int
    end: int
    confidence: Confidence = Confidence.CONFIDENT
    # The span that the pattern consumed, if it differs from the value's.
    extent: tuple[int, int] | None = None


class Recognizer(Protocol):
    """Scans left to right, so that a scan can restart at any offset outside a match."""

    def find_matches(
        self, text: str, start: int, stop: int, json_key: str
    ) -> Iterator[EntityMatch]:
        """Yield at least the matches that begin in `text[start:stop]`."""

    def find_stable_offset(self, text: str, start: int) -> int:
        """Return the offset before which appended text cannot create or change a match."""


def get_preceding_text(text: str, offset: int, json_key: str) -> str:
    """Return the context before `offset`. `json_key` counts as a label before `text`."""
    if offset >= _CONTEXT_LENGTH:
        return text[offset - _CONTEXT_LENGTH : offset]
    return f"{json_key}: {text[:offset]}"[-_CONTEXT_LENGTH:] if json_key else text[:offset]
