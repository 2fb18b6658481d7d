"""Writes and reads small projects on disk."""

import json

GRAPHS = {"agent": "./src/agent/graph.py:graph"}


def write_tree(directory, files):
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory


def read_tree(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def write_langgraph_project(directory, files=None, **config):
    """Write a project whose package is called `agent`. `config` overrides langgraph.json's keys."""
    document = {"dependencies": ["."], "graphs": GRAPHS, "env": ".env"} | config
    defaults = {"src/agent/__init__.py": "", "src/agent/graph.py": "graph = None\n"}
    return write_tree(
        directory, {"langgraph.json": json.dumps(document), **defaults, **(files or {})}
    )
