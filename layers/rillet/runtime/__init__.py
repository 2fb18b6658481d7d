"""Streams any ASGI app from Lambda's managed Python runtime. It is independent of agents."""

from rillet.runtime.invocation import Invocation, get_current_invocation

__all__ = ["Invocation", "get_current_invocation"]
