"""The DynamoDB cache of a server's tool list, so that a cold start sends no `tools/list`.

PK MCP#<name>#<hash of its address>   SK head     refresh time, last error, digest of the list
                                      SK 0, 1...  the compressed list, written when it changes
"""

import hashlib
import time
import zlib
from dataclasses import dataclass, field

from pydantic_core import from_json, to_json

from rillet.dynamodb.errors import ConditionFailedError, StorageUnavailableError
from rillet.dynamodb.items import DAY_SECONDS, ItemKey
from rillet.dynamodb.table import PutRequest, Table
from rillet.mcp.protocol import Message
from rillet.mcp.server import McpServer
from rillet.telemetry import log_failure

_PART_BYTES = 350_000
_TTL_SECONDS = 90 * DAY_SECONDS  # Expires the lists of servers that are no longer declared.


@dataclass
class CachedToolList:
    tools: list[Message] = field(default_factory=list)
    error: str = ""  # Why the last request to the server failed, if it did.
    refresh_at: float = 0  # Epoch seconds.


class ToolListCache:
    """A storage error or a newer format version is logged and treated as a cache miss."""

    def __init__(self, table: Table, server: McpServer) -> None:
        address = to_json([server.resolve_target(), server.token_secret, server.sigv4])
        self._table = table
        self._partition = f"MCP#{server.name}#{_compute_digest(address)}"
        self._stored_digest: str | None = None

    async def load_tool_list(self) -> CachedToolList | None:
        self._stored_digest = None
        try:
            items = {item["SK"]: item async for item in self._table.query_items(self._partition)}
        except StorageUnavailableError as error:
            log_failure("Failed to read a cached MCP tool list", error)
            return None
        if not (header := items.get("head")):
            return None
        data = b"".join(items.get(str(i), {}).get("data", b"") for i in range(header["parts"]))
        if _compute_digest(data) != header["digest"]:  # Partially rewritten or expired.
            return None
        self._stored_digest = header["digest"]
        return CachedToolList(from_json(zlib.decompress(data)), header["problem"], header["due"])

    async def save_tool_list(self, tool_list: CachedToolList) -> bool:
        """Return False if the write failed."""
        data = zlib.compress(to_json(tool_list.tools))
        parts = [data[start : start + _PART_BYTES] for start in range(0, len(data), _PART_BYTES)]
        status = {"problem": tool_list.error, "due": int(tool_list.refresh_at)}
        try:
            if (digest := _compute_digest(data)) != self._stored_digest:
                for index, part in enumerate(parts):
                    await self._put_item(str(index), data=part)
            await self._put_item("head", digest=digest, parts=len(parts), **status)
        except (StorageUnavailableError, ConditionFailedError) as error:
            log_failure("Failed to cache an MCP tool list", error)
            return False
        self._stored_digest = digest
        return True

    async def _put_item(self, sort_key: str, **values: object) -> None:
        values["ttl"] = int(time.time()) + _TTL_SECONDS
        await self._table.put_items(PutRequest(ItemKey(self._partition, sort_key), values))


def _compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
