"""The tool boundary, through which every LangChain tool call in a run passes."""
