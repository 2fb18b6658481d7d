"""pytest fixtures, available in any project that has Rillet installed."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from rillet import testing

if TYPE_CHECKING:
    from rillet.testing import Host, ScriptedModel


@pytest.fixture(scope="session")
def rillet_project(pytestconfig: pytest.Config) -> Path:
    """The directory of template.yaml or langgraph.json. The default is pytest's root."""
    return pytestconfig.rootpath


@pytest.fixture(scope="session")
def rillet_env() -> dict[str, str]:
    """Override this fixture to give the functions more settings."""
    return {}


@pytest.fixture
def scripted_model(_rillet_model: ScriptedModel) -> ScriptedModel:
    """A model server with an empty script."""
    _rillet_model.reset()
    return _rillet_model


@pytest.fixture
def rillet_host(_rillet_host: Host, scripted_model: ScriptedModel) -> Host:
    """The project, running on `scripted_model`. Processes and data last for the session."""
    _rillet_host.intercept = None
    _rillet_host.logs.clear()
    _rillet_host.invocations.clear()
    return _rillet_host


@pytest.fixture(scope="session")
def _rillet_model() -> Iterator[ScriptedModel]:
    with testing.ScriptedModel() as model:
        yield model


@pytest.fixture(scope="session")
def _rillet_host(
    rillet_project: Path, rillet_env: dict[str, str], _rillet_model: ScriptedModel
) -> Iterator[Host]:
    env = {
        "OPENAI_BASE_URL": _rillet_model.url,
        "OPENAI_API_KEY": "scripted",
        "ANTHROPIC_BASE_URL": _rillet_model.url.removesuffix("/v1"),
        "ANTHROPIC_API_KEY": "scripted",
        "LANGSMITH_TRACING": "false",
        # A test suite runs as one user, and would exceed the default limits.
        "RILLET_RUNS_PER_MINUTE": "100000",
        "RILLET_TOKENS_PER_DAY": "1000000000",
        "RILLET_STACK_TOKENS_PER_DAY": "1000000000",
    }
    with testing.Host(rillet_project, env | rillet_env) as host:
        yield host


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Add the functions' log to the report of a failed test."""
    report = yield
    if report.failed and (host := getattr(item, "funcargs", {}).get("rillet_host")):
        report.sections.append(("Rillet's log", "\n".join(host.logs)))
    return report
