"""The tokens available for messages, reduced when the provider reports an overflow."""

import math
import sys
import time
from collections.abc import Sequence

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from rillet.llm.truncation import TrimmedMessages, estimate_tokens, trim_messages

_DEFAULT_CONTEXT_TOKENS = 128_000
_LEARNED_LIMIT_TTL_SECONDS = 600


def get_context_tokens(model: BaseChatModel) -> int:
    """Return the context window in the model's LangChain profile, or a default."""
    return (model.profile or {}).get("max_input_tokens") or _DEFAULT_CONTEXT_TOKENS


class LearnedContextLimit:
    """The limit that one model's overflow errors have revealed.

    Token counts are estimates, which an unusual text can distort. So the limit expires, and it
    removes only the oldest turns of other threads.
    """

    def __init__(self) -> None:
        self._tokens = 0
        self._expires_at = -math.inf

    def apply_limit(self, tokens: int) -> int:
        return min(tokens, self._tokens) if time.monotonic() < self._expires_at else tokens

    def set_limit(self, tokens: int) -> None:
        self._tokens, self._expires_at = tokens, time.monotonic() + _LEARNED_LIMIT_TTL_SECONDS


class TokenBudget:
    """The budget of one model call. `reserved_tokens` is for input other than the messages."""

    def __init__(
        self,
        learned_limit: LearnedContextLimit,
        context_tokens: int,
        *,
        output_tokens: int | None,
        reserved_tokens: int,
        can_truncate_turn: bool = True,
    ) -> None:
        self._learned_limit = learned_limit
        self._can_truncate_turn = can_truncate_turn
        self._reserved_tokens = reserved_tokens
        output_tokens = min(output_tokens or 4096, context_tokens // 4)
        self._limit = context_tokens - output_tokens - reserved_tokens
        self._is_reduced = False

    def trim_messages(self, messages: Sequence[BaseMessage]) -> TrimmedMessages:
        limit = self._limit if self._can_truncate_turn else sys.maxsize
        return trim_messages(messages, limit, self._learned_limit.apply_limit(self._limit))

    def reduce_limit(
        self, messages: Sequence[BaseMessage], fraction: float, context_limit: int | None
    ) -> bool:
        """Allow `fraction` of the rejected size. Return False if nothing more can be omitted."""
        rejected_tokens = estimate_tokens(self.trim_messages(messages).messages)
        self._limit = int(rejected_tokens * fraction)
        if context_limit:
            self._limit = min(self._limit, context_limit * 3 // 4 - self._reserved_tokens)
        self._is_reduced = True
        return estimate_tokens(self.trim_messages(messages).messages) < rejected_tokens

    def record_success(self) -> None:
        if self._is_reduced:
            self._learned_limit.set_limit(self._limit)
