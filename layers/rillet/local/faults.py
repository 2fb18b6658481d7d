"""An intercepted AWS request, and the faults that a test can inject into it."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class AwsRequest:
    service: str
    """The signing name, such as `dynamodb`, `lambda` or `ses`."""
    operation: str
    body: Any
    """The parsed body. For Lambda's `Invoke`, the event."""
    function: str
    """The logical id of the function that is calling."""
    target: str | None = None
    """For `Invoke`, the name of the function that is called."""
    asynchronous: bool = False


@dataclass(frozen=True)
class Fault:
    kind: Literal["throttle", "error", "lose_reply", "delay"]
    seconds: float = 0

    @classmethod
    def throttle(cls) -> Fault:
        """The service's own throttling error. The request is not applied."""
        return cls("throttle")

    @classmethod
    def error(cls) -> Fault:
        """A 500. The request is not applied."""
        return cls("error")

    @classmethod
    def lose_reply(cls) -> Fault:
        """The request is applied, and then the connection drops."""
        return cls("lose_reply")

    @classmethod
    def delay(cls, seconds: float) -> Fault:
        """The request is applied after `seconds`, even if the calling process has exited."""
        return cls("delay", seconds)
