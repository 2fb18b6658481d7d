"""The environment variables of a local function. Only listed host variables are inherited."""

import os
from collections.abc import Mapping
from pathlib import Path

from rillet.agents.langgraph_config import LangGraphConfig
from rillet.local.env_file import read_env_file
from rillet.local.functions import Function
from rillet.local.model_settings import BEDROCK_ENDPOINT, BEDROCK_TOKEN, get_bedrock_endpoint

SECRET_KEY = "local"
_SETTING_PREFIXES = (
    *("RILLET_", "OPENAI_", "ANTHROPIC_", "LANGSMITH_"),
    *(BEDROCK_TOKEN, BEDROCK_ENDPOINT, "WEATHER_API_URL", "POWERTOOLS_LOG_LEVEL"),
)
_DEPLOYED_ONLY_PREFIXES = (
    "RILLET_ENV_SECRET",
    "RILLET_JWT_",
    "RILLET_OIDC_",
    "RILLET_MODEL_KEY_SECRET",
    "RILLET_LANGSMITH_KEY_SECRET",
)
AWS_IDENTITY_VARIABLES = (
    "AWS_PROFILE",
    "AWS_DEFAULT_PROFILE",
    "AWS_SESSION_TOKEN",
    "AWS_SECURITY_TOKEN",
)
_INHERITED_VARIABLES = (
    *("PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH"),
    *("PYTHONPATH", "PYTHONPYCACHEPREFIX", "PYTHONDONTWRITEBYTECODE"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"),
)


def get_env_file(project: Path, config: LangGraphConfig | None) -> Path:
    return (config and config.env_file) or project / ".env"


def read_user_settings(project: Path, config: LangGraphConfig | None = None) -> dict[str, str]:
    """Return `.env`, overridden by exported settings. An empty value counts as unset."""
    file_values = (config.env if config else {}) | read_env_file(get_env_file(project, config))
    exported = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_SETTING_PREFIXES)
        or name in file_values
        or (config and name.endswith("_API_KEY"))
        if value
    }
    return {name: value for name, value in (file_values | exported).items() if value}


def build_variables(
    function: Function, settings: Mapping[str, str], region: str, aws_url: str
) -> dict[str, str]:
    """Merge, in increasing precedence: inherited, template, user and Lambda variables."""
    inherited = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    declared = {
        name: value
        for name, value in function.environment.items()
        if not name.startswith(_DEPLOYED_ONLY_PREFIXES)
    }
    merged = inherited | declared | dict(settings) | get_bedrock_endpoint(settings, region)
    no_proxy_hosts = (
        merged.get("NO_PROXY"),
        os.environ.get("no_proxy", os.environ.get("NO_PROXY")),
    )
    no_proxy = ",".join(filter(None, (*no_proxy_hosts, "127.0.0.1,localhost")))
    return {name: value for name, value in merged.items() if name not in AWS_IDENTITY_VARIABLES} | {
        "RILLET_LOCAL": "1",
        "AWS_ENDPOINT_URL": aws_url,
        # The gateway identifies the calling function by this key id.
        "AWS_ACCESS_KEY_ID": function.logical_id,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_REGION": region,
        "AWS_DEFAULT_REGION": region,
        "AWS_EXECUTION_ENV": f"AWS_Lambda_{function.runtime}",
        "AWS_LAMBDA_FUNCTION_NAME": function.name,
        "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
        "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(function.memory),
        "AWS_LAMBDA_INITIALIZATION_TYPE": "on-demand",
        "AWS_LAMBDA_LOG_GROUP_NAME": f"/aws/lambda/{function.name}",
        "AWS_LAMBDA_LOG_STREAM_NAME": "local",
        "LAMBDA_TASK_ROOT": str(function.code),
        "_HANDLER": function.handler,
        "TZ": ":UTC",
        "PYTHONUTF8": "1",
        "NO_PROXY": no_proxy,
        "no_proxy": no_proxy,
    }
