"""Built functions under AWS's runtime emulator, the program that `sam local invoke` runs."""

import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx2

from rillet.local.server import Server
from tests.e2e.deploy.commands import LAMBDA_PYTHON, TOOLS, UV, run
from tests.e2e.deploy.events import HOST_ARCHITECTURE, get_local_variables

LAYERS = {"AgentFunction": "AgentLayer", "KnowledgeFunction": "McpLayer"}


class EmulatedStack(ExitStack):
    """Starts each function when it is first invoked. The agent's tool calls come back here."""

    def __init__(self, build, host):
        super().__init__()
        self.build, self.host, self.urls, self.invoked_tools = build, host, {}, []
        # What Lambda provides: an interpreter with no packages, and a runtime client.
        self.python, self.runtime = create_interpreter(build.parent), build.parent / "runtime"
        pinned = ["--constraints", "requirements-dev.txt", "awslambdaric"]
        run(UV, "pip", "install", "--python", self.python, "--target", self.runtime, *pinned)
        self.lambda_api = Server(self._forward)
        self.callback(self.lambda_api.close)

    def invoke(self, logical_id, event):
        if logical_id not in self.urls:
            self.urls[logical_id] = self.enter_context(self.start_function(logical_id))
        return post(self.urls[logical_id], event)

    @contextmanager
    def start_function(self, logical_id, without=()):
        function = self.host.get_pool(logical_id).function
        code, opt = self.build / logical_id, self.build / LAYERS.get(logical_id, "ToolLayer")
        env = get_local_variables(self.host, logical_id) | {
            "AWS_ENDPOINT_URL_LAMBDA": self.lambda_api.url,
            "AWS_LAMBDA_FUNCTION_TIMEOUT": "300",
            "LAMBDA_TASK_ROOT": str(code),
            "PYTHONDONTWRITEBYTECODE": "1",
            "_HANDLER": function.handler,
        }
        command = [self.python, "-m", "awslambdaric", function.handler]
        if wrapper := env.pop("AWS_LAMBDA_EXEC_WRAPPER", None):
            command.insert(0, opt / wrapper.removeprefix("/opt/"))
        else:
            env["PYTHONPATH"] = f"{opt / 'python'}:{self.runtime}"
        with start_emulator(
            command, code, {k: v for k, v in env.items() if k not in without}
        ) as url:
            yield url

    def _forward(self, exchange):
        name = exchange.path.split("/")[3]
        self.invoked_tools.append(name)
        exchange.send_complete_response(
            200, self.invoke(self.host.get_pool(name).function.logical_id, exchange.body)
        )


def create_interpreter(directory):
    run(UV, "venv", "--clear", "--python", LAMBDA_PYTHON, directory / "lang")
    return directory / "lang/bin/python"


def post(url, event):
    return httpx2.post(url, content=event, timeout=120, trust_env=False).content


@contextmanager
def start_emulator(command, cwd, env):
    [program] = TOOLS.glob(f"sam/lib/*/*/samcli/local/rapid/aws-lambda-rie-{HOST_ARCHITECTURE}")
    invoke_port, runtime_port = find_free_ports()
    # Without both addresses it would listen on every interface.
    flags = ["--runtime-interface-emulator-address", f"127.0.0.1:{invoke_port}"]
    flags += ["--runtime-api-address", f"127.0.0.1:{runtime_port}"]
    process = subprocess.Popen([program, *flags, *command], cwd=cwd, env=env, process_group=0)
    try:
        while not is_listening(invoke_port):
            assert process.poll() is None, "The emulator exited."
            time.sleep(0.02)
        yield f"http://127.0.0.1:{invoke_port}/2015-03-31/functions/function/invocations"
    finally:
        # The emulator gives the function a process group of its own.
        for pid in [*list_child_pids(process.pid), process.pid]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        process.wait()


def list_child_pids(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


def find_free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
