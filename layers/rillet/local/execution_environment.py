"""A Lambda execution environment: one process and its private Runtime API."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from rillet.local.functions import Function
from rillet.local.invocation import MAX_SYNC_PAYLOAD_BYTES, FunctionError, Invocation
from rillet.local.server import Exchange, Server

_INIT_TIMEOUT_SECONDS = 120  # Lambda allows 10, but locally many processes share few cores.
_IDLE_TIMEOUT_SECONDS = 600


class ExecutionEnvironment:
    """`condition` guards its state, and is shared by the whole pool."""

    def __init__(
        self,
        function: Function,
        variables: dict[str, str],
        condition: threading.Condition,
        log: Callable[[str], None],
    ) -> None:
        self.function = function
        self.invocation: Invocation | None = None
        self.started = False
        self.alive = True
        self.retired = False
        self._condition = condition
        self._log = log
        self._delivered = False
        self._timer: threading.Timer | None = None
        self._server = Server(self._handle_request)
        # A separate process group: Ctrl-C reaches only the host, and signals reach child processes.
        # If the host is killed, the kernel ends the orphaned group even while it is stopped.
        self._process = subprocess.Popen(
            function.command,
            cwd=function.code,
            env=variables | {"AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{self._server.port}"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=0,
        )
        self.pid = self._process.pid
        init_error = FunctionError.from_message("Sandbox.Timedout", "Init timed out.", True)
        self._schedule_kill(_INIT_TIMEOUT_SECONDS, init_error)
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()
        threading.Thread(target=self._wait_for_exit, daemon=True).start()

    @property
    def busy(self) -> bool:
        return self.invocation is not None

    def run(self, invocation: Invocation) -> None:
        with self._condition:
            self.invocation, self._delivered = invocation, False
            self._send_signal(signal.SIGCONT)
            self._condition.notify_all()

    def retire(self) -> None:
        """Exit after the current invocation, or now if there is none."""
        with self._condition:
            self.retired = True
            if not self.busy:
                self.kill()

    def kill(self, error: FunctionError | None = None) -> None:
        """Kill the process and wait for it to exit."""
        with self._condition:
            if not self.alive:
                return
            self._send_signal(signal.SIGKILL)
            status = self._process.wait()
            self.alive = False
            self._stop_timer()
            if self.invocation:
                message = f"Runtime exited with status {status}."
                self.invocation.end(
                    error
                    or FunctionError.from_message("Runtime.ExitError", message, not self.started)
                )
                self.invocation = None
            self._condition.notify_all()

    def _handle_request(self, exchange: Exchange) -> None:
        match exchange.command, exchange.path.split("/")[3:]:
            case "GET", ["invocation", "next"]:
                self._serve_next_invocation(exchange)
            case "POST", ["init", "error"]:
                self.kill(FunctionError.from_body(exchange.body, during_init=True))
            case "POST", ["invocation", request_id, "response" | "error" as outcome]:
                invocation = self.invocation
                if not invocation or invocation.id != request_id or invocation.ended:
                    exchange.send_complete_response(400, {"errorType": "InvalidRequestID"})
                    exchange.abort_connection()
                    return
                if outcome == "error":
                    invocation.end(FunctionError.from_body(exchange.body))
                else:
                    _read_response(exchange, invocation)
                exchange.send_complete_response(202, {"status": "OK"})
            case _:
                exchange.send_complete_response(404, {"errorType": "NotFound"})

    def _serve_next_invocation(self, exchange: Exchange) -> None:
        with self._condition:
            self.started = True
            if self.invocation and self._delivered:
                self.invocation.end(
                    FunctionError.from_message("Runtime.InvalidState", "No response.")
                )
                self.invocation = None
                self._condition.notify_all()
            if not self.invocation:
                if self.retired:
                    return self.kill()
                self._send_signal(signal.SIGSTOP)
                self._stop_timer()
                if not self._condition.wait_for(
                    lambda: self.invocation or not self.alive, _IDLE_TIMEOUT_SECONDS
                ):
                    self.kill()
            if not (invocation := self.invocation):
                return None
            self._delivered = True
            timeout = self.function.timeout
            message = f"Task timed out after {timeout:.2f} seconds"
            self._schedule_kill(timeout, FunctionError.from_message("Sandbox.Timedout", message))
        headers = {
            "Content-Type": "application/json",
            "Lambda-Runtime-Aws-Request-Id": invocation.id,
            "Lambda-Runtime-Deadline-Ms": str(int((time.time() + timeout) * 1000)),
            "Lambda-Runtime-Invoked-Function-Arn": self.function.arn,
            "Lambda-Runtime-Trace-Id": invocation.trace_header,
        }
        return exchange.send_complete_response(200, invocation.event, headers.items())

    def _schedule_kill(self, seconds: float, error: FunctionError) -> None:
        def expire() -> None:
            with self._condition:
                if self._timer is timer:
                    self._log(str(error))
                    self.kill(error)

        self._stop_timer()
        self._timer = timer = threading.Timer(seconds, expire)
        timer.daemon = True
        timer.start()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _send_signal(self, signal_number: signal.Signals) -> None:
        if self.alive:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal_number)

    def _read_output(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                self._log(line.decode(errors="replace").rstrip("\n"))

    def _wait_for_exit(self) -> None:
        self._process.wait()
        self.kill()
        self._server.close()


def _read_response(exchange: Exchange, invocation: Invocation) -> None:
    if exchange.headers.get("lambda-runtime-function-response-mode") == "streaming":
        invocation.is_streamed = True
        for chunk in exchange.iterate_body():
            invocation.write(chunk)
        error_type = exchange.trailers.get("lambda-runtime-function-error-type")
        invocation.end(
            FunctionError.from_message(error_type, "The response stream failed.")
            if error_type
            else None
        )
    elif len(exchange.body) > MAX_SYNC_PAYLOAD_BYTES:
        message = (
            f"Response payload size exceeded maximum allowed ({MAX_SYNC_PAYLOAD_BYTES} bytes)."
        )
        invocation.end(FunctionError.from_message("Function.ResponseSizeTooLarge", message))
    else:
        invocation.write(exchange.body)
        invocation.end()
