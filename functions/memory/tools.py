"""Facts about a user that last across threads. These tools run in the agent's function."""

import hashlib

from langgraph.config import get_store

from rillet import ToolContext

MAX_RECALLED_FACTS = 50


async def remember(topic: str, fact: str, context: ToolContext) -> str:
    """Save a lasting fact about the user, replacing the topic's last. An empty fact deletes it."""
    namespace, key = build_namespace(context.user), topic.strip().casefold()
    if not fact.strip():
        await get_store().adelete(namespace, key)
        return "Deleted."
    await get_store().aput(namespace, key, {"fact": fact})
    return "Saved."


async def recall(context: ToolContext) -> dict[str, str]:
    """Return the facts saved about the user in any conversation, by topic, newest first."""
    items = await get_store().asearch(build_namespace(context.user), limit=MAX_RECALLED_FACTS)
    return {item.key: item.value["fact"] for item in items}


def build_namespace(user_id: str) -> tuple[str, str]:
    """`user_id` is verified, so a model cannot choose it. A label must not contain a period."""
    return "memories", hashlib.sha256(user_id.encode()).hexdigest()
