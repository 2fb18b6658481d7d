import subprocess
from pathlib import Path

PROJECT = Path(__file__).with_name("project")
LANGGRAPH_PROJECT = Path(__file__).with_name("langgraph_project")


def get_process_state(pid):
    """Return `T` for a stopped process, and an empty string for one that has exited."""
    result = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return result.stdout.strip()[:1].replace("Z", "")
