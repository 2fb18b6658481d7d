"""A deepagents project whose package is called `agent`, and its built function on the emulator."""

import os

import boto3

from rillet.local.environment import build_variables
from rillet.local.functions import read_functions
from rillet.local.resources import create_resources
from rillet.local.template import Template
from tests.e2e.deploy.commands import ROOT
from tests.e2e.deploy.emulator import create_interpreter, post, start_emulator
from tests.e2e.deploy.events import parse_run_events
from tests.support.project_files import write_langgraph_project

API_KEY = "sk-test-4f9d1c7e2b8a"
PROMPT = "You are a research assistant."
PYPROJECT = """
[project]
name = "agent"
version = "0.1.0"
requires-python = ">=3.14"
dependencies = ["deepagents==0.7.59", "langchain-openai", "langgraph-cli[inmem]"]

[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
"""
GRAPH = """
import os
from importlib import metadata, resources

from deepagents import create_deep_agent
from langchain_openai import ChatOpenAI


def get_version() -> str:
    "Return this agent's version."
    key = "an API key" if os.environ["OPENAI_API_KEY"].startswith("sk-test-") else "no API key"
    return f"agent {metadata.version('agent')}, with {key}"


graph = create_deep_agent(
    model=ChatOpenAI(model="scripted"),
    tools=[get_version],
    system_prompt=(resources.files("agent") / "prompt.txt").read_text(),
)
"""


def write_project(directory, model_url):
    files = {
        "pyproject.toml": PYPROJECT,
        "src/agent/graph.py": GRAPH,
        "src/agent/prompt.txt": PROMPT,
        ".env": f"OPENAI_API_KEY={API_KEY}\nOPENAI_BASE_URL={model_url}\n",
    }
    write_langgraph_project(directory, files)


def create_stack(directory):
    """Create the template's table and secrets on moto, and return the agent's variables."""
    template = Template(directory)
    create_resources(template, [], boto3.client)
    secret_id = template.name("EnvSecret")
    tags = template.section("Resources")["EnvSecret"]["Properties"]["Tags"]
    boto3.client("secretsmanager").tag_resource(SecretId=secret_id, Tags=tags)
    [function] = read_functions(template)
    variables = build_variables(function, {}, "us-east-1", os.environ["AWS_ENDPOINT_URL"])
    variables.pop("PYTHONPATH", None)
    return variables | {"RILLET_ENV_SECRET": function.environment["RILLET_ENV_SECRET"]}


def send_chat(build, variables):
    """Run the function with only its code and its layer, and return the events of one chat."""
    code = build / "AgentFunction"
    wrapper = build / "AgentLayer" / variables["AWS_LAMBDA_EXEC_WRAPPER"].removeprefix("/opt/")
    env = {name: value for name, value in variables.items() if "EXEC_WRAPPER" not in name}
    env |= {"LAMBDA_TASK_ROOT": str(code), "AWS_LAMBDA_FUNCTION_TIMEOUT": "300"}
    command = [wrapper, create_interpreter(build.parents[2]), "-m", "awslambdaric", env["_HANDLER"]]
    with start_emulator(command, code, env | {"PYTHONDONTWRITEBYTECODE": "1"}) as url:
        return parse_run_events(post(url, (ROOT / "events/chat.json").read_bytes()))
