"""Copies a project's source, without secrets, environments or what .gitignore excludes."""

import shutil
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path

from rillet.local.build.ignore_rules import IgnoreRule, match_rules, parse_rules

_EXCLUDED_NAMES = (
    *(".env", ".env.*", "*.env", ".envrc", ".netrc", ".npmrc", ".pypirc", ".aws", ".ssh"),
    *(".git", ".hg", ".venv", "node_modules", ".rillet", ".aws-sam", ".DS_Store"),
    *("__pycache__", "*.pyc", "*.egg-info", ".*_cache", ".hypothesis"),
    ".langgraph_api",  # The threads of `langgraph dev`.
)
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


class SourceTree:
    def __init__(self, root: Path, excluded_paths: Iterable[Path] = ()) -> None:
        self._root = root.resolve()
        self._excluded_paths = {path.resolve() for path in excluded_paths}
        self._rules: dict[Path, list[IgnoreRule]] = {}
        ancestors = (self._root, *self._root.parents)
        self._top = next((path for path in ancestors if (path / ".git").exists()), self._root)
        # A repository that ignores the whole project does not contain it.
        if any(map(self._is_ignored, ancestors[: ancestors.index(self._top)])):
            self._top = self._root

    def copy_to(self, output_directory: Path) -> None:
        output_directory.mkdir(parents=True, exist_ok=True)
        for file in list(self.list_files()):
            target = output_directory / file.relative_to(self._root)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
            # Lambda runs as another user, who must be able to read every file.
            target.chmod(0o755 if file.stat().st_mode & 0o100 else 0o644)

    def list_files(self) -> Iterator[Path]:
        return self._list_directory(self._root, frozenset([self._root]))

    def _list_directory(self, directory: Path, visited: frozenset[Path]) -> Iterator[Path]:
        for path in sorted(directory.iterdir()):
            if self._is_excluded(path) or (path.is_symlink() and self._has_excluded_target(path)):
                continue
            if path.is_file():
                yield path
            elif path.is_dir() and (real_path := path.resolve()) not in visited:
                yield from self._list_directory(path, visited | {real_path})

    def _has_excluded_target(self, link: Path) -> bool:
        target = link.resolve()
        paths = (path for path in (target, *target.parents) if not self._root.is_relative_to(path))
        return self._root.is_relative_to(target) or any(map(self._is_excluded, paths))

    def _is_excluded(self, path: Path) -> bool:
        return (
            any(fnmatch(path.name, pattern) for pattern in _EXCLUDED_NAMES)
            or path.resolve() in self._excluded_paths
            or any((path / marker).exists() for marker in _ENVIRONMENT_MARKERS)
            or self._is_ignored(path)
        )

    def _is_ignored(self, path: Path) -> bool:
        """Apply git's rule: the innermost .gitignore with a matching pattern decides."""
        is_directory = path.is_dir()
        for directory in path.parents:
            if not directory.is_relative_to(self._top):
                break
            rules, relative_path = self._read_rules(directory), path.relative_to(directory)
            is_ignored = match_rules(rules, relative_path.as_posix(), is_directory=is_directory)
            if is_ignored is not None:
                return is_ignored
        return False

    def _read_rules(self, directory: Path) -> list[IgnoreRule]:
        if directory not in self._rules:
            files = (directory / ".git/info/exclude", directory / ".gitignore")
            texts = (file.read_text("utf-8-sig", "replace") for file in files if file.is_file())
            self._rules[directory] = parse_rules("\n".join(texts))
        return self._rules[directory]
