"""The declaration of an MCP server."""

import hashlib
import os
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from rillet.errors import SetupError
from rillet.mcp.protocol import NotExecutedError

_VALID_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # The tool names that every provider accepts.


@dataclass(frozen=True)
class McpServer:
    """An MCP server whose tools the agent may call.

        McpServer("knowledge", url="${KNOWLEDGE_URL}/mcp", sigv4=True,
                  repeatable=["search_knowledge_base"])

    `${NAME}` in `url`, `command`, `env` or `token_secret` is that environment variable, read on
    first use. While one is unset the agent runs without this server, and a status names it.

    Args:
        name: The server's name in statuses and logs.
        url: Its streamable HTTP endpoint.
        command: Instead of `url`, a stdio server to start once per execution environment.
        env: Variables for the command, which inherits no credentials or keys.
        token_secret: The name or ARN of a Secrets Manager secret that holds a bearer token.
        sigv4: Sign requests with the agent's role, for an IAM-protected Function URL.
        tools: Offer the model only these tools. By default, all of them.
        repeatable: The tools that are safe to run again when a reply is lost.
        prefix: Prepended to each tool's name, to avoid a name collision.
        timeout: The limit for a call or a listing, in seconds.
    """

    name: str
    _: KW_ONLY
    url: str | None = None
    command: str | Sequence[str] | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    token_secret: str | None = None
    sigv4: bool = False
    tools: Collection[str] | None = None
    repeatable: Collection[str] = ()
    prefix: str = ""
    timeout: float = 30

    def __post_init__(self) -> None:
        if error := self._find_option_error():
            raise SetupError(f"McpServer({self.name!r}): {error}.")

    def _find_option_error(self) -> str | None:
        if not _VALID_NAME.fullmatch(self.name):
            return "name must be 1 to 64 letters, digits, '_' or '-'"
        if bool(self.url) == bool(self.command):
            return 'set either url or command. To read a variable, write url="${NAME}/mcp"'
        if self.url and not self.url.strip().lower().startswith(("http://", "https://", "${")):
            return "url must start with https:// or http://"
        if self.command and (self.token_secret or self.sigv4):
            return "token_secret and sigv4 require url. Pass a command's credentials in env"
        if self.url and self.env:
            return "env requires command. Pass a url's token in token_secret"
        if self.token_secret and self.sigv4:
            return "set either token_secret or sigv4, because both use the Authorization header"
        if isinstance(self.tools, str) or isinstance(self.repeatable, str):
            return 'tools and repeatable must be lists of names, such as ["search"]'
        if self.prefix and not _VALID_NAME.fullmatch(self.prefix):
            return f"prefix must be 1 to 64 letters, digits, '_' or '-', got {self.prefix!r}"
        if self.timeout <= 0:
            return f"timeout must be positive, got {self.timeout!r}"
        return None

    def build_tool_name(self, remote_name: str) -> str:
        """Return the tool's name for the model, approvals and the audit trail."""
        name = self.prefix + remote_name
        sanitized = re.sub(r"[./ :]", "_", name)
        if _VALID_NAME.fullmatch(sanitized):
            return sanitized
        # Truncation or further replacement could cause a collision, so append a hash.
        digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
        return f"{re.sub(r'[^A-Za-z0-9_-]+', '_', name)[:55]}_{digest}"

    def resolve_target(self) -> list[str]:
        """Return the URL, or the command's arguments, with variables expanded."""
        if self.url:
            return [expand_variables(self.url.strip())]
        arguments = shlex.split(self.command) if isinstance(self.command, str) else self.command
        return [expand_variables(str(argument)) for argument in arguments or ()]


def expand_variables(text: str) -> str:
    def substitute_variable(match: re.Match[str]) -> str:
        name, slash = match.groups()
        if not (value := os.environ.get(name, "").strip()):
            raise NotExecutedError(f"needs the variable {name}, which is not set")
        # A Function URL ends in a slash, which "${URL}/mcp" must not duplicate.
        return value.rstrip("/") + slash if slash else value

    return re.sub(r"\$\{(\w+)\}(/?)", substitute_variable, text)
