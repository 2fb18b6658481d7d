"""Structured output that streams. `OutputSchema` needs no LangChain; the `extract` module does."""

from rillet.structured.output_schema import Field, OutputSchema

__all__ = ["Field", "OutputSchema"]
