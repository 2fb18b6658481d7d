"""Middleware that bounds an agent's loop, and retries invalid third-party responses."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from rillet.errors import RilletError
from rillet.events import ResetEvent, StatusEvent
from rillet.llm.base_middleware import ModelCallMiddleware, ModelHandler
from rillet.llm.client import OpenAICompatibleModel
from rillet.llm.errors import ModelRequestError
from rillet.llm.finish_reasons import allows_empty_response, build_error_metadata
from rillet.llm.listener import emit_event
from rillet.llm.retry_loop import call_with_retries
from rillet.llm.third_party_models import SETTING_NAMES, classify_exception, validate_message
from rillet.llm.token_budget import LearnedContextLimit, TokenBudget, get_context_tokens
from rillet.llm.truncation import estimate_text_tokens, find_turn_start


class LoopLimitMiddleware(ModelCallMiddleware):
    """Ends a turn that exceeds `max_tool_rounds` or repeats a call more than `max_repeats` times.

    It counts in the thread's messages, so no pause, crash or continuation resets a limit.
    Summarization removes messages, so `count_rounds` may supply the number of tool rounds that the
    turn has completed before this model call. The larger count applies.
    """

    def __init__(
        self,
        max_tool_rounds: int = 5,
        *,
        max_repeats: int = 2,
        count_rounds: Callable[[], int] | None = None,
    ) -> None:
        self.max_tool_rounds = max_tool_rounds
        self.max_repeats = max_repeats
        self.count_rounds = count_rounds

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: ModelHandler
    ) -> ModelResponse[Any]:
        run_round_count = self.count_rounds() if self.count_rounds else 0
        response = await handler(request)
        message = response.result[-1]
        if isinstance(message, AIMessage) and message.tool_calls:
            messages = request.state["messages"]
            turn = messages[find_turn_start(messages, len(messages)) :]
            if error := self._get_limit_error(turn, message.tool_calls, run_round_count):
                return _build_failed_response(message, error)
        return response

    def _get_limit_error(
        self, turn: Sequence[BaseMessage], calls: list[ToolCall], run_round_count: int
    ) -> RilletError | None:
        rounds: list[dict[str | None, str]] = []
        result_counts: Counter[tuple[str | None, str]] = Counter()
        for message in turn:
            if isinstance(message, AIMessage) and message.tool_calls:
                rounds.append({call["id"]: _serialize_call(call) for call in message.tool_calls})
            elif isinstance(message, ToolMessage) and rounds:
                result_counts[rounds[-1].get(message.tool_call_id), str(message.content)] += 1

        requested = {_serialize_call(call) for call in calls}
        recent_rounds = [set(round_calls.values()) for round_calls in rounds[-self.max_repeats :]]
        unchanged = {call for (call, _), n in result_counts.items() if n >= self.max_repeats}
        if recent_rounds == [requested] * self.max_repeats or requested <= unchanged:
            return RilletError(
                "repeated_tool_call",
                "The agent was stopped because it kept repeating the same tool call. "
                "Send a message to continue, perhaps with more detail.",
            )
        if max(len(rounds), run_round_count) >= self.max_tool_rounds:
            return RilletError(
                "tool_round_limit",
                f"The agent was stopped at its limit of {self.max_tool_rounds} rounds of tool "
                "calls, without an answer. Send a message to continue.",
            )
        return None


class ModelRetryMiddleware(ModelCallMiddleware):
    """Gives third-party models the trimming, validation and retries that `ChatModel` has."""

    def __init__(self, *, max_retries: int = 2) -> None:
        self.max_retries = max_retries
        self._context_limit = LearnedContextLimit()

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: ModelHandler
    ) -> ModelResponse[Any]:
        if isinstance(request.model, OpenAICompatibleModel):
            return await handler(request)
        last_message: AIMessage | None = None

        async def call_model(messages: list[Any]) -> ModelResponse[Any]:
            nonlocal last_message
            last_message = None
            try:
                response = await handler(request.override(messages=messages))
            except Exception as exception:
                error = not isinstance(exception, RilletError) and classify_exception(exception)
                if not error:
                    raise
                raise error from None
            if isinstance(message := response.result[0], AIMessage):
                last_message = message
                validate_message(message, allow_empty=allows_empty_response(request.messages))
            return response

        def report_retry(error: ModelRequestError, status: str) -> None:
            if last_message:  # After an exception, the run retracts the text itself.
                emit_event(ResetEvent(keep=0))
            emit_event(StatusEvent(content=status))

        budget = TokenBudget(
            self._context_limit,
            get_context_tokens(request.model),
            output_tokens=None,
            reserved_tokens=estimate_text_tokens(request.system_prompt or ""),
        )
        try:
            return await call_with_retries(
                call_model,
                request.messages,
                budget,
                max_retries=self.max_retries,
                backoff=None,
                on_retry=report_retry,
            )
        except ModelRequestError as error:
            public_error = error.to_public_error(SETTING_NAMES)
            if last_message and error.code != "model_cut_off":
                return _build_failed_response(last_message, public_error)
            if last_message:
                emit_event(ResetEvent(keep=0))
            raise public_error from None


def _serialize_call(call: ToolCall) -> str:
    return json.dumps([call["name"], call["args"]], sort_keys=True, default=str)


def _build_failed_response(message: AIMessage, error: RilletError) -> ModelResponse[Any]:
    """Return `message` without its calls, so that the thread has no unanswered call."""
    reasoning = message.additional_kwargs.get("reasoning_content")
    failed_message = AIMessage(
        str(message.text),
        id=message.id,
        additional_kwargs={"reasoning_content": reasoning} if reasoning else {},
        usage_metadata=message.usage_metadata,
        response_metadata=build_error_metadata(error),
    )
    return ModelResponse(result=[failed_message])
