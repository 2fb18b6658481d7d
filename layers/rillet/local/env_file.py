"""Reads `.env`. Error messages never include a value, which may be a secret."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from rillet.errors import SetupError

_SINGLE_QUOTED = re.compile(r"[^=]*=\s*'((?:\\.|[^'\\])*)'", re.DOTALL)
_REFERENCE = re.compile(r"\$\{(?P<name>[^}:]*)(?::-(?P<default>[^}]*))?\}")


def read_env_file(path: Path) -> dict[str, str]:
    """Return the variables. A single-quoted value is literal; any other expands `${NAME}`."""
    if not path.is_file():
        return {}
    content = path.read_text("utf-8-sig", errors="replace")
    if "\0" in content:
        raise SetupError(f"{path.name} is not UTF-8 text. Save it as UTF-8.")
    values: dict[str, str] = {}
    for name, value, (source, first_line), has_error in parse_stream(io.StringIO(content)):
        line = first_line + source.removesuffix(source.lstrip()).count("\n")
        location = f"Line {line} of {path.name}"
        if has_error or (name and (value is None or not name.isascii())):
            raise SetupError(f"{location} is not NAME=value. Fix it, or start it with #.")
        if name is None or value is None:
            continue
        if "\ufffd" in value:
            raise SetupError(f"{location} is not UTF-8 text. Save the file as UTF-8.")
        if value.startswith(("“", "‘")) and value.endswith(("”", "’")):
            raise SetupError(f'{location} has curly quotes. Use plain ones (") or none.')
        # python-dotenv would expand references and collapse backslashes in single quotes too.
        if match := _SINGLE_QUOTED.match(source):
            values[name] = match[1].replace("\\'", "'")
        else:
            values[name] = _expand_references(value, os.environ | values, location)
    return values


def _expand_references(value: str, variables: Mapping[str, str], location: str) -> str:
    def resolve_reference(match: re.Match[str]) -> str:
        if match["default"] is not None:
            return variables.get(match["name"]) or match["default"]
        if match["name"] not in variables:
            raise SetupError(
                f"{location} has a ${{...}} reference to an undefined variable. "
                "Define the variable, or put the value in single quotes to keep it literal."
            )
        return variables[match["name"]]

    return _REFERENCE.sub(resolve_reference, value)
