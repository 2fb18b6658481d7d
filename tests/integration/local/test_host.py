import socket
from contextlib import closing

import httpx2
import pytest

from rillet.errors import SetupError
from rillet.local import execution_environment, functions
from rillet.local.server import Server
from rillet.testing import Host
from tests.integration.local.processes import PROJECT, get_process_state
from tests.support.helpers import wait_until

KEY = {"PK": {"S": "kept"}}
BEDROCK_CALL = {"call": ["bedrock-runtime", "converse", {"modelId": "x"}]}


def has_item(host):
    return "Item" in host.aws("dynamodb").get_item(TableName=host.table, Key=KEY)


def test_local_settings_replace_deployed_settings(host, client):
    env = client.get("/info").json()["env"]
    assert (env["RILLET_LOCAL"], env["RILLET_TOOL_FUNCTIONS"]) == ("1", "work")
    assert not env.keys() & {"RILLET_JWT_ISSUER", "RILLET_MODEL_KEY_SECRET"}
    secret = host.aws("secretsmanager").get_secret_value(SecretId=env["RILLET_DATA_KEY_SECRET"])
    assert len(secret["SecretString"]) == 64
    assert "AWS_LAMBDA_EXEC_WRAPPER" not in host.invoke("ToolFunction", {})["env"]


def test_sweep_sends_the_schedules_input(host):
    host.sweep()
    assert host.invocations[-1] == ("rillet-AgentFunction", {"swept": True})


def test_schedule_fires_at_its_rate(monkeypatch):
    monkeypatch.setitem(functions._SECONDS_BY_UNIT, "hour", 0.3)
    with Host(PROJECT) as host:
        wait_until(lambda: host.invocations.count(("rillet-AgentFunction", {"swept": True})) >= 2)


def test_environment_exits_after_idle_timeout(monkeypatch):
    monkeypatch.setattr(execution_environment, "_IDLE_TIMEOUT_SECONDS", 0.05)
    with Host(PROJECT) as host:
        pid = host.invoke("ToolFunction", {})["pid"]
        wait_until(lambda: not get_process_state(pid) and not host.sandboxes("ToolFunction"))


def test_reload_keeps_the_data_and_lets_a_stream_finish(tmp_path):
    with Host(PROJECT) as host:
        host.aws("dynamodb").put_item(TableName=host.table, Item=KEY)
        with httpx2.stream("GET", f"{host.url}/gated?gate={tmp_path}/gate", timeout=60) as response:
            lines = response.iter_lines()
            pid = int(next(lines))
            host.load()
            (tmp_path / "gate").touch()
            assert len(list(lines)) == 50
        wait_until(lambda: not get_process_state(pid))
        assert has_item(host)
        with Host(PROJECT) as other:
            assert not has_item(other)


def test_external_emulator_keeps_data_and_secrets(aws_endpoint):
    def get_secret(host):
        return host.aws("secretsmanager").get_secret_value(SecretId="rillet-Key")["SecretString"]

    # A region of its own, since other tests share the emulator.
    with Host(PROJECT, aws_endpoint=aws_endpoint, region="eu-north-1") as host:
        put = {"TableName": host.table, "Item": KEY}
        assert host.invoke("ToolFunction", {"call": ["dynamodb", "put_item", put]}) == "ok"
        first = get_secret(host)
    with Host(PROJECT, aws_endpoint=aws_endpoint, region="eu-north-1") as host:
        assert has_item(host)
        assert get_secret(host) == first


def test_unreachable_emulator_is_reported():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(SetupError, match=address), Host(PROJECT, aws_endpoint=address):
            pass


def test_tool_init_error_is_reported(project):
    (project / "code/handlers.py").write_text("import absent")
    with Host(project) as host, pytest.raises(Exception, match="No module named 'absent'"):
        host.invoke("ToolFunction", {})


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("!Ref Greeting", "!Ref Greting", "refers to Greting"),
        ("CodeUri: code/", "CodeUri: src/", "CodeUri of AgentFunction .* src/"),
        ("ShortTimeoutFunction:", "ToolFunction:", r"(?s)ToolFunction is repeated.*line \d+"),
        ("      Handler: web.app\n", "", "AgentFunction .* needs a Handler"),
        ("FunctionUrlConfig", "Description", "FunctionUrlConfig"),
        ("Timeout: 60", "Timeout: soon", "soon.*sam validate"),
        ("Resources:", "Outputs:", "no Resources"),
    ],
)
def test_template_error_is_reported(project, old, new, expected_message):
    template = project / "template.yaml"
    template.write_text(template.read_text().replace(old, new))
    with pytest.raises(SetupError, match=expected_message), Host(project):
        pass


def test_missing_template_is_reported(tmp_path):
    with pytest.raises(SetupError, match="rillet new"), Host(tmp_path):
        pass


def test_bedrock_call_without_api_key_names_the_setting(host):
    outcome = host.invoke("ToolFunction", BEDROCK_CALL)
    assert "AccessDeniedException" in outcome and "AWS_BEARER_TOKEN_BEDROCK" in outcome


def test_bedrock_api_key_selects_bearer_authentication_which_needs_https():
    authorizations = []

    def handle_request(exchange):
        authorizations.append(exchange.headers["authorization"])
        exchange.send_complete_response(200, exchange.body)

    with closing(Server(handle_request)) as server:
        env = {"AWS_BEARER_TOKEN_BEDROCK": "key", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": server.url}
        with Host(PROJECT, env) as host:
            assert host.invoke("ToolFunction", BEDROCK_CALL) == "InvalidEndpointConfigurationError"
    assert authorizations == []


def test_test_host_replaces_the_templates_provider_model(project):
    template = project / "template.yaml"
    template.write_text(
        template.read_text().replace("GREETING: !Ref Greeting", "RILLET_MODEL: anthropic:x")
    )
    with Host(project) as host:
        assert host.agent_variables["RILLET_MODEL"] == "scripted"
        assert "RILLET_DEMO" in host.agent_variables
