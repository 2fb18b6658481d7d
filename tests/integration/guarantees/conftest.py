import pytest

from tests.integration.guarantees.scenarios import create_recorder
from tests.support.api_client import Client
from tests.support.issuer import Issuer


@pytest.fixture
def effects():
    return []


@pytest.fixture
def record(effects):
    return create_recorder(effects)


@pytest.fixture(scope="package")
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture
def serve_users(serve, issuer):
    """Serve an agent with authentication. Return a customer and a manager who is an auditor."""

    def serve_agent(agent, **settings):
        auth = {"RILLET_JWT_ISSUER": issuer.url, "RILLET_JWT_AUDIENCE": issuer.audience}
        url = serve(agent, **auth, **settings).url
        groups_by_user = {"customer": [], "manager": ["managers", "auditors"]}
        return [Client(url, issuer.token(name, g), name) for name, g in groups_by_user.items()]

    return serve_agent
