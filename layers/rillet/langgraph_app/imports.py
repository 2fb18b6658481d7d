"""Makes a project's code importable, without writing bytecode into its directories."""

import sys
from importlib import import_module, machinery
from pathlib import Path
from typing import Any

from rillet.agents.langgraph_config import LangGraphConfig, LangGraphConfigError
from rillet.file_imports import ReadOnlyLoader, import_file

_create_finder = machinery.FileFinder.path_hook(
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (ReadOnlyLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
)


def add_import_paths(config: LangGraphConfig) -> None:
    first_paths = [str(path) for path in config.import_paths]
    # As under `langgraph dev`, a package's own directory is importable too. It comes last, so
    # that a module such as its `types.py` shadows nothing.
    last_paths = [str(dependency.directory) for dependency in config.local_dependencies]
    sys.path[:] = dict.fromkeys([*first_paths, *sys.path, *last_paths])

    def create_project_finder(path: str) -> Any:
        directory = Path(path)
        is_project = any(map(directory.is_relative_to, config.import_paths))
        if not is_project or "site-packages" in directory.parts:
            raise ImportError(path)  # The next hook handles it.
        return _create_finder(path)

    # `sys.dont_write_bytecode` alone would recompile uncached libraries at every start.
    sys.path_hooks.insert(0, create_project_finder)
    sys.path_importer_cache.clear()


def import_reference(key: str, reference: str) -> Any:
    """Return the object that `reference`, the value of `key` in langgraph.json, names."""
    location, _, attribute = reference.rpartition(":")
    module = import_file(Path(location)) if location.startswith("/") else import_module(location)
    if not hasattr(module, attribute):
        raise LangGraphConfigError(key, f"{location} has no attribute {attribute!r}.")
    return getattr(module, attribute)
