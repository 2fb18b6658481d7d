"""Error formats for the Runtime API and the log."""

import json
import traceback
from typing import Any

TYPE_HEADER = "Lambda-Runtime-Function-Error-Type"
BODY_HEADER = "Lambda-Runtime-Function-Error-Body"


def log_error(message: str, error: BaseException | None = None) -> None:
    """Print one line of JSON, because CloudWatch stores each line as an entry."""
    entry = {"level": "ERROR", "message": message}
    if error:
        entry["exception"] = "".join(traceback.format_exception(error))
    print(json.dumps(entry), flush=True)


def format_error(error: BaseException) -> dict[str, Any]:
    return {
        "errorType": type(error).__name__,
        "errorMessage": str(error),
        "stackTrace": traceback.format_tb(error.__traceback__),
    }


def format_public_error(error: BaseException) -> dict[str, Any]:
    """Omit the exception's message, because a Function URL may return this to its client."""
    return {"errorType": type(error).__name__, "errorMessage": "The function's log has the cause."}
