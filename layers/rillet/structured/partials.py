"""Emits snapshots of a JSON document while it streams."""

from collections.abc import Callable
from typing import Any

from rillet.events import Event, PartialEvent, ResetEvent
from rillet.structured.json_repair import JsonRepairParser

_GROWTH_FACTOR = 1.1  # All snapshots total about eleven times the document, at any size.


class PartialEmitter:
    def __init__(self, root_types: tuple[type, ...], send_event: Callable[[Event], None]) -> None:
        self._root_types = root_types
        self._send_event = send_event
        self._snapshot: Any = None
        self.reset()

    def reset(self) -> None:
        """Discard the text so far, and retract its snapshots."""
        self.retract_unless_extended_by(None)
        self._parser = JsonRepairParser(self._root_types)
        self._deltas: list[str] = []
        self._length = 0
        self._next_snapshot_length = 0.0

    def add_delta(self, delta: str) -> None:
        self._deltas.append(delta)
        self._length += len(delta)
        if self._length < self._next_snapshot_length:
            return
        self._next_snapshot_length = self._length * _GROWTH_FACTOR
        self._deltas = ["".join(self._deltas)]
        value = self._parser.parse_partial(self._deltas[0])
        if value and value != self._snapshot and _extends(value, self._snapshot):
            self._snapshot = value
            self._send_event(PartialEvent(data=value))

    def retract_unless_extended_by(self, value: Any) -> None:
        if not _extends(value, self._snapshot):
            self._snapshot = None
            self._send_event(ResetEvent(keep=0))


def _extends(new: Any, old: Any) -> bool:
    """Return whether `new` has every field and item of `old`."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(k in new and _extends(new[k], old[k]) for k in old)
    if isinstance(old, list):
        return (
            isinstance(new, list)
            and len(new) >= len(old)
            and all(map(_extends, new, old, strict=False))
        )
    return True
