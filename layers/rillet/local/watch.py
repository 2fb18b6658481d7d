"""Watches a project's code, configuration and env file for changes."""

import os
import threading
from collections.abc import Callable, Iterator
from importlib.util import cache_from_source
from pathlib import Path

import watchfiles

import rillet
from rillet.local.project import PROJECT_FILE_NAMES

_PACKAGE_DIRECTORY = Path(rillet.__file__).parent
_SOURCE_SUFFIXES = (
    *(".py", ".json", ".yaml", ".yml", ".toml", ".csv"),
    *(".md", ".txt", ".html", ".j2", ".jinja", ".jinja2"),
)


def watch_changes(
    project: Path,
    get_code_directories: Callable[[], set[Path]],
    get_env_file: Callable[[], Path],
    stop_event: threading.Event,
) -> Iterator[set[Path]]:
    """Yield an empty set once watching, then each set of changed paths until `stop_event`."""
    default_filter = watchfiles.DefaultFilter()

    def is_relevant(change: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        if path == get_env_file() or (path.parent == project and path.name in PROJECT_FILE_NAMES):
            return True
        if not default_filter(change, path.name) or path.name.startswith("."):
            return False
        code_directories = get_code_directories()
        if not any(map(path.is_relative_to, code_directories | {_PACKAGE_DIRECTORY})):
            return False
        if project not in code_directories:
            return True
        # The project's own directory also holds logs, databases and other output.
        suffixes = (".py",) if path.parent == project else _SOURCE_SUFFIXES
        return path.suffix in suffixes or (change == watchfiles.Change.added and path.is_dir())

    def list_directories() -> set[Path]:
        env_directories = filter(Path.is_dir, [get_env_file().parent])
        return {*_list_directories(project, get_code_directories()), *env_directories}

    # Watch each directory, because a recursive watch would include .venv and node_modules.
    has_yielded = False
    new_directories: set[Path] = set()
    while not stop_event.is_set():
        directories = list_directories()
        for changes in watchfiles.watch(
            *directories,
            watch_filter=is_relevant,
            recursive=False,
            stop_event=stop_event,
            debounce=400,
            rust_timeout=100,
            yield_on_timeout=True,
        ):
            if has_yielded and not changes and not new_directories:
                continue
            has_yielded = True
            # A file in a new directory may have changed before the watch began.
            paths, new_directories = {Path(name) for _, name in changes} | new_directories, set()
            for source in (path for path in paths if path.suffix == ".py"):
                # Bytecode is validated by size and whole seconds, so it can miss a quick edit.
                Path(cache_from_source(source)).unlink(missing_ok=True)
            yield paths
            if (current_directories := list_directories()) != directories:
                new_directories = current_directories - directories
                break


def _list_directories(project: Path, code_directories: set[Path]) -> set[Path]:
    directories = {project}
    is_checkout = project / "layers" / "rillet" == _PACKAGE_DIRECTORY
    for root in code_directories | {_PACKAGE_DIRECTORY} if is_checkout else code_directories:
        for directory, children, _ in os.walk(root):
            directories.add(Path(directory))
            children[:] = [name for name in children if not _is_generated(Path(directory, name))]
    return directories


def _is_generated(directory: Path) -> bool:
    is_excluded = directory.name.startswith(".") or directory.name in (
        "__pycache__",
        "node_modules",
    )
    return is_excluded or (directory / "pyvenv.cfg").exists()
