import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from rillet.local.layers import PINS_DIRECTORY
from tests.e2e.deploy.commands import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
GROUPS, PROJECT = PYPROJECT["dependency-groups"], PYPROJECT["project"]
DEV = ROOT / "requirements-dev.txt"
REQUIREMENTS_BY_PIN_FILE = {
    DEV: PROJECT["dependencies"] + PROJECT["optional-dependencies"]["local"] + GROUPS["dev"],
    PINS_DIRECTORY / "agent.txt": [
        line for line in PROJECT["dependencies"] if not line.startswith("typer")
    ],
    PINS_DIRECTORY / "tool.txt": GROUPS["tool-layer"],
    PINS_DIRECTORY / "mcp.txt": GROUPS["mcp-layer"],
}


def read_pins(file):
    lines = [line.split()[0] for line in file.read_text().splitlines() if line[0] != "#"]
    return {tuple(line.split("==")) for line in lines}


@pytest.mark.parametrize("file", REQUIREMENTS_BY_PIN_FILE, ids=lambda file: file.name)
def test_pins_satisfy_pyproject_and_are_the_tested_versions(file):
    versions = dict(read_pins(file))
    for requirement in map(Requirement, REQUIREMENTS_BY_PIN_FILE[file]):
        version = versions.get(canonicalize_name(requirement.name))
        assert version and version in requirement.specifier, f"Run `make lock` for {requirement}."
    assert read_pins(file) <= read_pins(DEV), "Run `make lock`."
