"""The template that `rillet init` writes, and its container-image variant in the docs."""

import re

import pytest

from rillet.local.project_init import initialize_project
from rillet.local.template_editor import TemplateEditor
from tests.e2e.deploy.commands import ROOT, SAM, run
from tests.support.project_files import write_langgraph_project


@pytest.fixture
def project(tmp_path):
    store = {"index": {"dims": 1536, "embed": "openai:text-embedding-3-small"}}
    initialize_project(write_langgraph_project(tmp_path, store=store))
    return tmp_path


def apply_diff(text, diff):
    for hunk in re.split(r"(?m)^@@.*\n", diff)[1:]:
        lines = hunk.splitlines(keepends=True)
        before, after = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        assert text.count(before) == 1, hunk
        text = text.replace(before, after)
    return text


def test_template_with_a_vector_index_passes_sam_lint(project):
    assert "is a valid SAM Template" in run(SAM, "validate", "--lint", cwd=project)


def test_documented_image_variant_passes_sam_lint(project):
    editor = TemplateEditor((project / "template.yaml").read_text())
    editor.remove("Resources.AgentLayer", "Parameters.SnapStart", "Conditions.UsesSnapStart")
    [diff] = re.findall(r"(?ms)^```diff\n(.*?)^```", (ROOT / "docs/deploying.md").read_text())
    (project / "template.image.yaml").write_text(apply_diff(editor.text, diff))
    output = run(SAM, "validate", "--lint", "--template", "template.image.yaml", cwd=project)
    assert "is a valid SAM Template" in output
