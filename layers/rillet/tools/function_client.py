"""The agent's side of a call to a tool function."""

import asyncio
import time
from typing import Any

from rillet.tools.base import Outcome
from rillet.tools.call_record import ToolCallRecord, ToolCallStatus
from rillet.tools.invocation import (
    FunctionFailedError,
    NotExecutedError,
    ResponseLostError,
    invoke_function,
)

_POLL_SECONDS = 0.2


async def invoke_or_await_result(
    function_name: str,
    event: dict[str, Any],
    record: ToolCallRecord,
    status: ToolCallStatus,
    timeout: float,
) -> Outcome | None:
    """Return None if the function failed after starting the call. May raise `TimeoutError`."""
    if status.started_at is not None:  # An earlier attempt started the call.
        deadline = status.started_at + timeout + 1  # `started_at` is rounded down.
        while not status.outcome and time.time() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
            status = await record.get_status()
        return status.outcome

    not_executed = NotExecutedError(f"its function did not start within {timeout:g} seconds")
    timed_out = False
    try:
        async with asyncio.timeout(timeout):
            return await _invoke_until_answered(function_name, event, record)
    except NotExecutedError as error:
        not_executed = error
    except FunctionFailedError:
        not_executed = NotExecutedError("its function failed to start; the function's log says why")
    except TimeoutError:
        timed_out = True
    status = await record.close()
    if status.started_at is None:
        return not_executed.outcome
    if timed_out and not status.outcome:
        raise TimeoutError
    return status.outcome


async def _invoke_until_answered(
    function_name: str, event: dict[str, Any], record: ToolCallRecord
) -> Outcome:
    while True:
        try:
            response = await invoke_function(function_name, event)
            break
        except ResponseLostError:  # The record lets only one invocation run the call.
            await asyncio.sleep(_POLL_SECONDS)
    if not isinstance(response, dict) or not response.keys() & {"ok", "taken"}:
        message = "its function's Handler is not this tool; correct it in template.yaml"
        raise NotExecutedError(message)
    if "ok" in response:
        return Outcome(**response)
    while not (outcome := (await record.get_status()).outcome):  # noqa: ASYNC110
        await asyncio.sleep(_POLL_SECONDS)
    return outcome
