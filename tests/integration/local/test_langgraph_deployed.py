"""The handler with Lambda's variables and without the local host's."""

import json
import os
import subprocess
import sys
import uuid

import boto3
import pytest

SCRIPT = """
import asyncio, json, os, sys, httpx2
from rillet.langgraph_app import app
from rillet.runtime.asgi import Lifespan

async def main():
    await Lifespan(app).start()
    if os.environ["AWS_LAMBDA_INITIALIZATION_TYPE"] == "snap-start":
        await app.before_snapshot()
        assert "GREETING" not in os.environ and "agent" not in sys.modules
    transport = httpx2.ASGITransport(app)
    async with httpx2.AsyncClient(transport=transport, base_url="http://x") as client:
        status = (await client.get("/public/status")).json()
        print(json.dumps(status | {"private_status": (await client.get("/me")).status_code}))

asyncio.run(main())
"""


def run_handler(project, variables, initialization_type="on-demand"):
    name = uuid.uuid4().hex
    boto3.client("secretsmanager").create_secret(Name=name, SecretString=json.dumps(variables))
    env = os.environ | {
        "LAMBDA_TASK_ROOT": str(project),
        "AWS_LAMBDA_INITIALIZATION_TYPE": initialization_type,
        "RILLET_ENV_SECRET": name,
        "RILLET_TABLE": "from-template",
    }
    command = [sys.executable, "-c", SCRIPT]
    return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("initialization_type", ["on-demand", "snap-start"])
def test_secret_loads_before_project_code_except_reserved_names(
    langgraph_project, initialization_type
):
    variables = {"GREETING": "hei", "RILLET_TABLE": "x", "RILLET_LOCAL": "1", "rillet_local": "1"}
    result = run_handler(langgraph_project, variables, initialization_type)
    assert result.returncode == 0, result.stderr
    *log_lines, last_line = result.stdout.splitlines()
    status = json.loads(last_line)
    assert (status["greeting"], status["env"]["RILLET_TABLE"]) == ("hei", "from-template")
    assert status["private_status"] == 401
    assert "Ignoring RILLET_TABLE, RILLET_LOCAL, rillet_local" in log_lines[0]
    assert "image_distro is ignored" in log_lines[1]


def test_encryption_key_stops_startup(langgraph_project):
    document = {"graphs": {"agent": "a:b"}, "encryption": {"path": "./a.py:e"}}
    (langgraph_project / "langgraph.json").write_text(json.dumps(document))
    result = run_handler(langgraph_project, {})
    assert result.returncode == 1
    assert "RILLET_IGNORE_LANGGRAPH_KEYS=encryption" in result.stderr
