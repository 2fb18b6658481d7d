"""Edits block-style YAML as text, so that comments and formatting are preserved."""

import re
import textwrap
from typing import Any, NamedTuple

import yaml

from rillet.errors import SetupError

# Each edit parses the text again, and libyaml is ten times faster.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Span(NamedTuple):
    """The whole lines of one mapping entry or sequence item."""

    start: int
    end: int
    column: int


class TemplateEditor:
    """A path is dot-separated. In a sequence, a segment is an index."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._root: Any = yaml.compose(text, _LOADER)

    def remove(self, *paths: str) -> None:
        """Remove each entry, with the comment lines directly above it."""
        self._splice([(self._find_span(path, with_comments=True), "") for path in paths])

    def remove_preceding(self, path: str) -> None:
        """Remove everything in the parent of the entry at `path` that precedes that entry."""
        start = self.text.index("\n", self._find_span(path.rpartition(".")[0]).start) + 1
        self._splice([(_Span(start, self._find_span(path).start, 0), "")])

    def replace(self, path: str, block: str) -> None:
        """Replace the entry, and the comment lines directly above it."""
        self._splice([(self._find_span(path, with_comments=True), block)])

    def insert_after(self, path: str, block: str) -> None:
        _, end, column = self._find_span(path)
        separator = "" if self.text[end - 1] == "\n" else "\n"
        self._splice([(_Span(end, end, column), separator + block)])

    def _splice(self, edits: list[tuple[_Span, str]]) -> None:
        text = self.text
        for (start, end, column), block in sorted(edits, reverse=True):
            block = textwrap.indent(block, " " * column).replace("\n", self._newline)
            before, after = text[:start], text[end:]
            if not block and before.endswith(self._newline * 2) and not after[:1].strip("\r\n"):
                before = before.removesuffix(self._newline)
            text = before + block + after
        self.text = text
        self._root = yaml.compose(text, _LOADER)

    def _find_nodes(self, path: str) -> tuple[yaml.Node, yaml.Node]:
        """Return the key and the value. A sequence item is both."""
        key = node = self._root
        for segment in path.split("."):
            if getattr(node, "flow_style", True):
                raise SetupError(
                    f"Cannot edit {path} in template.yaml: it is not block-style YAML."
                )
            if isinstance(node, yaml.MappingNode):
                entries = [entry for entry in node.value if entry[0].value == segment]
            else:
                entries = [(item, item) for i, item in enumerate(node.value) if str(i) == segment]
            if not entries:
                raise SetupError(f"template.yaml has no {path}.")
            key, node = entries[0]
        return key, node

    def _find_span(self, path: str, *, with_comments: bool = False) -> _Span:
        # The end marks of nodes are unusable: they include trailing comments, and skip aliases.
        key, value = self._find_nodes(path)
        lines = re.findall("[^\n\x85\u2028\u2029]*(?:[\n\x85\u2028\u2029]|$)", self.text)
        first = last = key.start_mark.line
        column = _get_indentation(lines[first])
        for number in range(first + 1, len(lines)):
            line = lines[number]
            is_own_item = key is not value and line.startswith(" " * column + "- ")
            if line.strip() and (_get_indentation(line) > column or is_own_item):
                last = number
            elif line.strip() and not line.lstrip().startswith("#"):
                break
        while with_comments and first and lines[first - 1].startswith(" " * column + "#"):
            first -= 1
        return _Span(sum(map(len, lines[:first])), sum(map(len, lines[: last + 1])), column)


def _get_indentation(line: str) -> int:
    return len(line) - len(line.lstrip(" "))
