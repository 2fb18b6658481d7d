"""A run's text and reasoning, split into the separate parts that AG-UI and the AI SDK show."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from rillet import events
from rillet.threads.run_record import TextBuffer

type PartType = Literal["text", "reasoning"]


@dataclass(eq=False)
class ContentPart:
    id: str
    type: PartType
    buffer: TextBuffer = field(default_factory=TextBuffer)

    @property
    def text(self) -> str:
        return self.buffer.getvalue()


class ContentParts:
    def __init__(self, run_id: str = "") -> None:
        self.run_id = run_id
        self._parts: list[ContentPart] = []
        self._counts = Counter[PartType]()

    def start_part(self, part_type: PartType) -> ContentPart:
        """The id is the same in a replay, and is reused if the part is retracted."""
        self._counts[part_type] += 1
        part = ContentPart(f"{self.run_id}-{part_type}-{self._counts[part_type]}", part_type)
        self._parts.append(part)
        return part

    def apply_reset(self, reset: events.ResetEvent) -> list[ContentPart]:
        """Return the parts that were shortened."""
        remaining = {"text": reset.keep, "reasoning": reset.keep_reasoning}
        shortened = []
        for part in self._parts:
            if part.buffer.length > remaining[part.type]:
                shortened.append(part)
            remaining[part.type] -= part.buffer.shorten(remaining[part.type])
        emptied = {part for part in shortened if not part.text}
        self._parts = [part for part in self._parts if part not in emptied]
        self._counts = Counter(part.type for part in self._parts)
        return shortened


def get_part_type(event: events.TextEvent) -> PartType:
    return "text" if isinstance(event, events.MessageEvent) else "reasoning"
