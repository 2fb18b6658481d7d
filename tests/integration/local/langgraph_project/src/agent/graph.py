from langchain.agents import create_agent

from .tools import refund

graph = create_agent("openai:gpt-6-luna", [refund])
