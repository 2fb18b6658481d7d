"""Test an agent offline: a scripted model, and the host that `rillet dev` runs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rillet.local.faults import AwsRequest, Fault
    from rillet.local.model import ScriptedModel
    from rillet.local.reply import Reply
    from rillet.testing.host import Host

__all__ = ["AwsRequest", "Fault", "Host", "Reply", "ScriptedModel"]

# pytest loads this package in every run, for the fixtures, so nothing is imported until used.
_MODULE_BY_NAME = {
    "AwsRequest": "rillet.local.faults",
    "Fault": "rillet.local.faults",
    "Host": "rillet.testing.host",
    "Reply": "rillet.local.reply",
    "ScriptedModel": "rillet.local.model",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_NAME[name]), name)
