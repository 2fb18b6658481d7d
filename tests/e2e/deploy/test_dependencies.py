"""A project's dependencies, resolved with Rillet's against the package index."""

import sys

import pytest

from rillet.agents.langgraph_config import read_langgraph_config
from rillet.errors import SetupError
from rillet.local.build import installer
from rillet.local.build.function_code import list_excluded_paths
from rillet.local.build.requirements import Requirements, read_toml
from rillet.local.build.resolver import resolve_requirements
from rillet.local.build.target import Target
from rillet.local.layers import PINS_DIRECTORY
from tests.support.project_files import read_tree, write_langgraph_project, write_tree

PINS_FILE = PINS_DIRECTORY / "agent.txt"
TARGET = Target(sys.executable, "arm64")
PEP_621 = '[project]\nname = "agent"\nversion = "1"\ndependencies = {}\n'
POETRY = """
[tool.poetry]
name = "agent"
version = "1"
package-mode = {}
[tool.poetry.dependencies]
python = "^3.11"
six = "~1.15"
langgraph-cli = "*"
[build-system]
requires = ["poetry-core"]
build-backend = "poetry.core.masonry.api"
"""
HATCH = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
SPECIFIERS = ["six==1.15.0", "langgraph-cli[inmem]"]


@pytest.fixture
def resolve(tmp_path):
    def resolve(files, **config):
        project = write_langgraph_project(tmp_path / "my project", files, **config)
        requirements = Requirements.from_config(read_langgraph_config(project))
        resolution = resolve_requirements(requirements, PINS_FILE, TARGET, tmp_path)
        packages = read_toml(resolution.lock_file)["packages"]
        return {p["name"]: p["version"] for p in packages}, "\n".join(resolution.notices)

    return resolve


def format_lock(**versions):
    return "".join(f'[[package]]\nname = "{n}"\nversion = "{v}"\n' for n, v in versions.items())


@pytest.mark.parametrize(
    ("files", "packages"),
    [
        ({"pyproject.toml": PEP_621.format(SPECIFIERS)}, []),
        ({"pyproject.toml": PEP_621.format(SPECIFIERS) + "[tool.uv]\npackage = false"}, []),
        ({"pyproject.toml": POETRY.format("true")}, []),
        ({"pyproject.toml": POETRY.format("false")}, []),
        ({"requirements.txt": "\r\n".join(SPECIFIERS).encode("utf-16")}, []),
        ({}, SPECIFIERS),
    ],
    ids=["package", "application", "poetry", "poetry application", "requirements", "names"],
)
def test_each_declaration_is_resolved_without_development_packages(resolve, files, packages):
    versions, notices = resolve(files, dependencies=[".", *packages])
    assert versions["six"] == "1.15.0"
    assert not versions.keys() & {"langgraph-cli", "langgraph-api", "typer"}
    assert notices == "Omitted development-only packages: langgraph-cli."


def test_project_without_requirements_gets_rillets_pins(resolve):
    pins = {line for line in PINS_FILE.read_text().splitlines() if not line.startswith("#")}
    assert set(map("==".join, resolve({})[0].items())) == pins


def test_locked_version_wins_within_rillets_bounds(resolve):
    lock = format_lock(tenacity="9.0.0", langgraph="0.6.0", six="1.15.0", unused="1")
    versions, notices = resolve({"poetry.lock": lock, "requirements.txt": "six"})
    assert (versions["tenacity"], versions["six"]) == ("9.0.0", "1.15.0")
    assert "unused" not in versions
    assert notices.startswith(f"Using langgraph {versions['langgraph']}, not the locked 0.6.0: Ril")


def test_lock_that_a_transitive_bound_excludes_is_replaced_alone(resolve):
    versions, notices = resolve({"poetry.lock": format_lock(tenacity="9.0.0", anyio="1.0.0")})
    assert versions["tenacity"] == "9.0.0"
    assert "not the locked 1.0.0: another requirement excludes it" in notices


def test_conflict_names_both_requirements(resolve):
    with pytest.raises(SetupError, match=r"(?s)langgraph==0\.6\.0.*Rillet requires langgraph<"):
        resolve({"requirements.txt": "langgraph==0.6.0"})


def test_local_packages_are_installed_with_data_and_metadata_but_no_secret(tmp_path):
    library = {
        "pyproject.toml": '[project]\nname = "library"\nversion = "2"\n' + HATCH,
        "library/__init__.py": "",
        "library/prompt.txt": "data",
        "library/.env": "secret-value",
    }
    write_tree(tmp_path / "library", library)
    write_tree(tmp_path / "scripts", {"formatting.py": "", ".env": "secret-value"})
    sources = '[tool.uv.sources]\nlibrary = { path = "../library", editable = true }\n'
    files = {
        "pyproject.toml": PEP_621.format(["library"]) + HATCH + sources,
        "requirements.txt": "-e .",
        "src/agent/keys.txt": "secret-value",
    }
    project = write_langgraph_project(
        tmp_path / "project", files, dependencies=[".", "../scripts"], env="src/agent/keys.txt"
    )
    before, config, site = read_tree(project), read_langgraph_config(project), tmp_path / "site"
    excluded_paths = list_excluded_paths(config, site)

    installer.copy_external_sources(config, site, excluded_paths)
    names = installer.install_requirements(
        Requirements.from_config(config), PINS_FILE, TARGET, site, excluded_paths
    )

    local_files = ("formatting.py", "library/prompt.txt", "library-2.dist-info", "agent/graph.py")
    assert [name for name in local_files if not (site / name).exists()] == []
    assert not [*site.rglob(".env"), *site.glob("agent/keys.txt"), *site.glob("*.pth")]
    installer.remove_shadowed_packages(config, site, names)
    assert [path.name for path in site.glob("agent*")] == ["agent-1.dist-info"]
    assert read_tree(project) == before
