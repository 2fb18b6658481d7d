"""Converts `[tool.poetry.dependencies]` to PEP 508, for a project that cannot be built."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rillet.errors import SetupError

_CLAUSE = re.compile(r"(\^|~=|~|[<>=!]=|[<>=])?\s*(\d[\w.*+!-]*)")
_KNOWN_KEYS = {
    *("version", "extras", "optional", "markers", "python", "platform", "allow-prereleases"),
    *("path", "develop", "url", "git", "rev", "tag", "branch", "subdirectory"),
}


def convert_dependencies(dependencies: dict[str, Any], directory: Path) -> Iterator[str]:
    for name, value in dependencies.items():
        for variant in value if isinstance(value, list) else [value]:
            options = variant if isinstance(variant, dict) else {"version": variant}
            if name != "python" and not options.get("optional"):
                yield _convert_dependency(name, options, directory)


def convert_constraint(constraint: str) -> list[str]:
    """Return the PEP 440 clauses of a Poetry version constraint."""
    if _CLAUSE.sub("", constraint).strip(" ,*"):
        raise SetupError(
            f"pyproject.toml: the Poetry constraint {constraint!r} has no PEP 440 equivalent. "
            "Write it as one range."
        )
    clauses = []
    for operator, version in _CLAUSE.findall(constraint):
        if operator in ("^", "~"):
            clauses += [f">={version}", f"<{_compute_upper_bound(operator, version)}"]
        else:
            clauses.append(("==" if operator in ("", "=") else operator) + version)
    return clauses


def _compute_upper_bound(operator: str, version: str) -> str:
    parts = [int(part) for part in re.split(r"[^\d.]", version)[0].strip(".").split(".")]
    first_nonzero = next((index for index, part in enumerate(parts) if part), len(parts))
    index = min(first_nonzero if operator == "^" else 1, len(parts) - 1)
    return ".".join(map(str, [*parts[:index], parts[index] + 1]))


def _convert_dependency(name: str, options: dict[str, Any], directory: Path) -> str:
    if unknown_keys := sorted(options.keys() - _KNOWN_KEYS):
        raise SetupError(
            f"pyproject.toml: {unknown_keys[0]!r} of the Poetry dependency {name} is not "
            "supported. Move that dependency to requirements.txt."
        )
    requirement = name + (f"[{','.join(options['extras'])}]" if options.get("extras") else "")
    if "path" in options:
        requirement += f" @ {(directory / options['path']).resolve().as_uri()}"
    elif "git" in options:
        revision = options.get("rev") or options.get("tag") or options.get("branch")
        url = re.sub(r"^(\w+@[^:/]+):", r"ssh://\1/", options["git"]).removeprefix("git+")
        requirement += f" @ git+{url}" + (f"@{revision}" if revision else "")
        if "subdirectory" in options:
            requirement += f"#subdirectory={options['subdirectory']}"
    elif "url" in options:
        requirement += f" @ {options['url']}"
    else:
        requirement += ",".join(convert_constraint(options.get("version", "*")))
    markers = [f"({options['markers']})"] if "markers" in options else []
    if "platform" in options:
        markers.append(f"sys_platform == '{options['platform']}'")
    for clause in convert_constraint(options.get("python", "*")):
        variable = "python_full_version" if clause.count(".") > 1 else "python_version"
        markers.append(re.sub("([^0-9]+)(.+)", rf"{variable} \1 '\2'", clause))
    return requirement + (f" ; {' and '.join(markers)}" if markers else "")
