import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rillet.agents.langgraph_config import read_langgraph_config
from rillet.errors import SetupError
from rillet.local.build.function_code import build_function_code, list_excluded_paths
from rillet.local.build.source_files import SourceTree
from tests.support.project_files import read_tree, write_langgraph_project, write_tree

SECRET = "KEY=secret-value"
PATHS = ["a", "b.log", "d/a", "d/b.log", "d/e/a", "d/e/c", "e/c"]
PATTERNS = st.lists(
    st.builds(
        str.__add__,
        st.sampled_from(["", "!"]),
        st.sampled_from(
            [
                *("a", "/a", "*.log", "d/", "e/", "e", "d/*", "**/c", "d/**", "*", "*/", "**/"),
                *("d/**/a", "[^a]", "[a-c]", "?.log  ", "\\a", "#a", "/", "", "d/**/"),
            ]
        ),
    ),
    max_size=4,
)


def build_code(project, output_directory):
    config = read_langgraph_config(project)
    excluded_paths = list_excluded_paths(config, output_directory)
    build_function_code(config, sys.executable, output_directory, excluded_paths)
    return read_tree(output_directory)


def list_source(root):
    return {path.relative_to(root).as_posix() for path in SourceTree(root).list_files()}


def test_code_has_source_data_and_bytecode_but_no_excluded_file(tmp_path):
    excluded = [
        *(".env", ".env.production", "src/agent/.env", "config/keys.txt", ".git/config", "uv.lock"),
        *("env3/pyvenv.cfg", "env3/lib/x.py", "ui/node_modules/x.js", ".rillet/data", "a.log"),
        *(".langgraph_api/x.pckl", ".aws-sam/x", "src/private/x.py", "out/AgentLayer/x.py"),
    ]
    files = {".gitignore": "*.log", "src/.gitignore": "private/", "src/agent/template.yaml": ""}
    project = write_langgraph_project(
        tmp_path, files | dict.fromkeys(excluded, SECRET), env="config/keys.txt"
    )
    for index, name in enumerate(["config/keys.txt", ".env", "src/private", "env3/lib/x.py", "."]):
        (project / f"link{index}").symlink_to(name)
    (project / "src/agent/graph.py").chmod(0o600)

    code = build_code(project, project / "out/AgentFunction")

    assert [name for name, content in code.items() if SECRET.encode() in content] == []
    assert {"src/agent/graph.py", "src/agent/template.yaml"} <= code.keys()
    bytecode = code[f"src/agent/__pycache__/graph.{sys.implementation.cache_tag}.pyc"]
    assert bytecode[4:8] == (1).to_bytes(4, "little") and b"/var/task/src/agent" in bytecode
    assert (project / "out/AgentFunction/src/agent/graph.py").stat().st_mode & 0o777 == 0o644


def test_inline_env_is_removed_from_the_deployed_config(tmp_path):
    project = write_langgraph_project(tmp_path / "project", env={"KEY": "secret-value"})
    assert "env" not in json.loads(build_code(project, tmp_path / "code")["langgraph.json"])


def test_graph_outside_the_project_is_referenced_by_module(tmp_path):
    write_tree(tmp_path, {"shared/__init__.py": "", "shared/flows.py": ""})
    project = write_langgraph_project(
        tmp_path / "project", dependencies=["../shared"], graphs={"a": "../shared/flows.py:graph"}
    )
    document = json.loads(build_code(project, tmp_path / "code")["langgraph.json"])
    assert document["graphs"] == {"a": {"path": "shared.flows:graph"}}


def test_ignored_graph_file_fails_the_build(tmp_path):
    project = write_langgraph_project(tmp_path / "project", {".gitignore": "graph.py"})
    with pytest.raises(SetupError, match=r"graph\.py.*\.gitignore"):
        build_code(project, tmp_path / "code")


@pytest.mark.parametrize(("pattern", "expected"), [("*.log", {"a"}), ("*", {"a", "b.log"})])
def test_repository_rules_apply_unless_they_ignore_the_project(tmp_path, pattern, expected):
    write_tree(tmp_path, {".git/HEAD": "", ".gitignore": pattern, "p/a": "", "p/b.log": ""})
    assert list_source(tmp_path / "p") == expected


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    directory = write_tree(tmp_path_factory.mktemp("repository"), dict.fromkeys(PATHS, ""))
    subprocess.run(["git", "init", "--quiet"], cwd=directory, check=True)
    return directory


@settings(max_examples=60)
@given(outer=PATTERNS, inner=PATTERNS)
def test_ignore_rules_agree_with_git(repository, outer, inner):
    write_tree(repository, {".gitignore": "\n".join(outer), "d/.gitignore": "\n".join(inner)})
    command = ["git", "ls-files", "--others", "--exclude-per-directory=.gitignore"]
    expected = subprocess.check_output(command, cwd=repository, text=True).split()
    assert list_source(repository) == set(expected)
