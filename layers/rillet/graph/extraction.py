"""The work of an extraction run."""

from asyncio import AbstractEventLoop
from dataclasses import replace
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage

from rillet.events import ResultEvent
from rillet.execution.context import RunContext
from rillet.execution.results import Completed
from rillet.graph.event_loop import run_on_loop
from rillet.graph.instrumentation import Boundaries, current_boundaries, current_handler
from rillet.graph.model_boundary import ModelBoundary
from rillet.graph.output_filter import add_detokenized_validation, filter_event
from rillet.graph.suspension import SuspensionControl
from rillet.graph.usage import UsageCallbackHandler
from rillet.pii import Shield
from rillet.structured.extract import stream


async def run_extraction(
    context: RunContext, model: BaseChatModel, loop: AbstractEventLoop | None
) -> Completed:
    request, shield = context.recorder.run.request, context.vault.shield
    schema = replace(
        request.output_schema, schema=_protect_strings(shield, request.output_schema.schema)
    )
    schema = add_detokenized_validation(schema, lambda: shield)
    control = SuspensionControl(context.drain_at)
    handler = UsageCallbackHandler(context, control.model_calls)

    async def stream_output() -> ResultEvent | None:
        result = None
        async for event in stream(model, [HumanMessage(request.message or "")], schema):
            if isinstance(event, ResultEvent):
                result = event
            else:
                handler.call_on_main_loop(context.recorder.emit, filter_event(shield, event))
        return result

    boundaries = Boundaries(ModelBoundary(context, handler), None, control)
    with current_boundaries.set(boundaries), current_handler.set(handler):
        return Completed(await run_on_loop(loop, stream_output()))


def _protect_strings(shield: Shield, schema: Any) -> Any:
    """Descriptions and examples reach the model too. A schema's numbers must stay numbers."""
    if isinstance(schema, dict):
        return {key: _protect_strings(shield, value) for key, value in schema.items()}
    if isinstance(schema, list):
        return [_protect_strings(shield, item) for item in schema]
    return shield.protect(schema, "input") if isinstance(schema, str) else schema
