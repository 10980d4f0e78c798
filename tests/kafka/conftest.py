import pytest

from tests.support.streams import generate_readings
from tests.support.topics import TopicManager


@pytest.fixture
def topic(cluster):
    """A topic of 40 records on the test module's own `cluster`."""
    with TopicManager(cluster.bootstrap) as topics:
        name = topics.create_topic()
        topics.send_messages(name, generate_readings(step_count=10))
        yield name
