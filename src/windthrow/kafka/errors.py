"""Separates transient Kafka errors from permanent ones, which an operator must fix."""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from time import monotonic

from confluent_kafka import KafkaError, KafkaException

from windthrow.errors import WindthrowError


class BrokerError(WindthrowError):
    """Kafka is unreachable, or rejects a request that the service depends on."""


class FencedError(BrokerError):
    """The group has assigned this worker's `group.instance.id` to another member."""


_GRANT_ACLS = "grant the ACLs listed in docs/security.md"
_RAISE_LIMIT = "raise the topic's max.message.bytes and restart; nothing since the last commit was consumed"
_REMEDIES = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: _GRANT_ACLS,
    KafkaError.GROUP_AUTHORIZATION_FAILED: _GRANT_ACLS,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: _GRANT_ACLS,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: _GRANT_ACLS,
    KafkaError.MSG_SIZE_TOO_LARGE: _RAISE_LIMIT,
    KafkaError.RECORD_LIST_TOO_LARGE: _RAISE_LIMIT,
    KafkaError.INVALID_RECORD: "check the topic's configuration",
    KafkaError.UNRELEASED_INSTANCE_ID: "another worker has this worker_id; give each a unique one",
    KafkaError.INCONSISTENT_GROUP_PROTOCOL: (
        "the group's members use another partition.assignment.strategy. If they are workers of an older release or "
        "with other inputs, stop them all first; if they belong to another application, choose a different group"
    ),
    KafkaError.INVALID_SESSION_TIMEOUT: "set session.timeout.ms in the [kafka] table to a value that it allows",
}


def raise_if_permanent(error: KafkaError, action: str) -> None:
    """Raise `BrokerError` if a retry of `action` cannot succeed."""
    if remedy := _REMEDIES.get(error.code()):
        raise BrokerError(f"cannot {action} ({error.str()}): {remedy}")


def wait_for_futures(futures: Collection[Future], timeout: float, on_wait: Callable[[], None], message: str) -> None:
    """Call `on_wait` once a second until all are done. After `timeout`, raise `KafkaException` with `message`."""
    deadline = monotonic() + timeout
    while wait(futures, 1).not_done:
        if monotonic() > deadline:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, message))
        on_wait()


@contextmanager
def unwrap_system_errors() -> Iterator[None]:
    """confluent-kafka keeps invoking callbacks while an exception is pending, which wraps it in a `SystemError`."""
    try:
        yield
    except SystemError as error:
        cause: BaseException = error
        while isinstance(cause, SystemError) and cause.__cause__:
            cause = cause.__cause__
        # It can also discard a fatal error, as when a producer is fenced during a flush.
        if isinstance(cause, SystemError) and "cimpl." in str(cause):
            cause = KafkaException(KafkaError(KafkaError._FATAL, "the client has failed", fatal=True))
        raise cause from None
