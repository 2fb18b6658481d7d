"""`rillet init`: adds the files that `sam build` and `sam deploy` need to a LangGraph project."""

import re
from pathlib import Path

from rillet.agents.langgraph_config import CONFIG_FILE_NAME, LangGraphConfig, read_langgraph_config
from rillet.errors import SetupError
from rillet.local.project_template import render_template
from rillet.local.scaffold import ensure_absent, read_sample_file, write_files
from rillet.local.version_pin import PIN_FILE_NAME, VersionPin

_MAKEFILE = Path(__file__).with_name("build") / "project.mk"
# SAM could read one of these instead of the file that is written.
_ALTERNATIVE_NAMES = ("template.yml", "template.json", "samconfig.yaml", "samconfig.yml")
_MAX_STACK_NAME_LENGTH = 40
_PLACEHOLDER = """\
SAM copies this directory as the source of the function and of the layer, so keep it empty.
../Makefile builds both from the project, without its secrets.
"""
_NEXT_STEPS = """
Next:
  1. Add .aws-sam/ to .gitignore.
  2. sam build && sam deploy
  3. rillet secrets push SECRET_ID
     The stack's PushSecretsCommand output is this command with the id. It uploads
     {source} to Secrets Manager. The build contains none of those values."""


def initialize_project(directory: Path) -> str:
    """Write all of the files or none, and return the text to print."""
    config = read_project_config(directory)
    contents = {
        "template.yaml": render_template(config.store),
        "samconfig.toml": _render_sam_config(build_stack_name(config.root.name)),
        PIN_FILE_NAME: VersionPin.from_installed().format_file(),
        "deploy/Makefile": _MAKEFILE.read_text("utf-8"),
        "deploy/placeholder/README.md": _PLACEHOLDER,
        "deploy/arm64/Makefile": read_sample_file("layers/arm64/Makefile"),
        "deploy/x86_64/Makefile": read_sample_file("layers/x86_64/Makefile"),
    }
    targets = (config.root / name for name in (*contents, *_ALTERNATIVE_NAMES))
    ensure_absent(targets, "`rillet init` never overwrites a file.")
    write_files({config.root / name: text for name, text in contents.items()})
    source = (
        f"`env` of {CONFIG_FILE_NAME}" if config.env else (config.env_file or Path(".env")).name
    )
    lines = [f"Warning: {warning}" for warning in config.warnings]
    lines += [f"Wrote {name}" for name in contents]
    return "\n".join([*lines, _NEXT_STEPS.format(source=source)])


def read_project_config(directory: Path) -> LangGraphConfig:
    if not (directory / CONFIG_FILE_NAME).exists():
        raise SetupError(
            f"There is no {CONFIG_FILE_NAME} in {directory}. Run this in a LangGraph project."
        )
    return read_langgraph_config(directory)


def build_stack_name(directory_name: str) -> str:
    """CloudFormation accepts ASCII letters, digits and hyphens, starting with a letter."""
    name = re.sub("[^a-z0-9]+", "-", directory_name.lower()).strip("-")
    name = name if name[:1].isalpha() else f"rillet-{name}"
    return name[:_MAX_STACK_NAME_LENGTH].rstrip("-")


def _render_sam_config(stack_name: str) -> str:
    text = re.sub(r'(?m)^ *# "(Model|SenderEmail)=.*\n', "", read_sample_file("samconfig.toml"))
    text = text.replace('    # "BedrockAccess', '    # "EnvRevision=2",\n    # "BedrockAccess')
    return re.sub("(?m)^stack_name = .*", f'stack_name = "{stack_name}"', text)
