"""`rillet secrets push`: uploads a project's environment variables to Secrets Manager."""

import json
from pathlib import Path
from typing import Any

import botocore.session
from botocore.exceptions import BotoCoreError, ClientError

from rillet.errors import SetupError
from rillet.local.env_file import read_env_file
from rillet.local.project_init import read_project_config
from rillet.local.project_template import ENV_SECRET_TAG

MAX_SECRET_BYTES = 65536
# These would replace the function's role, region or endpoints, or disable authentication.
_LOCAL_ONLY_PREFIXES = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"),
    *("AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION"),
    *("AWS_ENDPOINT_URL", "AWS_SAM_LOCAL", "RILLET_LOCAL", "RILLET_DEMO"),
)


def push_secrets(directory: Path, secret_id: str, env_file: Path | None = None) -> str:
    """Replace the secret's value, and return the text to print, which has no variable's value."""
    variables = {
        name: value for name, value in _read_variables(directory, env_file).items() if value
    }
    omitted = sorted(name for name in variables if name.upper().startswith(_LOCAL_ONLY_PREFIXES))
    uploaded = {name: value for name, value in variables.items() if name not in omitted}
    _put_secret(secret_id, json.dumps(uploaded, ensure_ascii=False))
    lines = [f"Uploaded: {', '.join(uploaded) or 'no variables'}."]
    if omitted:
        lines.append(
            f"Not uploaded, because they apply only to this machine: {', '.join(omitted)}."
        )
    lines.append(
        "The agent reads the secret at start-up. If it is already running, change EnvRevision "
        "in samconfig.toml and run `sam deploy`."
    )
    return "\n".join(lines)


def _read_variables(directory: Path, env_file: Path | None) -> dict[str, str]:
    """Return what `rillet dev` uses: the `env` object, overridden by the env file."""
    config = read_project_config(directory)
    env_file = env_file or config.env_file
    if env_file and not env_file.is_file():
        raise SetupError(f"{env_file} does not exist. Create it, or pass --env-file.")
    return config.env | read_env_file(env_file or config.root / ".env")


def _put_secret(secret_id: str, value: str) -> None:
    if (size := len(value.encode())) > MAX_SECRET_BYTES:
        raise SetupError(f"The variables are {size} bytes; a secret holds {MAX_SECRET_BYTES}.")
    # An ARN names its region. A name uses that of the AWS profile.
    region = secret_id.split(":")[3] if secret_id.count(":") >= 6 else None
    try:
        client: Any = botocore.session.get_session().create_client("secretsmanager", region)
        # Writing to the stack's other secret, the data key, would make threads unreadable.
        if ENV_SECRET_TAG not in client.describe_secret(SecretId=secret_id).get("Tags", []):
            raise SetupError(
                f"{secret_id} lacks the tag {ENV_SECRET_TAG['Key']}={ENV_SECRET_TAG['Value']}, so "
                "it was not changed. Run the command in the stack's PushSecretsCommand output."
            )
        client.put_secret_value(SecretId=secret_id, SecretString=value)
    except (BotoCoreError, ClientError) as error:
        raise SetupError(f"Could not write to {secret_id}. {error}") from None
