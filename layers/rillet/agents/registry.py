"""The agents of one deployment, by id. The first is the default."""

import asyncio
from collections.abc import Mapping

from rillet.agents.declaration import Agent
from rillet.errors import InvalidRequestError, SetupError, StateConflictError
from rillet.mcp.catalog import Catalog
from rillet.settings import Settings
from rillet.threads.record import DEFAULT_AGENT_ID, ThreadRecord


class AgentRegistry:
    def __init__(self, agents: Mapping[str, Agent], settings: Settings) -> None:
        if not agents or not all(isinstance(agent, Agent) for agent in agents.values()):
            raise SetupError(
                f"create_app takes an Agent, or a mapping of ids to Agents, got {agents!r}."
            )
        if invalid_ids := [id for id in agents if not (isinstance(id, str) and 0 < len(id) <= 128)]:
            raise SetupError(f"An agent's id is 1 to 128 characters, got {invalid_ids[0]!r}.")
        self.agent_ids = list(agents)
        self._agents = dict(agents)
        self._catalogs = {id: Catalog(agent.mcp, settings) for id, agent in agents.items()}

    @property
    def approver_groups(self) -> set[str]:
        return {group for agent in self._agents.values() for group in agent.approver_groups}

    def find_agent_id(self, agent_id: str) -> str | None:
        """A thread that was created when the deployment had one agent uses the default agent."""
        if agent_id in self._agents:
            return agent_id
        return self.agent_ids[0] if agent_id == DEFAULT_AGENT_ID else None

    def select_agent_id(self, requested_id: str | None, record: ThreadRecord) -> str:
        """Return the agent of a new run. A thread keeps its agent while that agent exists."""
        if requested_id is not None and requested_id not in self._agents:
            message = f"There is no agent {requested_id!r}. The agents are {self.agent_ids}."
            raise InvalidRequestError("agent_not_found", message)
        if not record.run_count:
            return requested_id or self.agent_ids[0]
        thread_agent_id = self.find_agent_id(record.agent_id)
        if thread_agent_id and requested_id in (None, thread_agent_id):
            return thread_agent_id
        if requested_id and not thread_agent_id and not record.queue:
            return requested_id
        fix = "Start a new thread" if thread_agent_id else "Send a message with `agent` to move it"
        message = f"This thread belongs to the agent {record.agent_id!r}. {fix}."
        raise StateConflictError("agent_mismatch", message)

    def get_agent(self, agent_id: str) -> Agent:
        """An agent that no longer exists has no tools or policies, so its runs can be cancelled."""
        found_id = self.find_agent_id(agent_id)
        return self._agents[found_id] if found_id else Agent()

    def get_mcp_catalog(self, agent_id: str) -> Catalog:
        return self._catalogs[agent_id]

    async def refresh_mcp_catalogs(self) -> None:
        await asyncio.gather(*(catalog.refresh_tool_lists() for catalog in self._catalogs.values()))
