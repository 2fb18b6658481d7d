"""The public chat model."""

from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.runnables import Runnable

from rillet.llm.client import OpenAICompatibleModel
from rillet.structured.extract import create_extractor


class ChatModel(OpenAICompatibleModel):
    """A `ChatOpenAI` whose calls return one complete, validated message or raise `RilletError`."""

    def with_structured_output(
        self, schema: Any = None, *, method: Any = None, include_raw: bool = False, **kwargs: Any
    ) -> Runnable[LanguageModelInput, Any]:
        """Avoid the parent's JSON parsers, which accept a truncated document."""
        if include_raw or method == "function_calling" or kwargs.keys() - {"strict"}:
            return super().with_structured_output(
                schema, method="function_calling", include_raw=include_raw, **kwargs
            )
        return create_extractor(self, schema)
