import pytest

from tests.support.http_receiver import HttpReceiver


@pytest.fixture
def receiver():
    with HttpReceiver() as server:
        yield server
