"""The exception tree. Every message is safe to show to the caller.

    RilletError                     ends a run with an `error` event
    ├── SetupError                  invalid declaration or settings
    └── RequestError                rejects a request before its stream starts
        ├── MalformedRequestError
        ├── AuthenticationError
        ├── PermissionDeniedError
        ├── NotFoundError
        ├── StateConflictError
        ├── RunEndedError
        ├── BodyTooLargeError
        ├── InvalidRequestError
        ├── RateLimitError
        └── UnavailableError

Packages add their own subclasses. `rillet.api.errors` maps request errors to HTTP statuses.
"""

from collections.abc import Mapping
from typing import Any


class RilletError(Exception):
    """An error with a stable `code`.

    `diagnostics` is for the log only. It may quote user text, so the run protects it first.
    """

    def __init__(
        self, code: str, message: str, *, diagnostics: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.diagnostics = dict(diagnostics or {})


class SetupError(RilletError, ValueError):
    """The agent's declaration or settings are invalid. The message gives the fix."""

    def __init__(self, message: str) -> None:
        super().__init__("setup_error", message)


class RequestError(RilletError):
    """`details` become fields of the problem document."""

    def __init__(
        self, code: str, message: str, *, retry_after_seconds: int | None = None, **details: Any
    ) -> None:
        super().__init__(code, message)
        self.retry_after_seconds = retry_after_seconds
        self.details = details


class MalformedRequestError(RequestError):
    """The body or a header cannot be parsed."""


class AuthenticationError(RequestError):
    """The credentials are missing or invalid."""

    def __init__(self, message: str, *, has_token: bool = True) -> None:
        super().__init__("unauthorized", message)
        self.has_token = has_token


class PermissionDeniedError(RequestError):
    """The caller is not in the required group."""


class NotFoundError(RequestError):
    """The resource does not exist, or belongs to another user."""

    def __init__(self, resource: str) -> None:
        super().__init__(f"{resource}_not_found", f"There is no such {resource}.")


class StateConflictError(RequestError):
    """The request conflicts with the current state of the thread."""


class RunEndedError(RequestError):
    """The run has ended and the client already has all its events."""


class BodyTooLargeError(RequestError):
    """The body exceeds the size limit."""


class InvalidRequestError(RequestError):
    """The request is well-formed, but a value is not acceptable."""


class RateLimitError(RequestError):
    """A rate, token or queue limit is exceeded."""


class UnavailableError(RequestError):
    """A dependency is unavailable. The request can be retried."""
