"""Separates answer text from the reasoning and tool calls that some servers leave in it."""

import re
from collections.abc import Callable, Collection

_REASONING_START_TAGS = ("<think>", "<thinking>", "<thought>")
_REASONING_END_TAGS = ("</think>", "</thinking>", "</thought>")
_CALL_TAG = "<tool_call>"
_FIRST_CHARACTER = re.compile(r"\s*(\S)")
_MAX_BUFFERED_CHARACTERS = 200


class InlineTagParser:
    """A state machine whose output is independent of chunk boundaries.

    Each state consumes text and returns the remainder for the next state. Some chat templates
    put the reasoning start tag in the prompt, so the response has only the end tag. The parser
    then calls `on_unmatched_end_tag`: the text so far was reasoning.
    """

    def __init__(
        self,
        on_text: Callable[[str], None],
        on_reasoning: Callable[[str], None],
        on_unmatched_end_tag: Callable[[], None] | None,
        tool_names: Collection[str],
    ) -> None:
        self.call_bodies: list[str] = []
        """The body of each tool-call block. That of an unclosed block is empty."""
        self.withheld_deltas: list[str] = []
        """The deltas of a response that starts like an untagged call of an offered tool."""
        self._on_text = on_text
        self._on_reasoning = on_reasoning
        self._on_unmatched_end_tag = on_unmatched_end_tag
        function_tags = (f"<function={name}>" for name in tool_names)
        self._call_tags = (_CALL_TAG, *function_tags) if tool_names else ()
        self._untagged_call_prefixes = tuple(
            f'{fence}{{"name":"{name}"' for name in tool_names for fence in ("", "```json")
        )
        self._state: Callable[[str], str] = self._parse_start
        self._buffer = ""
        self._end_tag = ""
        self._call_deltas: list[str] = []
        self._backtick_count = 0
        self._last_character = ""
        self._has_reasoning = False

    def add_delta(self, text: str) -> None:
        text, self._buffer = self._buffer + text, ""
        while text:
            text = self._state(text)

    def close(self) -> None:
        buffer, self._buffer = self._buffer, ""
        if self._state == self._parse_call or buffer.strip() in self._call_tags:
            self.call_bodies.append("")
        elif buffer and self._state == self._parse_reasoning:
            self._on_reasoning(buffer)
        elif buffer.strip():
            self._on_text(buffer)

    def ignore_unmatched_end_tags(self) -> None:
        self._on_unmatched_end_tag = None

    def _parse_start(self, text: str) -> str:
        stripped = text.lstrip()
        for start_tag, end_tag in zip(_REASONING_START_TAGS, _REASONING_END_TAGS, strict=True):
            if stripped.startswith(start_tag):
                self._state, self._end_tag = self._parse_reasoning, end_tag
                return stripped.removeprefix(start_tag)
        if self._has_reasoning:
            text = stripped
        compact = "".join(stripped[:_MAX_BUFFERED_CHARACTERS].split())
        if compact.startswith(self._untagged_call_prefixes):
            self._state = self._withhold_text
            return text
        is_undecided = any(tag.startswith(stripped) for tag in _REASONING_START_TAGS) or any(
            prefix.startswith(compact) for prefix in self._untagged_call_prefixes
        )
        if is_undecided and len(text) < _MAX_BUFFERED_CHARACTERS:
            self._buffer = text
            return ""
        if stripped.startswith(("{", "[")):  # In JSON, a tag is part of a string.
            self.ignore_unmatched_end_tags()
        self._state = self._parse_answer
        return text

    def _parse_reasoning(self, text: str) -> str:
        reasoning, end_tag, remainder = self._partition_text(text, (self._end_tag,))
        if reasoning:
            self._on_reasoning(reasoning)
        if end_tag:
            self._end_reasoning()
        return remainder

    def _end_reasoning(self) -> None:
        self._state, self._has_reasoning = self._parse_start, True
        self.ignore_unmatched_end_tags()

    def _parse_answer(self, text: str) -> str:
        if "<" not in text:
            self._emit_text(text)
            return ""
        tags = self._call_tags
        if self._on_unmatched_end_tag:
            tags += _REASONING_START_TAGS + _REASONING_END_TAGS
        answer, tag, remainder = self._partition_text(text, tags)
        self._emit_text(answer)
        # A tag in code, or within a sentence, is only mentioned.
        in_code = self._backtick_count % 2
        if tag in self._call_tags and not in_code:
            return self._start_call(tag, remainder)
        is_mentioned = in_code or self._last_character in (" ", '"', "'")
        if tag in _REASONING_END_TAGS and self._on_unmatched_end_tag and not is_mentioned:
            self._on_unmatched_end_tag()
            self.call_bodies.clear()
            self._end_reasoning()
            return remainder
        if tag in _REASONING_START_TAGS:
            self.ignore_unmatched_end_tags()
        self._emit_text(tag)
        return remainder

    def _start_call(self, tag: str, remainder: str) -> str:
        match = _FIRST_CHARACTER.match(remainder)
        if not match and len(remainder) < _MAX_BUFFERED_CHARACTERS:
            self._buffer = tag + remainder
            return ""
        if match and match[1] in "{<":
            # A `<function=...>` block keeps its tag, so it is invalid JSON and causes a retry.
            self._call_deltas = [] if tag == _CALL_TAG else [tag]
            self._end_tag = "</tool_call>" if tag == _CALL_TAG else "</function>"
            self._state = self._parse_call
        else:
            self._emit_text(tag)
        return remainder

    def _parse_call(self, text: str) -> str:
        body, end_tag, remainder = self._partition_text(text, (self._end_tag,))
        self._call_deltas.append(body)
        if end_tag:
            self.call_bodies.append("".join(self._call_deltas))
            self._state = self._parse_answer
        return remainder

    def _withhold_text(self, text: str) -> str:
        self.withheld_deltas.append(text)
        return ""

    def _emit_text(self, text: str) -> None:
        if text:
            self._backtick_count += text.count("`")
            self._last_character = text[-1]
            self._on_text(text)

    def _partition_text(self, text: str, tags: tuple[str, ...]) -> tuple[str, str, str]:
        """Partition at the first of `tags`. Buffer a suffix that may be the start of one."""
        if matches := [(index, tag) for tag in tags if (index := text.find(tag)) >= 0]:
            return text.partition(min(matches)[1])
        if (index := text.rfind("<")) >= 0 and any(tag.startswith(text[index:]) for tag in tags):
            text, self._buffer = text[:index], text[index:]
        return text, "", ""
