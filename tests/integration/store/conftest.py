import pytest

from tests.integration.store.backend import Backend


@pytest.fixture
def backend():
    backend = Backend()
    yield backend
    backend.delete_table()


@pytest.fixture
def store(backend):
    return backend.create_store()
