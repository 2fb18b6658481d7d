"""Builds the code of a LangGraph project's function: its source and bytecode."""

import json
from pathlib import Path

from rillet.agents.langgraph_config import CONFIG_FILE_NAME, LangGraphConfig, read_langgraph_config
from rillet.errors import SetupError
from rillet.local.build.source_files import SourceTree
from rillet.local.build.target import compile_bytecode

# Read only by the build. A lock file or a requirements file can hold an index's credentials.
_BUILD_INPUTS = (
    *("template.yaml", "template.image.yaml", "samconfig.toml", "requirements.txt", "uv.toml"),
    *("requirements-rillet.txt", "uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "pip.conf"),
    *(f"deploy/{name}" for name in ("Makefile", "arm64", "x86_64", "placeholder", "Dockerfile")),
)


def list_excluded_paths(config: LangGraphConfig, output_directory: Path) -> list[Path]:
    """Return the paths that no artifact may contain, in addition to those that are never source."""
    paths = [config.root / CONFIG_FILE_NAME, output_directory]
    # With `sam build --build-dir`, the other artifacts are beside `output_directory`.
    if config.root in output_directory.parent.parents:
        paths.append(output_directory.parent)
    return [*paths, config.env_file] if config.env_file else paths


def build_function_code(
    config: LangGraphConfig, python: str, output_directory: Path, excluded_paths: list[Path]
) -> None:
    build_inputs = (config.root / name for name in _BUILD_INPUTS)
    SourceTree(config.root, [*excluded_paths, *build_inputs]).copy_to(output_directory)
    (output_directory / CONFIG_FILE_NAME).write_text(_render_deployed_config(config), "utf-8")
    for dependency in config.local_dependencies:
        if dependency.directory.is_relative_to(config.root):
            path = dependency.directory.relative_to(config.root)
            if not (output_directory / path).is_dir():
                raise SetupError(f"The dependency {path} is empty or excluded by .gitignore.")
    try:
        read_langgraph_config(output_directory, is_deployed=True)
    except SetupError as error:
        raise SetupError(
            f"{error} The function's code has only the files under {config.root} that "
            ".gitignore does not exclude."
        ) from None
    compile_bytecode(python, output_directory, "/var/task")


def _render_deployed_config(config: LangGraphConfig) -> str:
    document = json.loads((config.root / CONFIG_FILE_NAME).read_bytes())
    # An `env` object can hold secrets, so `rillet secrets push` uploads it like a file.
    document.pop("env", None)
    for graph_id, graph in document["graphs"].items():
        entry = graph if isinstance(graph, dict) else {"path": graph}
        # A dependency outside the project is in the layer, where only its module name is valid.
        is_outside = entry["path"].startswith(("..", "./..", "/"))
        if is_outside and not config.graphs[graph_id].startswith("/"):
            document["graphs"][graph_id] = entry | {"path": config.graphs[graph_id]}
    return json.dumps(document, indent=2) + "\n"
