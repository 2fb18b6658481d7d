"""Requests one validated message from one model, over whichever API works."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from rillet.events import Usage
from rillet.llm.accumulator import ResponseAccumulator
from rillet.llm.capabilities import EndpointCapabilities, ModelApi
from rillet.llm.chat_completions import add_chat_chunk, build_chat_body
from rillet.llm.compat import ClientlessChatOpenAI
from rillet.llm.completion import build_validated_message, calculate_usage
from rillet.llm.errors import ModelRequestError
from rillet.llm.finish_reasons import allows_empty_response
from rillet.llm.listener import StreamCallbacks
from rillet.llm.responses import ResponsesEventHandler, build_responses_body
from rillet.llm.retry_loop import call_with_retries
from rillet.llm.token_budget import LearnedContextLimit, TokenBudget
from rillet.llm.transport import EventHandler
from rillet.llm.truncation import estimate_text_tokens, estimate_tokens
from rillet.retry import Backoff
from rillet.telemetry import logger


@dataclass(frozen=True)
class CompletionRequest:
    model: ClientlessChatOpenAI
    messages: Sequence[BaseMessage]
    options: dict[str, Any]
    """The rest of the request body, in Chat Completions form."""
    preferred_api: ModelApi
    send: Callable[[str, dict[str, Any], ResponseAccumulator, EventHandler], Awaitable[None]]
    """Posts a body to a path below the base URL."""
    max_retries: int
    backoff: Backoff
    context_tokens: int
    can_truncate_turn: bool
    """Whether the current turn may be shortened. Earlier turns always may."""


@dataclass
class ModelEndpoint:
    """What has been learned about one model at one URL. Copies of a model share it."""

    capabilities: EndpointCapabilities
    context_limit: LearnedContextLimit = field(default_factory=LearnedContextLimit)

    async def request_completion(
        self, request: CompletionRequest, callbacks: StreamCallbacks
    ) -> AIMessage:
        """Return a validated message, or raise the last `ModelRequestError`."""
        tools_json = json.dumps(request.options.get("tools", ""), ensure_ascii=False)
        call = _ModelCall(request, callbacks, self.capabilities, estimate_text_tokens(tools_json))
        initial_capabilities = self.capabilities
        budget = TokenBudget(
            self.context_limit,
            request.context_tokens,
            output_tokens=request.options.get("max_completion_tokens"),
            reserved_tokens=call.tool_tokens,
            can_truncate_turn=request.can_truncate_turn,
        )
        message = await call_with_retries(
            call.negotiate_request,
            request.messages,
            budget,
            max_retries=request.max_retries,
            backoff=request.backoff,
            on_retry=callbacks.on_retry,
        )
        if call.capabilities is not initial_capabilities:  # Only a change that helped is kept.
            # Invalid encrypted reasoning is a property of one thread, not of the endpoint.
            self.capabilities = replace(call.capabilities, accepts_encrypted_reasoning=True)
        return message


@dataclass
class _ModelCall:
    request: CompletionRequest
    callbacks: StreamCallbacks
    capabilities: EndpointCapabilities
    tool_tokens: int

    async def negotiate_request(self, messages: list[BaseMessage]) -> AIMessage:
        """Send the request again after each error that a capability downgrade avoids."""
        while True:
            api = self.capabilities.required_api or self.request.preferred_api
            options = self.capabilities.adapt_options(self.request.options)
            try:
                return await self._send_request(api, messages, options)
            except ModelRequestError as error:
                fields = {"model": options["model"], "api": api, "code": error.code}
                fields |= {k: v for k, v in error.diagnostics.items() if k != "provider_message"}
                logger.warning("A model request failed", extra=fields)
                if not (downgraded := self.capabilities.downgrade_for_error(api, options, error)):
                    raise
                self.capabilities = downgraded
                if error.in_stream:
                    self.callbacks.on_retry(error, "The provider rejected the request. Retrying.")

    async def _send_request(
        self, api: ModelApi, messages: list[BaseMessage], options: dict[str, Any]
    ) -> AIMessage:
        request, tools = self.request, options.get("tools", ())
        tool_names = [name for tool in tools if (name := tool.get("function", tool).get("name"))]
        response = ResponseAccumulator(self.callbacks, tool_names)
        handle_event: EventHandler
        if api == "responses":
            path, handle_event = "responses", ResponsesEventHandler(response).add_event
            body = build_responses_body(messages, options, self.capabilities)
        else:
            path, handle_event = "chat/completions", partial(add_chat_chunk, response)
            body = build_chat_body(request.model, messages, options, self.capabilities)
        try:
            await request.send(path, body, response, handle_event)
            response.close()
        except asyncio.CancelledError:
            response.is_accepted = True  # The provider may start work before it sends headers.
            raise
        finally:
            usage = calculate_usage(response, estimate_tokens(messages) + self.tool_tokens)
            if response.is_accepted:
                counts = usage["input_tokens"], usage["output_tokens"], usage["total_tokens"]
                self.callbacks.on_usage(
                    Usage(input_tokens=counts[0], output_tokens=counts[1], total_tokens=counts[2])
                )
        allow_empty = allows_empty_response(request.messages)
        return build_validated_message(response, options["model"], usage, allow_empty=allow_empty)
