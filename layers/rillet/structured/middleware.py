"""Makes an agent's final answer, after its tool calls, a validated value."""

import json
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from rillet.llm.base_middleware import ModelCallMiddleware, ModelHandler
from rillet.llm.client import OpenAICompatibleModel
from rillet.llm.listener import emit_event
from rillet.structured.generation import (
    DEFAULT_RETRIES,
    append_instructions,
    generate_validated_output,
)
from rillet.structured.output_schema import OutputSchema
from rillet.structured.response_format import build_response_format


class StructuredOutputMiddleware(ModelCallMiddleware):
    """The last message holds the JSON, and is marked with `rillet_result` in its metadata."""

    def __init__(self, shape: Any = None, *, retries: int = DEFAULT_RETRIES) -> None:
        self.shape = OutputSchema.from_source(shape)
        self.retries = retries

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: ModelHandler
    ) -> ModelResponse[Any]:
        tool_instruction = "Call tools first if you need them. " if request.tools else ""
        system = append_instructions(
            request.system_message, tool_instruction + self.shape.instructions
        )

        async def call_model(model: BaseChatModel, corrections: list[BaseMessage]) -> BaseMessage:
            messages: list[Any] = [*request.messages, *corrections]
            model_request = request.override(model=model, system_message=system, messages=messages)
            if isinstance(model, OpenAICompatibleModel):
                model_request = self._add_response_format(
                    model_request, model, is_retry=bool(corrections)
                )
            return (await handler(model_request)).result[-1]

        output = await generate_validated_output(
            request.model, self.shape, call_model, emit_event, self.retries
        )
        if output.value is None:
            return ModelResponse(result=[output.message])
        final_message = output.message.model_copy(
            update={
                "content": json.dumps(output.raw_value, ensure_ascii=False),
                "response_metadata": {**output.message.response_metadata, "rillet_result": True},
            }
        )
        return ModelResponse(result=[final_message])

    def _add_response_format(
        self, request: ModelRequest[Any], model: OpenAICompatibleModel, *, is_retry: bool
    ) -> ModelRequest[Any]:
        """Return `request` with the provider's native mode, unless that prevents tool calls.

        Most servers enforce a format with a grammar that excludes tool calls. For those, the format
        is added only on a retry, after the model has answered without calling a tool.
        """
        if request.tools and not model.is_openai:
            if not is_retry:
                return request
            request = request.override(tools=[], tool_choice=None)
        response_format = build_response_format(
            self.shape.schema, is_openai=model.is_openai, is_retry=is_retry
        )
        # Given as response_format, bind_tools would rewrite it, and every tool, as strict.
        extra_body = request.model_settings.get("extra_body", model.extra_body) or {}
        settings = {
            **request.model_settings,
            "extra_body": {**extra_body, "response_format": response_format},
        }
        return request.override(model_settings=settings)
