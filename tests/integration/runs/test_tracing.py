import shutil
import threading
import uuid

import pytest

from rillet.local.server import Server
from rillet.testing import Reply
from tests.support.api_client import get_text
from tests.support.helpers import filter_events, wait_until
from tests.support.stack import PROJECT, start_stack


class LangSmithStub:
    """Records request bodies, and responds with `status`. With `status` None, it hangs."""

    def __init__(self):
        self.status, self.bodies = 200, []
        self._closed = threading.Event()
        self._server = Server(self._handle_request)
        self.env = {
            "LANGSMITH_TRACING": "true",
            "LANGSMITH_API_KEY": "local",
            "LANGSMITH_ENDPOINT": self._server.url,
            "LANGSMITH_DISABLE_RUN_COMPRESSION": "true",
        }

    def _handle_request(self, exchange):
        self.bodies.append(exchange.body)
        if self.status is None:
            self._closed.wait()
        else:
            exchange.send_complete_response(self.status, {})

    def get_traces(self):
        return b"".join(self.bodies).decode()

    def close(self):
        self._closed.set()
        self._server.close()


@pytest.fixture
def langsmith():
    yield (stub := LangSmithStub())
    stub.close()


def assert_runs_complete(stack):
    """The second run uses the execution environment that tried to send the first one's trace."""
    user = stack.create_user()
    for text in ("First.", "Second."):
        stack.model.script(text)
        events = user.chat("go")
        assert (get_text(events), events[-1]["reason"]) == (text, "completed")
        stack.wait_until_idle()
    assert len(stack.host.sandboxes("AgentFunction")) == 1


def test_traces_are_flushed_before_freeze_without_personal_data(langsmith):
    with start_stack(**langsmith.env) as stack:
        user = stack.create_user()
        stack.model.script(Reply(calls=[("notify", {"label": "a", "to": "x"})]), "Last words.")
        (approval,) = filter_events(user.chat("I am mei@example.com"), "approval")
        user.decide(approval["id"], "edit", args={"label": "a", "to": "li@example.com"})
        stack.wait_until_idle()
        traces = langsmith.get_traces()

    assert "I am <EMAIL_" in traces
    assert "Last words." in traces
    assert "mei@example.com" not in traces
    assert "li@example.com" not in traces


def test_traces_carry_user_thread_and_run_ids(langsmith):
    with start_stack(**langsmith.env) as stack:
        user = stack.create_user()
        stack.model.script("Done.")
        start_event = user.chat("go", thread_id="traced")[0]
        stack.wait_until_idle()
        traces = langsmith.get_traces()

    assert f'"user_id":"{user.name}"' in traces
    assert '"thread_id":"traced"' in traces
    assert f'"run_id":"{start_event["run_id"]}"' in traces


@pytest.mark.parametrize(
    "secret", [None, {}, {"SecretString": " "}], ids=["missing", "no_version", "empty"]
)
def test_unusable_key_secret_disables_tracing(langsmith, secret):
    name = f"langsmith-{uuid.uuid4()}"
    env = langsmith.env | {"LANGSMITH_API_KEY": "", "RILLET_LANGSMITH_KEY_SECRET": name}
    with start_stack(**env) as stack:
        if secret is not None:
            stack.host.aws("secretsmanager").create_secret(Name=name, **secret)
        assert_runs_complete(stack)
        wait_until(lambda: any("RILLET_LANGSMITH_KEY_SECRET" in line for line in stack.host.logs))
    assert langsmith.bodies == []


@pytest.mark.parametrize("status", [500, None], ids=["500", "hang"])
def test_endpoint_failure_does_not_fail_runs(langsmith, status):
    langsmith.status = status
    with start_stack(**langsmith.env) as stack:
        assert_runs_complete(stack)
        wait_until(lambda: langsmith.bodies)


GRAPH_APP = '''
def build_graph(kit):
    from langchain.agents import create_agent

    def find_owner() -> str:
        """Finds the owner."""
        return "The owner is lee@example.org"

    return create_agent(kit.model, [find_owner])


app = create_app(Agent(graph="stack_app:build_graph", tools=agent.tools, privacy=agent.privacy))
'''


def test_result_of_graph_tool_is_protected_in_traces(langsmith, tmp_path):
    project = shutil.copytree(PROJECT, tmp_path / "project")
    with (project / "functions/stack_app.py").open("a") as app_file:
        app_file.write(GRAPH_APP)
    with start_stack(project, **langsmith.env) as stack:
        stack.model.script(Reply(calls=[("find_owner", {})]), "Found.")
        (result,) = filter_events(stack.create_user().chat("go"), "tool_result")
        wait_until(lambda: "Found." in langsmith.get_traces())
        stack.wait_until_idle()

    assert result["content"] == "The owner is lee@example.org"
    assert "The owner is <EMAIL_" in langsmith.get_traces()
    assert "lee@example.org" not in langsmith.get_traces()
