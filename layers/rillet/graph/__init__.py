"""Runs a LangGraph graph under the run's guarantees. Imported when the first run needs it."""
