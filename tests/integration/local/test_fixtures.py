import os
import subprocess
import sys

PROJECT_TESTS = """
import httpx2

def test_host_runs_on_the_scripted_model(rillet_host, scripted_model):
    env = httpx2.get(rillet_host.url + "/info", timeout=60).json()["env"]
    assert (env["OPENAI_BASE_URL"], env["OPENAI_API_KEY"]) == (scripted_model.url, "scripted")

def test_that_fails(rillet_host):
    rillet_host.invoke("ToolFunction", {"raise": "x"})
"""


def run_pytest(project, source):
    (project / ".env").write_text("OPENAI_API_KEY=real\n")
    (project / "test_agent.py").write_text(source)
    env = {"PATH": os.environ["PATH"], "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "rillet"]
    return subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)


def test_fixtures_load_in_project_and_ignore_dotenv(project):
    result = run_pytest(project, PROJECT_TESTS)
    assert "1 failed, 1 passed" in result.stdout
    assert "Rillet's log" in result.stdout


def test_plugin_imports_no_heavy_module():
    code = "import sys, rillet.testing.fixtures; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"botocore", "pydantic", "httpx2", "rillet.local"} & set(modules)


LANGGRAPH_PROJECT_TESTS = """
import pytest

@pytest.mark.parametrize("agent", ["agent", "claude"])
def test_graph_uses_the_scripted_model(rillet_host, scripted_model, agent):
    scripted_model.script("Scripted.")
    events = rillet_host.chat("Hi", agent=agent)
    assert [event["delta"] for event in events if event["type"] == "message"] == ["Scripted."]
"""


def test_fixtures_serve_a_langgraph_project(langgraph_project):
    assert "2 passed" in run_pytest(langgraph_project, LANGGRAPH_PROJECT_TESTS).stdout
