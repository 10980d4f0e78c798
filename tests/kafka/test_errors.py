import pytest
from confluent_kafka import KafkaException

from windthrow.kafka.errors import unwrap_system_errors


def test_a_fatal_error_that_the_client_lost_is_a_kafka_error():
    with pytest.raises(KafkaException) as caught, unwrap_system_errors():
        raise SystemError("<method 'flush' of 'cimpl.Producer' objects> returned NULL without setting an exception")

    assert caught.value.args[0].fatal()


def test_another_system_error_is_unchanged():
    with pytest.raises(SystemError, match="elsewhere"), unwrap_system_errors():
        raise SystemError("elsewhere")
