"""Every third-party package that the library imports is declared in pyproject.toml."""

import ast
import sys
import tomllib
from functools import cache
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
LIBRARY = ROOT / "layers/rillet"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# These subpackages run only on a developer's machine.
LOCAL_PACKAGES = {"local", "testing"}
get_distributions_by_package = cache(metadata.packages_distributions)


def parse_names(requirements):
    return {canonicalize_name(Requirement(requirement).name) for requirement in requirements}


def iterate_imports(path):
    """Yield the dotted name of each absolute import, including function-level ones."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@cache
def list_modules(distribution):
    files = (file for file in metadata.files(distribution) if file.suffix == ".py")
    return {".".join(file.with_suffix("").parts).removesuffix(".__init__") for file in files}


def find_distribution(imported_name):
    """Several distributions share a namespace package, so the longest module name decides."""
    package = imported_name.partition(".")[0]
    candidates = get_distributions_by_package().get(package, [package])
    while len(candidates) > 1 and imported_name:
        candidates = [c for c in candidates if imported_name in list_modules(c)] or candidates
        imported_name = imported_name.rpartition(".")[0]
    return canonicalize_name(candidates[0])


def test_namespace_package_resolves_to_its_distribution():
    assert find_distribution("langgraph.prebuilt.ToolNode") == "langgraph-prebuilt"
    assert find_distribution("langgraph.graph.StateGraph") == "langgraph"
    assert find_distribution("jwt") == "pyjwt"


def test_every_imported_distribution_is_declared():
    required = parse_names(PROJECT["dependencies"])
    extras = {name: parse_names(items) for name, items in PROJECT["optional-dependencies"].items()}
    undeclared, imported = set(), set()
    for path in LIBRARY.rglob("*.py"):
        relative_path = path.relative_to(LIBRARY)
        is_local = relative_path.parts[0] in LOCAL_PACKAGES
        declared = required | (extras["local"] if is_local else set())
        for name in iterate_imports(path):
            if name.partition(".")[0] not in {"rillet", *sys.stdlib_module_names}:
                imported.add(distribution := find_distribution(name))
                if distribution not in declared:
                    undeclared.add((relative_path.as_posix(), distribution))
    assert {"fastapi", "moto"} <= imported
    assert undeclared == set()
