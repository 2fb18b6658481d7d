"""Keeps the numbering of a task's interrupts and subgraphs stable when tool calls are replayed.

LangGraph numbers them in the order in which they start. A replayed call starts none, so a later
call would receive its resume value, or continue from its subgraph's checkpoint. Each index that a
call takes is therefore logged, and stays reserved for that call.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from rillet.execution.tool_executor import get_stored_field
from rillet.graph.suspension import current_tool_call
from rillet.graph.tools.compat import Counter, wrap_task_counters
from rillet.threads.keys import compute_digest
from rillet.threads.run_record import ToolCallState

_FIELD_NAME = "counter_indexes"


class TaskCounters:
    def __init__(
        self, logged_calls: Iterable[ToolCallState], store_field: Callable[[str, str, Any], None]
    ) -> None:
        """`store_field` takes a call's id, a field's name and its value, on any thread."""
        self._store_field = store_field
        self._lock = threading.Lock()
        self._scratchpads: dict[int, object] = {}  # The reference keeps each `id` unique.
        self._indexes_by_call = defaultdict[str, dict[str, list[int]]](dict)
        for state in logged_calls:
            if indexes := get_stored_field(state, _FIELD_NAME):
                self._indexes_by_call[state.event.id] = indexes

    def register_task(self, namespace: str, scratchpad: object) -> None:
        with self._lock:
            if id(scratchpad) not in self._scratchpads:
                self._scratchpads[id(scratchpad)] = scratchpad
                wrap_task_counters(scratchpad, partial(self._take_index, namespace))

    def _take_index(self, namespace: str, counter_name: str, counter: Counter) -> int:
        key, call = compute_digest(namespace, counter_name)[:12], current_tool_call.get()
        with self._lock:
            if not call or call.task_path != namespace:
                return self._take_unreserved_index(key, counter)
            indexes_by_key = self._indexes_by_call[call.id]
            indexes, ordinal = indexes_by_key.get(key, []), call.counter_uses[key]
            call.counter_uses[key] += 1
            if ordinal == len(indexes):
                indexes_by_key[key] = [*indexes, self._take_unreserved_index(key, counter)]
                self._store_field(call.id, _FIELD_NAME, dict(indexes_by_key))
            return indexes_by_key[key][ordinal]

    def _take_unreserved_index(self, key: str, counter: Counter) -> int:
        reserved = {i for indexes in self._indexes_by_call.values() for i in indexes.get(key, ())}
        return next(index for index in iter(counter, None) if index not in reserved)
