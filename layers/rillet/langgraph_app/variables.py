"""Loads a project's environment variables. No message includes a value."""

import json
import os
import sys

from botocore.exceptions import BotoCoreError, ClientError

from rillet import aws
from rillet.agents.langgraph_config import LangGraphConfig, is_valid_variable
from rillet.errors import SetupError
from rillet.telemetry import logger

_SECRET_VARIABLE = "RILLET_ENV_SECRET"
# A developer's `.env` must not disable authentication or replace the function's role.
_RESERVED_NAMES = {
    *("RILLET_LOCAL", "RILLET_DEMO", "AWS_SAM_LOCAL", "AWS_PROFILE", "AWS_DEFAULT_PROFILE"),
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"),
}


def load_variables(config: LangGraphConfig) -> None:
    """Set the variables that the function lacks: from the secret, then from langgraph.json."""
    secret_id = os.environ.get(_SECRET_VARIABLE)
    variables = config.default_variables | (_fetch_secret(secret_id) if secret_id else {})
    skipped_names = []
    for name, value in variables.items():
        current_value = os.environ.get(name)
        if not current_value and not _is_reserved(name):
            os.environ[name] = value
        elif value != current_value:
            skipped_names.append(name)
    if skipped_names and "RILLET_LOCAL" not in os.environ:
        logger.warning(
            f"Ignoring {', '.join(skipped_names)} of {_SECRET_VARIABLE} or langgraph.json: "
            "the name is reserved, or the function's configuration sets it."
        )
    # LangSmith caches the variables that it read before the snapshot.
    if langsmith_utils := sys.modules.get("langsmith.utils"):
        langsmith_utils.get_env_var.cache_clear()


def _is_reserved(name: str) -> bool:
    # Settings are read case-insensitively.
    return name.upper() in _RESERVED_NAMES or name.startswith("AWS_ENDPOINT_URL")


def _fetch_secret(secret_id: str) -> dict[str, str]:
    subject = f"The secret {secret_id} ({_SECRET_VARIABLE})"
    fix = f"Upload the project's variables with `rillet secrets push {secret_id}`."
    try:
        response = aws.get_client("secretsmanager").get_secret_value(SecretId=secret_id)
    except (BotoCoreError, ClientError) as error:
        code = aws.get_error_code(error) if isinstance(error, ClientError) else ""
        if code == "ResourceNotFoundException":
            raise SetupError(f"{subject} is empty or does not exist. {fix}") from None
        raise SetupError(f"{subject} cannot be read. {error}") from None
    try:
        variables = json.loads(response.get("SecretString", ""))
    except ValueError:
        variables = None
    if not isinstance(variables, dict):
        raise SetupError(f"{subject} is not a JSON object. {fix}")
    for name, value in variables.items():
        if not is_valid_variable(name, value):
            raise SetupError(f"{subject} must map variable names to strings; {name!r} does not.")
    return {name: value for name, value in variables.items() if value}
