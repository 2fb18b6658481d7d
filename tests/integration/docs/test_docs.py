"""The docs: examples run and links resolve."""

import inspect
import re
import sys
import types
from pathlib import Path

import pytest

from rillet import Agent

ROOT = Path(__file__).parents[3]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def compile_examples(page):
    """Yield each Python block of `page`, compiled with the line numbers that it has there."""
    text = page.read_text()
    for block in re.finditer(r"(?ms)^```python\n(.*?)^```", text):
        padding = "\n" * text.count("\n", 0, block.start(1))
        yield compile(padding + block[1], str(page), "exec")


def get_anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "\n```python\n" in page.read_text()],
    ids=lambda page: page.name,
)
def test_examples_run(page, serve, scripted_model, monkeypatch, request):
    monkeypatch.setenv("OPENAI_BASE_URL", scripted_model.url)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for code in compile_examples(page):
        before = dict(vars(module))
        exec(code, vars(module))
        for name, value in list(vars(module).items()):
            if value is before.get(name):
                continue
            if name.startswith("test_"):
                scripted_model.reset()
                value(*map(request.getfixturevalue, inspect.signature(value).parameters))
            elif isinstance(value, Agent) and not value.mcp:  # MCP examples name external servers.
                done_event = serve(value).chat("Title: Dune. Rating: 8.")[-1]
                assert done_event["reason"] == "completed"


def test_example_failure_reports_its_line_in_the_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Title\n\n```python\nx = 0\n```\n\n```python\n\n1 / 0\n```\n")
    with pytest.raises(ZeroDivisionError) as error:
        for code in compile_examples(page):
            exec(code, {})
    assert error.traceback[-1].lineno + 1 == 9


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in get_anchors(target), link


def test_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    paths = [page.relative_to(ROOT) for page in PAGES if page.name != "README.md"]
    assert [path for path in paths if f"]({path})" not in readme] == []
