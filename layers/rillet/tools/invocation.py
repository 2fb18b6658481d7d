"""One synchronous Lambda invocation, and what is known when it fails."""

import json
from typing import Any

from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    ConnectTimeoutError,
    EndpointConnectionError,
)

from rillet import aws
from rillet.retry import Backoff
from rillet.telemetry import logger
from rillet.tools.base import Outcome

_THROTTLE_BACKOFF = Backoff(initial_seconds=0.1, max_seconds=2)
_THROTTLE_CODES = {"TooManyRequestsException", "EC2ThrottledException", "ResourceNotReadyException"}
_REASON_BY_CODE = {
    "ResourceNotFoundException": "its function is not deployed; add it to template.yaml",
    "AccessDeniedException": "the agent may not invoke its function; allow it in template.yaml",
}


class NotExecutedError(Exception):
    """Lambda rejected the invocation, so the function never received it."""

    @property
    def outcome(self) -> Outcome:
        return Outcome(False, f"The tool was not run: {self}.")


class FunctionFailedError(Exception):
    """The function raised, ran out of time or memory, or exited."""


class ResponseLostError(Exception):
    """No response arrived. The function may still be running."""


async def invoke_function(function_name: str, event: object) -> Any:
    """Retry throttled requests until the caller's timeout cancels this."""
    async for _ in _THROTTLE_BACKOFF.iterate_attempts():
        try:
            return await aws.run_in_thread(lambda: _invoke_once(function_name, event))
        except EndpointConnectionError, ConnectTimeoutError:
            continue
        except BotoCoreError as error:
            raise ResponseLostError from error
        except ClientError as error:
            if (code := aws.get_error_code(error)) in _THROTTLE_CODES:
                continue
            logger.warning("Invoke failed", function=function_name, code=code)
            if error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500:
                raise ResponseLostError from error
            reason = _REASON_BY_CODE.get(code, f"Lambda refused it ({code})")
            raise NotExecutedError(reason) from error
    raise AssertionError("_THROTTLE_BACKOFF has no attempt limit.")


def _invoke_once(function_name: str, event: object) -> Any:
    client = aws.get_client("lambda")
    response = client.invoke(FunctionName=function_name, Payload=json.dumps(event))
    payload = response["Payload"].read()
    if "FunctionError" in response:
        raise FunctionFailedError
    try:
        return json.loads(payload)
    except ValueError:  # Other runtimes can return any bytes.
        return payload.decode(errors="replace")
