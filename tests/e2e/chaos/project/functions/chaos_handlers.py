"""The tools as Lambda functions."""

import chaos_tools

from rillet import tool

# A timeout includes the cold start, which is slow on a busy machine.
record, reship, refund, notify = (
    tool(timeout=20)(function)
    for function in (chaos_tools.record, chaos_tools.reship, chaos_tools.refund, chaos_tools.notify)
)
lookup = tool(timeout=20, repeatable=True)(chaos_tools.lookup)


def legacy(event, context):
    return chaos_tools.report_effect("legacy", **event)
