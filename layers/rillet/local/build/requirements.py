"""Collects what a project declares: its requirements and its locked versions."""

import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from packaging.markers import Marker
from packaging.utils import canonicalize_name
from packaging.version import Version

from rillet.agents.langgraph_config import LangGraphConfig
from rillet.errors import SetupError
from rillet.local.build.poetry import convert_dependencies
from rillet.local.build.target import PYTHON_VERSION

_LOCK_FILE_NAMES = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml")
_PYTHON_TAG = f"cp{PYTHON_VERSION.replace('.', '')}"
_USABLE_WHEEL = re.compile(rf"-none-any\.whl|-(abi3|none|{_PYTHON_TAG})-manylinux")
_MARKER_VALUES = {
    "python_version": PYTHON_VERSION,
    "python_full_version": f"{PYTHON_VERSION}.0",
    "sys_platform": "linux",
    "platform_system": "Linux",
}


@dataclass
class Requirements:
    directory: Path
    """The working directory of uv, which reads its index settings there."""
    files: list[Path] = field(default_factory=list)
    """Each is a requirements file, or the pyproject.toml of a project that is not a package."""
    specifiers: list[str] = field(default_factory=list)
    locked_versions: dict[str, str] = field(default_factory=dict)
    unusable_locks: set[str] = field(default_factory=set)
    """The names whose locked version has wheels, but none for Lambda's Python."""

    @classmethod
    def from_config(cls, config: LangGraphConfig) -> Self:
        requirements = cls(config.root, specifiers=list(config.packages))
        directories = [dependency.directory for dependency in config.local_dependencies]
        # The root is last, so that its lock file has precedence.
        for directory in dict.fromkeys(
            [*(d for d in directories if d != config.root), config.root]
        ):
            requirements._add_directory(directory)
        return requirements

    def _add_directory(self, directory: Path) -> None:
        pyproject = read_toml(directory / "pyproject.toml")
        if is_package(directory):
            self.specifiers.append(directory.as_uri())
        else:
            if {"dependencies", "dynamic"} & pyproject.get("project", {}).keys():
                self.files.append(directory / "pyproject.toml")
            if "dependencies" not in pyproject.get("project", {}):
                poetry = pyproject.get("tool", {}).get("poetry", {})
                self.specifiers += convert_dependencies(poetry.get("dependencies", {}), directory)
        if (directory / "requirements.txt").is_file():
            self.files.append(directory / "requirements.txt")
        if lock_file := _find_lock_file(directory):
            for name, package in _read_locked_packages(lock_file):
                self.locked_versions[name] = package["version"]
                files = str([package.get("wheels"), package.get("files")])
                self.unusable_locks.discard(name)
                if ".whl" in files and not _USABLE_WHEEL.search(files):
                    self.unusable_locks.add(name)


def is_package(directory: Path) -> bool:
    """Return whether a wheel can be built from `directory`."""
    pyproject = read_toml(directory / "pyproject.toml")
    tools = pyproject.get("tool", {})
    declared = tools.get("uv", {}).get("package", tools.get("poetry", {}).get("package-mode"))
    if declared is not None:
        return bool(declared)
    has_layout = "project" in pyproject and ("setuptools" in tools or (directory / "src").is_dir())
    return "build-system" in pyproject or has_layout or (directory / "setup.py").is_file()


def read_toml(path: Path) -> dict[str, Any]:
    """Return the document, or an empty one if `path` does not exist."""
    try:
        return tomllib.loads(path.read_text("utf-8-sig")) if path.is_file() else {}
    except ValueError as error:
        raise SetupError(f"{path} is not valid TOML: {error}.") from None


def _find_lock_file(directory: Path) -> Path | None:
    candidates = [directory / name for name in _LOCK_FILE_NAMES]
    # The members of a uv workspace share the lock file of its root.
    for parent in directory.parents:
        if (parent / "uv.lock").is_file():
            uv_settings = read_toml(parent / "pyproject.toml").get("tool", {}).get("uv", {})
            members = uv_settings.get("workspace", {}).get("members", [])
            if any(map(directory.relative_to(parent).full_match, members)):
                candidates.append(parent / "uv.lock")
    return next((path for path in candidates if path.is_file()), None)


def _read_locked_packages(lock_file: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the packages from an index. Of several applicable versions, the highest is last."""
    document = read_toml(lock_file)
    packages = (
        package
        for package in document.get("package") or document.get("packages") or []
        if "version" in package and _is_from_index(package) and _is_applicable(package)
    )
    for package in sorted(packages, key=lambda package: Version(package["version"])):
        yield canonicalize_name(package["name"]), package


def _is_from_index(package: dict[str, Any]) -> bool:
    source = package.get("source")
    if source:
        return "registry" in source or source.get("type") == "legacy"
    return not package.keys() & {"directory", "vcs", "archive", "git", "path"}


def _is_applicable(package: dict[str, Any]) -> bool:
    marker = package.get("marker") or package.get("markers") or []
    if isinstance(marker, dict):
        marker = list(marker.values())
    markers: Iterable[str] = package.get("resolution-markers") or (
        [marker] if isinstance(marker, str) else marker
    )
    # Extras and groups select packages, not versions, and the resolver selects the packages.
    return not markers or any(
        re.search("extra|dependency_groups", text) or Marker(text).evaluate(_MARKER_VALUES)
        for text in markers
    )
