import shutil

import httpx2
import pytest

from rillet.testing import Host
from tests.integration.local.processes import LANGGRAPH_PROJECT, PROJECT


@pytest.fixture(scope="module")
def host():
    env = {"RILLET_CORS_ORIGINS": "https://allowed.example, https://other.example/"}
    with Host(PROJECT, env, retry_delays=(0.01, 0.02)) as host:
        yield host


@pytest.fixture(scope="module")
def client(host):
    with httpx2.Client(base_url=host.url, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture
def langgraph_project(tmp_path):
    """An editable copy of the project that has a langgraph.json and no template."""
    return shutil.copytree(LANGGRAPH_PROJECT, tmp_path / "langgraph_project")


@pytest.fixture
def project(tmp_path):
    """An editable copy of the test project."""
    return shutil.copytree(PROJECT, tmp_path / "project")
