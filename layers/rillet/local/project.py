"""Reads a project's directory: its template, its `langgraph.json`, or both."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rillet.agents.langgraph_config import CONFIG_FILE_NAME, LangGraphConfig, read_langgraph_config
from rillet.errors import SetupError
from rillet.local.functions import LANGGRAPH_HANDLER, Function, read_functions
from rillet.local.project_template import render_template
from rillet.local.template import MissingProjectError, Template

PROJECT_FILE_NAMES = ("template.yaml", CONFIG_FILE_NAME)


@dataclass(frozen=True)
class Project:
    template: Template
    functions: list[Function]
    agent: Function
    langgraph: LangGraphConfig | None
    """Set if the agent function serves a `langgraph.json`."""


def check_project_exists(directory: Path) -> None:
    if not any((directory / name).exists() for name in PROJECT_FILE_NAMES):
        raise MissingProjectError(directory)


def read_project(directory: Path, region: str, get_function_url: Callable[[str], str]) -> Project:
    """Without a template.yaml, use the one that `rillet init` would write."""
    check_project_exists(directory)
    source = None
    if not (directory / "template.yaml").exists():
        source = render_template(read_langgraph_config(directory).store)
    template = Template(directory, region, get_function_url, source)
    functions = read_functions(template)
    candidates = [function for function in functions if function.is_python and function.url_config]
    if not candidates:
        raise SetupError("No Python function in template.yaml has a FunctionUrlConfig to serve.")
    agent = max(candidates, key=lambda function: function.is_streaming)
    config = read_langgraph_config(agent.code) if agent.handler == LANGGRAPH_HANDLER else None
    return Project(template, functions, agent, config)
