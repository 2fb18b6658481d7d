"""The programs that these tests run."""

import os
import subprocess
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).parents[3]
TOOLS = ROOT / ".tools"  # Filled by `make tools`.
UV = find_uv_bin()
SAM = TOOLS / "bin" / "sam"
SAM_PYTHON = TOOLS / "sam" / "bin" / "python"
LAMBDA_PYTHON = TOOLS / "bin" / "python3.14"


def build_environment():
    """Return `os.environ` with Python 3.14 on PATH and without the checkout's import paths."""
    variables = {k: v for k, v in os.environ.items() if k not in {"PYTHONPATH", "VIRTUAL_ENV"}}
    return variables | {"PATH": f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}"}


def run(*command, cwd=ROOT, env=None, input="", should_succeed=True):
    """Run a command and return what it printed: to stdout, or to both streams if it must fail."""
    result = subprocess.run(
        command,
        cwd=cwd,
        env=env or build_environment(),
        input=input,
        capture_output=True,
        text=True,
    )
    assert (result.returncode == 0) == should_succeed, (
        f"{command}\n{result.stdout}\n{result.stderr}"
    )
    return result.stdout if should_succeed else result.stdout + result.stderr
