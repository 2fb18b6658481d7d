"""The stdio transport: a subprocess that starts on first use and is reused across invocations."""

import asyncio
import os
import tempfile
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress

from pydantic_core import to_json

from rillet.mcp import protocol
from rillet.mcp.protocol import Message, NotExecutedError, ResponseLostError, Session
from rillet.mcp.server import McpServer, expand_variables

# The variables needed to run a program. Credentials are passed only if `env` names them.
_SHARED_ENV = ("PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR", "LD_LIBRARY_PATH", "PYTHONPATH")


class _ServerProcess:
    """One subprocess and its pending requests."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.pending_replies: dict[object, asyncio.Future[Message]] = {}
        self.has_replied = False
        self.is_alive = True
        self._reader_task = asyncio.create_task(self._read_messages())

    def write_message(self, message: Message) -> None:
        assert self.process.stdin
        self.process.stdin.write(to_json(message) + b"\n")

    async def stop(self) -> None:
        self.is_alive = False
        self._reader_task.cancel()
        await asyncio.wait([self._reader_task])
        assert self.process.stdin
        self.process.stdin.close()  # MCP's shutdown signal.
        with suppress(TimeoutError):
            await asyncio.wait_for(self.process.wait(), 0.5)
        with suppress(ProcessLookupError):
            self.process.kill()
        with suppress(TimeoutError):  # A grandchild can hold the pipe open.
            await asyncio.wait_for(self.process.communicate(), 1)

    async def _read_messages(self) -> None:
        assert self.process.stdout
        error = ResponseLostError("exited before it replied; run its command to see the error")
        try:
            async for line in self.process.stdout:
                message = protocol.parse_message(line)  # Empty for a log line on stdout.
                if not isinstance(message.get("id"), int | str):
                    continue
                if "method" in message:
                    self.write_message(protocol.build_reply(message))
                    continue
                self.has_replied = True
                if (reply := self.pending_replies.get(message["id"])) and not reply.done():
                    reply.set_result(message)
        except ValueError:
            error = protocol.ResponseTooLargeError()
        finally:
            self.is_alive = False
            for reply in self.pending_replies.values():
                if not reply.done():
                    reply.set_exception(error)


class StdioTransport:
    def __init__(self, server: McpServer, *, show_stderr: bool) -> None:
        declared = {name: expand_variables(value) for name, value in server.env.items()}
        inherited = {name: os.environ[name] for name in _SHARED_ENV if name in os.environ}
        self.secrets = list(declared.values())
        self._command = server.resolve_target()
        self._env = {"HOME": tempfile.gettempdir(), **inherited, **declared}
        self._stderr = None if show_stderr else DEVNULL
        self._child: _ServerProcess | None = None

    async def send(self, message: Message, session: Session, schema: Message) -> Message:
        child = self._child
        if not session.id:  # Sessions open one at a time, so two starts cannot race.
            child = child if child and child.is_alive else await self._start_process()
            session.id = str(child.process.pid)
        if not child or not child.is_alive or session.id != str(child.process.pid):
            raise protocol.StaleSessionError("exited")
        child.write_message(message)
        if "id" not in message:
            return {}
        child.pending_replies[message["id"]] = asyncio.get_running_loop().create_future()
        try:
            return await child.pending_replies[message["id"]]
        finally:
            del child.pending_replies[message["id"]]

    async def reset(self) -> None:
        # A process that has never replied may still be starting.
        if self._child and self._child.has_replied and not self._child.pending_replies:
            await self.close()

    async def close(self) -> None:
        if child := self._child:
            await child.stop()
            if self._child is child:
                self._child = None

    async def _start_process(self) -> _ServerProcess:
        await self.close()
        try:
            process = await asyncio.create_subprocess_exec(
                *self._command,
                env=self._env,
                stdin=PIPE,
                stdout=PIPE,
                stderr=self._stderr,
                limit=protocol.MAX_MESSAGE_BYTES,
            )
        except OSError as error:
            raise NotExecutedError(f"cannot be started ({error.strerror})") from error
        self._child = _ServerProcess(process)
        return self._child
