"""Imports a Python file by its path."""

import importlib
import importlib.util
import os
import re
import sys
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any


class ReadOnlyLoader(SourceFileLoader):
    def set_data(self, *args: Any, **kwargs: Any) -> None:
        """Skip the write to `__pycache__`."""


def import_file(path: Path) -> ModuleType:
    """Use the file's importable name, so that its classes equal those that other modules import."""
    path = path.resolve()
    directories = {Path(entry).resolve() for entry in sys.path}
    for directory in path.parents:
        if directory in directories and not (directory / "__init__.py").exists():
            name = ".".join(path.relative_to(directory).with_suffix("").parts)
            name = name.removesuffix(".__init__")
            with suppress(ModuleNotFoundError):
                if (
                    (spec := importlib.util.find_spec(name))
                    and spec.origin
                    and path.samefile(spec.origin)
                ):
                    return importlib.import_module(name)
    # Checkpoints store this name with each class, so it does not depend on where the project is.
    relative_path = os.path.relpath(path, os.environ.get("LAMBDA_TASK_ROOT"))
    name = "rillet_file_" + re.sub(r"\W", "_", relative_path)
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(
            name, path, loader=ReadOnlyLoader(name, str(path))
        )
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
