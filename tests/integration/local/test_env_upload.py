import json
import uuid

import boto3
import pytest
from typer.testing import CliRunner

from rillet.cli import app
from rillet.local.project_template import ENV_SECRET_TAG
from tests.support.project_files import write_langgraph_project, write_tree

ENV_FILE = """
KEY='secret-$value'
EMPTY=
AWS_SECRET_ACCESS_KEY=secret-aws
rillet_local=1
"""


@pytest.fixture
def client():
    return boto3.client("secretsmanager", region_name="eu-west-1")


@pytest.fixture
def secret_id(client):
    return client.create_secret(Name=uuid.uuid4().hex, Tags=[ENV_SECRET_TAG])["ARN"]


@pytest.fixture
def push(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, ["secrets", "push", *arguments])


def read_variables(client, secret_id):
    return json.loads(client.get_secret_value(SecretId=secret_id)["SecretString"])


def test_env_file_is_uploaded_without_machine_settings(tmp_path, push, client, secret_id):
    write_langgraph_project(tmp_path, {"keys.txt": ENV_FILE}, env="keys.txt")
    result = push(secret_id)
    assert read_variables(client, secret_id) == {"KEY": "secret-$value"}
    assert "AWS_SECRET_ACCESS_KEY, rillet_local" in result.output
    assert "secret-" not in result.output


def test_inline_env_is_uploaded_with_the_selected_file(tmp_path, push, client, secret_id):
    write_langgraph_project(tmp_path, env={"KEY": "inline"})
    push(secret_id)
    assert read_variables(client, secret_id) == {"KEY": "inline"}
    write_tree(tmp_path, {".env.production": "OTHER=1"})
    push(secret_id, "--env-file", ".env.production")
    assert read_variables(client, secret_id) == {"KEY": "inline", "OTHER": "1"}


def test_data_key_is_never_overwritten(tmp_path, push, client):
    write_langgraph_project(tmp_path, {".env": ENV_FILE})
    data_key = client.create_secret(Name=uuid.uuid4().hex, SecretString='"data key"')["ARN"]
    assert "lacks the tag" in push(data_key).output
    assert read_variables(client, data_key) == "data key"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, ".env does not exist"),
        ({".env": "KEY=" + "x" * 70000}, "a secret holds 65536"),
        ({".env": "KEY=1"}, "ResourceNotFoundException"),
    ],
)
def test_failure_names_its_cause(tmp_path, push, files, cause):
    write_langgraph_project(tmp_path, files)
    result = push("missing")
    assert result.exit_code == 1 and cause in result.output
