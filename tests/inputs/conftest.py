import pytest

from tests.inputs.registry_server import run_registry


@pytest.fixture
def registry():
    with run_registry() as server:
        yield server
