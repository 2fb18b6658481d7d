"""Markdown articles, split into passages at their headings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

MAX_PASSAGE_CHARACTERS = 1500
FRONT_MATTER = re.compile(r"\A---\n\w+:.*?\n---\n", re.DOTALL)
MARKDOWN = MarkdownIt("commonmark").disable("inline")


@dataclass(frozen=True)
class Passage:
    article: str
    heading: str
    text: str


def load_passages(directory: Path) -> list[Passage]:
    passages: list[Passage] = []
    for path in sorted(directory.rglob("[!.]*")):
        if path.suffix.lower() in (".md", ".markdown"):
            name = path.relative_to(directory).as_posix()
            try:
                passages += split_article(name, path.read_text(encoding="utf-8-sig"))
            except UnicodeDecodeError as error:
                raise UnicodeError(f"The article {name} is not UTF-8. Save it as UTF-8.") from error
    return passages


def split_article(article: str, text: str) -> Iterator[Passage]:
    text = re.sub("[\u00a0\u3000]", " ", text)  # After a #, only a plain space makes a heading.
    lines = [line.rstrip() for line in FRONT_MATTER.sub("", text).split("\n")]
    tokens = MARKDOWN.parse("\n".join(lines))
    headings: dict[str, str] = {}  # The enclosing headings, by tag: h1, h2...
    start = 0
    for index, token in enumerate(tokens):
        if token.type == "heading_open" and token.map:
            yield from split_section(article, headings, lines[start : token.map[0]])
            headings = {tag: title for tag, title in headings.items() if tag < token.tag}
            headings[token.tag] = tokens[index + 1].content
            start = token.map[1]
    yield from split_section(article, headings, lines[start:])


def split_section(article: str, headings: dict[str, str], lines: list[str]) -> Iterator[Passage]:
    """Split a long section at a paragraph, line or word boundary, in that order of preference."""
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(lines))
    quantifier = f"{{1,{MAX_PASSAGE_CHARACTERS}}}"
    for chunk in re.findall(
        rf"(?s).{quantifier}\Z|.{quantifier}\n\n|.{quantifier}[\n。]|.{quantifier}\s|.{quantifier}",
        text,
    ):
        if chunk.strip():
            yield Passage(article, " > ".join(headings.values()), chunk.strip())
