import pytest

from tests.integration.runtime.lambda_api import FakeLambda


@pytest.fixture
def start_environment(tmp_path):
    started = []

    def start_environment(handler="apps.app", **env):
        started.append(FakeLambda(handler, tmp_path / "log", **env))
        return started[-1]

    yield start_environment
    for environment in started:
        environment.close()


@pytest.fixture
def environment(start_environment):
    return start_environment()
