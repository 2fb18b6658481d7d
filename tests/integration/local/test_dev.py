import os
import re
import signal
import socket
import subprocess
import sys
import uuid

import httpx2
import pytest
from typer.testing import CliRunner

from rillet.cli import app
from rillet.local.project_template import render_template
from rillet.testing.host import Caller
from tests.integration.local.processes import get_process_state
from tests.support.helpers import filter_events, wait_until

COMMAND = [sys.executable, "-c", "from rillet.cli import main; main()", "dev"]


class DevProcess:
    def __init__(self, project, *options, **env):
        self._log = project.parent / f"{uuid.uuid4()}.log"
        env |= {"PATH": os.environ["PATH"], "AWS_EC2_METADATA_DISABLED": "true"}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "--port", "0", *options], cwd=project, env=env, stdout=log, stderr=log
            )

    def wait_for_output(self, pattern):
        def search_log():
            assert self.process.poll() is None, self._log.read_text()
            return re.search(pattern, self._log.read_text())

        return wait_until(search_log)

    def get(self, path="/info", **params):
        return httpx2.get(self.url + path, params=params, timeout=60, trust_env=False)

    @property
    def url(self):
        return self.wait_for_output(r"running at (\S+)")[1]


@pytest.fixture
def start_dev(project):
    processes = []

    def start(*options, project=project, **env):
        processes.append(DevProcess(project, *options, **env))
        return processes[-1]

    yield start
    for dev in processes:
        dev.process.terminate()
        dev.process.wait(60)


