"""The handler of a project that has a `langgraph.json`: `rillet.langgraph_app.app`."""

from rillet.app import create_app as create_app  # First, because it installs the import hook.
from rillet.langgraph_app.handler import ProjectHandler

app = ProjectHandler()
