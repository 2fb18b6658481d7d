import pytest
from packaging.requirements import Requirement

from rillet.agents.langgraph_config import read_langgraph_config
from rillet.errors import SetupError
from rillet.local.build.poetry import convert_constraint, convert_dependencies
from rillet.local.build.requirements import Requirements
from tests.support.project_files import write_langgraph_project, write_tree

UV_LOCK = """
[[package]]
name = "agent"
version = "1"
source = { editable = "." }
[[package]]
name = "forked"
version = "1"
source = { registry = "r" }
resolution-markers = ["python_full_version >= '3.12'"]
[[package]]
name = "forked"
version = "2"
source = { registry = "r" }
resolution-markers = ["sys_platform == 'win32'"]
[[package]]
name = "Old_Binary"
version = "3"
source = { registry = "r" }
wheels = [{ url = "old-3-cp311-cp311-manylinux_2_17_x86_64.whl" }]
"""


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [
        ("^1.2.3", ">=1.2.3,<2"),
        ("^0.2.3", ">=0.2.3,<0.3"),
        ("^0.0.3", ">=0.0.3,<0.0.4"),
        ("^0.0", ">=0.0,<0.1"),
        ("^1.0.0b2", ">=1.0.0b2,<2"),
        ("~1.2.3", ">=1.2.3,<1.3"),
        ("~1", ">=1,<2"),
        ("~=1.2", "~=1.2"),
        ("1.2.*", "==1.2.*"),
        (">= 1.2, < 1.5", ">=1.2,<1.5"),
        ("*", ""),
    ],
)
def test_poetry_constraint_is_converted(constraint, expected):
    assert ",".join(convert_constraint(constraint)) == expected


def test_poetry_tables_are_converted(tmp_path):
    dependencies = {
        "python": "^3.11",
        "a": {"version": "^1", "extras": ["x"], "python": "^3.11", "platform": "linux"},
        "b": {"version": "*", "optional": True},
        "c": {"git": "git@example.com:c.git", "tag": "v1"},
        "d": [{"path": "d"}],
    }
    expected = [
        "a[x]>=1,<2; sys_platform == 'linux' and python_version >= '3.11' and python_version < '4'",
        "c @ git+ssh://git@example.com/c.git@v1",
        f"d @ {tmp_path.as_uri()}/d",
    ]
    converted = convert_dependencies(dependencies, tmp_path)
    assert list(map(Requirement, converted)) == list(map(Requirement, expected))


@pytest.mark.parametrize("value", ["^1 || ^2", {"version": "1", "source": "private"}])
def test_unconvertible_poetry_dependency_is_rejected(tmp_path, value):
    with pytest.raises(SetupError, match="Poetry"):
        list(convert_dependencies({"a": value}, tmp_path))


@pytest.mark.parametrize("project_path", [".", "apps/agent"])
def test_lock_file_gives_the_versions_for_lambda(tmp_path, project_path):
    workspace = '[tool.uv.workspace]\nmembers = ["apps/*"]'
    write_tree(tmp_path, {"uv.lock": UV_LOCK, "pyproject.toml": workspace})
    config = read_langgraph_config(write_langgraph_project(tmp_path / project_path))
    requirements = Requirements.from_config(config)
    assert requirements.locked_versions == {"forked": "1", "old-binary": "3"}
    assert requirements.unusable_locks == {"old-binary"}


def test_invalid_pyproject_is_named(tmp_path):
    config = read_langgraph_config(write_langgraph_project(tmp_path, {"pyproject.toml": "["}))
    with pytest.raises(SetupError, match=r"pyproject\.toml is not valid TOML"):
        Requirements.from_config(config)
