from langchain.agents import create_agent

from agent.tools import refund

graph = create_agent("anthropic:claude-sonnet-5-6", [refund])