def replace_text(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_dev_reloads_changes_and_reports_errors(start_dev, project):
    dev = start_dev()
    dev.wait_for_output("OFFLINE DEMO")
    dev.wait_for_output("Skipping NodeFunction")
    assert dev.get().json()["env"]["RILLET_DEMO"] == "1"

    replace_text(project / "code/web.py", "VERSION = 1", "VERSION = 2")
    wait_until(lambda: dev.get().json()["version"] == 2)

    replace_text(project / "template.yaml", "Default: hello", "Default: hei")
    wait_until(lambda: dev.get().json()["env"]["GREETING"] == "hei")

    (project / ".env").write_text("OPENAI_BASE_URL=http://127.0.0.1:1/v1\nRILLET_MODEL=mine\n")
    dev.wait_for_output("Model: mine at http://127.0.0.1:1/v1")
    assert "RILLET_DEMO" not in dev.get().json()["env"]

    replace_text(project / "template.yaml", "Resources:", "Resources: [")
    dev.wait_for_output(r"(?s)template.yaml is not valid YAML.*line \d+.*last valid version")
    assert dev.get().status_code == 200
    replace_text(project / "template.yaml", "Resources: [", "Resources:")

    replace_text(project / "code/web.py", "VERSION = 2", "raise ValueError('Add the tool.')")
    dev.wait_for_output("ValueError: Add the tool.")
    response = dev.get()
    assert (response.status_code, response.json()["code"]) == (502, "start_failed")
    assert response.json()["detail"] == "AgentFunction could not start. ValueError: Add the tool."


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_signal_terminates_busy_and_frozen_environments(start_dev, signal_number):
    dev = start_dev()
    with httpx2.stream("GET", f"{dev.url}/gated?gate=never", timeout=60) as response:
        lines = response.iter_lines()
        busy, idle = int(next(lines)), dev.get().json()["pid"]
        wait_until(lambda: get_process_state(idle) == "T")
        dev.process.send_signal(signal_number)
        assert dev.process.wait(60) == 0
    assert (get_process_state(busy), get_process_state(idle)) == ("", "")


def test_user_aws_credentials_are_not_passed_to_functions(start_dev, project):
    (project / ".env").write_text("AWS_ACCESS_KEY_ID=mine1\nAWS_SESSION_TOKEN=mine2\nSHOP=x\n")
    dev = start_dev(
        AWS_PROFILE="mine3",
        AWS_SECRET_ACCESS_KEY="mine4",
        AWS_ENDPOINT_URL_DYNAMODB="http://127.0.0.1:1/mine5",
        GITHUB_TOKEN="mine6",
        RILLET_LEASE_SECONDS="3",
    )
    env = dev.get().json()["env"]
    assert not re.findall(r"mine\d", str(env))
    assert (env["SHOP"], env["RILLET_LEASE_SECONDS"]) == ("x", "3")


def test_port_in_use_is_reported(project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
        result = subprocess.run([*COMMAND, "--port", port], cwd=project, capture_output=True)
    assert result.returncode == 1
    assert result.stderr.decode() == f"Error: Port {port} is in use. Choose another with --port.\n"


def test_missing_extra_is_reported(monkeypatch):
    for module_name in ("rillet.local.dev", "rillet.local.environment", "rillet.local.env_file"):
        monkeypatch.delitem(sys.modules, module_name, raising=False)
    monkeypatch.setitem(sys.modules, "dotenv.parser", None)
    result = CliRunner().invoke(app, ["dev"])
    assert result.exit_code == 1
    assert "rillet[local]" in result.output


def test_provider_model_disables_demo_and_prints_warnings(start_dev, project):
    (project / ".env").write_text("RILLET_MODEL=bedrock:x\nRILLET_FALLBACK_MODEL=gpt-4.1-mini\n")
    dev = start_dev(ANTHROPIC_API_KEY="exported")
    dev.wait_for_output("bedrock:x at Amazon Bedrock")
    dev.wait_for_output("WARNING.*gpt-4.1-mini .* 2027-01-14")
    dev.wait_for_output("WARNING.*dummy AWS credentials.*AWS_BEARER_TOKEN_BEDROCK")
    env = dev.get().json()["env"]
    assert env["ANTHROPIC_API_KEY"] == "exported"
    assert not env.keys() & {"RILLET_DEMO", "OPENAI_BASE_URL"}


def test_approval_survives_sigkill_and_init_but_not_reset(start_dev, langgraph_project):
    def list_files():
        paths = (path.relative_to(langgraph_project) for path in langgraph_project.rglob("*"))
        return {path for path in paths if path.parts[0] != ".rillet"}

    original_files = list_files()
    dev = start_dev(project=langgraph_project)
    dev.wait_for_output("OFFLINE DEMO")
    events = Caller(dev.url, {}).chat("refund A-1042")
    [approval] = filter_events(events, "approval")
    dev.process.kill()
    dev.process.wait()
    assert list_files() == original_files
    assert (langgraph_project / ".rillet/.gitignore").read_text() == "*\n"

    (langgraph_project / "template.yaml").write_text(render_template(None))
    dev = start_dev(project=langgraph_project)
    decision = {"id": approval["id"], "type": "approve"}
    events = Caller(dev.url, {}).decide(events[0]["thread_id"], decision)
    assert "Refunded A-1042" in "".join(
        event["delta"] for event in filter_events(events, "message")
    )

    result = subprocess.run(
        [*COMMAND, "--port", "0", "--reset"],
        cwd=langgraph_project,
        capture_output=True,
        timeout=120,
    )
    assert (result.returncode, b"Another `rillet dev`" in result.stderr) == (1, True)
    assert len(dev.get("/api/threads").json()["threads"]) == 1

    dev.process.terminate()
    dev.process.wait()
    dev = start_dev("--reset", project=langgraph_project)
    assert dev.get("/api/threads").json()["threads"] == []


def test_langgraph_project_reloads_code_config_and_env_file(start_dev, langgraph_project):
    def get_status():
        return dev.get("/public/status").json()

    dev = start_dev(project=langgraph_project, TAVILY_API_KEY="exported", GITHUB_TOKEN="exported")
    dev.wait_for_output("Graphs agent, claude, inspect")
    assert [name for name, value in get_status()["env"].items() if value == "exported"] == [
        "TAVILY_API_KEY"
    ]

    replace_text(langgraph_project / "src/agent/web.py", '"hello"', '"hola"')
    wait_until(lambda: get_status()["greeting"] == "hola")

    (langgraph_project / ".config").mkdir()
    replace_text(langgraph_project / "langgraph.json", '".env"', '".config/.env.dev"')
    dev.wait_for_output(r"env.dev, which does not exist")
    (langgraph_project / ".config/.env.dev").write_text("GREETING=hei\nGOOGLE_API_KEY=x\n")
    dev.wait_for_output("Model: the graphs' own, with GOOGLE_API_KEY")
    assert get_status()["greeting"] == "hei"
    assert not get_status()["env"].keys() & {"RILLET_DEMO", "OPENAI_BASE_URL"}

    replace_text(langgraph_project / "langgraph.json", "graph.py", "missing.py")
    dev.wait_for_output(r"(?s)graphs.agent: the file .* does not exist.*last valid version")
    assert get_status()["greeting"] == "hei"


def test_directory_without_a_project_is_left_untouched(tmp_path):
    result = subprocess.run(COMMAND, cwd=tmp_path, capture_output=True, text=True)
    assert "no template.yaml or langgraph.json" in result.stderr
    assert not list(tmp_path.iterdir())
