"""Graphs with the shapes of common LangGraph projects. None imports Rillet."""
