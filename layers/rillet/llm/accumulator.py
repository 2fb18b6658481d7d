"""Accumulates one streamed response, from either API."""

from collections.abc import Callable, Collection
from typing import Any

from rillet.json_utils import normalize_surrogates
from rillet.llm.finish_reasons import COMPLETE_REASONS, TRUNCATED_REASONS
from rillet.llm.inline_tags import InlineTagParser
from rillet.llm.listener import StreamCallbacks
from rillet.llm.tool_calls import MAX_CALLS, ToolCallAssembler

MAX_CHARACTERS = 1_000_000


class _TextBuffer:
    """Stores and forwards deltas, joining a surrogate pair that is split between two."""

    def __init__(self, on_delta: Callable[[str], None]) -> None:
        self._on_delta = on_delta
        self._deltas: list[str] = []
        self._high_surrogate = ""

    def __str__(self) -> str:
        return "".join(self._deltas)

    def append(self, text: str) -> None:
        if self._high_surrogate or not text.isascii():
            text, self._high_surrogate = self._high_surrogate + text, ""
            if "\ud800" <= text[-1] <= "\udbff":
                text, self._high_surrogate = text[:-1], text[-1]
            text = normalize_surrogates(text)
        if text:
            self._deltas.append(text)
            self._on_delta(text)

    def pop_text(self) -> str:
        text, self._deltas, self._high_surrogate = str(self), [], ""
        return text


class ResponseAccumulator:
    def __init__(self, callbacks: StreamCallbacks, tool_names: Collection[str]) -> None:
        self.text = _TextBuffer(callbacks.on_text)
        self.reasoning = _TextBuffer(callbacks.on_reasoning)
        self.tool_calls = ToolCallAssembler(tool_names)
        self.opaque_fields: dict[str, Any] = {}
        self.finish_reason: str | None = None
        self.usage: dict[str, Any] = {}
        """What the provider reported, with the keys of LangChain's `UsageMetadata`."""
        self.character_count = 0
        self.is_accepted = False
        """Whether the provider accepted the request, and so charges for it."""
        self.is_reasoning = True
        """Whether the model may be reasoning, which many do without sending anything."""
        self._on_retract = callbacks.on_retract
        on_end_tag = self._move_text_to_reasoning if callbacks.on_retract else None
        self._parser = InlineTagParser(
            self.text.append, self.reasoning.append, on_end_tag, tool_names
        )

    @property
    def exceeds_limits(self) -> bool:
        return self.character_count > MAX_CHARACTERS or len(self.tool_calls) > MAX_CALLS

    def add_text(self, delta: str) -> None:
        if delta:
            self.character_count += len(delta)
            self.is_reasoning = False
            self._parser.add_delta(delta)

    def add_reasoning(self, delta: str) -> None:
        if delta:
            self.character_count += len(delta)
            self.is_reasoning = True
            self._parser.ignore_unmatched_end_tags()  # This server separates reasoning itself.
            self.reasoning.append(delta)

    def add_call_fragment(self, fragment: dict[str, Any]) -> None:
        if not self.exceeds_limits:
            self.is_reasoning = False
            self.character_count += self.tool_calls.add_fragment(fragment)

    def set_finish_reason(self, reason: str) -> None:
        if self.finish_reason is None or self.finish_reason in COMPLETE_REASONS:
            self.finish_reason = reason

    def close(self) -> None:
        """Flush buffered text. Inline calls count only if there are no native calls."""
        self._parser.close()
        inline_calls = self._parser.call_bodies
        if withheld := "".join(self._parser.withheld_deltas):
            body = withheld.strip().removeprefix("```json").removesuffix("```")
            has_arguments = '"arguments"' in body or '"parameters"' in body
            is_example = "\n```" in body  # Prose follows the code fence.
            if not is_example and (has_arguments or self.finish_reason in TRUNCATED_REASONS):
                inline_calls = [body]
            else:
                self.text.append(withheld)
        if not self.tool_calls:
            for text in inline_calls:
                self.tool_calls.add_inline_call(normalize_surrogates(text))

    def _move_text_to_reasoning(self) -> None:
        if (text := self.text.pop_text()) and self._on_retract:
            self._on_retract()
            self.reasoning.append(text)
