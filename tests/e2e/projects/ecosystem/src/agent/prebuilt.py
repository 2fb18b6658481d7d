"""Graphs from deepagents, langgraph-supervisor and langgraph-swarm."""

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langgraph_supervisor import create_supervisor
from langgraph_swarm import create_handoff_tool, create_swarm

from agent.tools import book_room, model

hotels = create_agent(model, [book_room], name="hotels")
subagent = {
    "name": "hotels",
    "description": "Books hotels.",
    "system_prompt": "Book hotels.",
    "tools": [book_room],
}

deep_agent = create_deep_agent(model, subagents=[subagent], name="planner")
supervisor = create_supervisor([hotels], model=model)
front_desk = create_agent(model, [create_handoff_tool(agent_name="hotels")], name="front_desk")
swarm = create_swarm([front_desk, hotels], default_active_agent="front_desk").compile()
