"""Builds every Kafka client from the same connection settings."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from windthrow.errors import SettingsError
from windthrow.kafka.msk_iam import create_token_callback
from windthrow.settings.secrets import read_secret, resolve_secret
from windthrow.settings.service import ConnectionSettings

log = logging.getLogger(__name__)
_NULL_LOGGER = logging.Logger("librdkafka", logging.CRITICAL + 1)

# Messages per poll: enough to amortise a batch's fixed cost, and few enough to fit the CPU cache.
POLL_SIZE = 10_000
# The delivery guarantee depends on these, so users cannot set them.
RESERVED_PROPERTIES = {
    "group.id": "use the setting 'group'",
    "group.instance.id": "use the setting 'worker_id'",
    "transactional.id": "use the setting 'worker_id'",
    "auto.offset.reset": "use the setting 'start'",
    "enable.auto.commit": "offsets are committed with the outputs",
    "enable.partition.eof": "the service needs end-of-partition events",
    "enable.idempotence": "outputs must keep their order",
    "isolation.level": "aborted state must never be read",
}
# During an outage, each client reports each broker many times a second.
WARNING_INTERVAL_SECONDS = 30


class ClientFactory:
    def __init__(self, settings: ConnectionSettings) -> None:
        self.settings = settings
        self.last_error: KafkaError | None = None
        self.logs_errors = False  # until the first connection succeeds, so that a failed start logs one message
        self._warned_at = float("-inf")
        self._properties: dict[str, Any] = {**build_connection_properties(settings)}
        if settings.sasl_mechanism == "AWS_MSK_IAM":
            brokers = self._properties["bootstrap.servers"]
            self._properties["oauth_cb"] = create_token_callback(settings.aws_region, brokers)

    def create_admin(self) -> AdminClient:
        return self._create_client(AdminClient, {})

    def create_producer(self, properties: Mapping[str, Any]) -> Producer:
        # Java clients also hash keys with murmur2, so the outputs are co-partitioned with their topics.
        defaults = {"enable.idempotence": True, "partitioner": "murmur2_random"}
        return self._create_client(Producer, defaults | dict(properties))

    def create_consumer(self, group: str, properties: Mapping[str, Any] | None = None) -> Consumer:
        defaults = {
            "group.id": group,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",  # expired input must be detected, not skipped
            "fetch.queue.backoff.ms": 10,  # the default of 1 s starves a fast consumer
            "queued.min.messages": 3 * POLL_SIZE,  # more would be evicted from the CPU cache unread
            "fetch.wait.max.ms": 100,  # a newly resumed partition waits for the fetch in flight
        }
        return self._create_client(Consumer, defaults | dict(properties or {}))

    def get_property(self, name: str) -> str | None:
        return self._properties.get(name)

    def _create_client[Client](
        self, client_type: Callable[[dict[str, Any]], Client], properties: dict[str, Any]
    ) -> Client:
        defaults = {
            "client.id": "windthrow",
            "allow.auto.create.topics": False,
            "topic.metadata.refresh.interval.ms": 30_000,  # how soon added partitions are detected
            "reconnect.backoff.max.ms": 2000,
            "error_cb": self._on_error,
        }
        # The errors in librdkafka's log also reach `_on_error`.
        logging_properties = {} if "debug" in self._properties else {"log_level": 0, "logger": _NULL_LOGGER}
        try:
            return client_type(defaults | logging_properties | properties | self._properties)
        except KafkaException as error:
            raise SettingsError(f"bad Kafka setting: {error.args[0].str()}") from None

    def _on_error(self, error: KafkaError) -> None:
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            return  # a summary of earlier errors, which name the cause
        self.last_error = error
        if self.logs_errors and time.monotonic() - self._warned_at > WARNING_INTERVAL_SECONDS:
            self._warned_at = time.monotonic()
            log.warning("Kafka: %s", error.str())


def build_connection_properties(settings: ConnectionSettings) -> dict[str, str]:
    """The librdkafka properties for `settings`. They contain secrets, so they are never logged."""
    overrides = {name: value.get_secret_value() for name, value in settings.kafka.items()}
    overrides |= {name: read_secret(path) for name, path in settings.kafka_files.items()}
    if reserved := sorted(overrides.keys() & RESERVED_PROPERTIES.keys()):
        raise SettingsError(f"the Kafka property '{reserved[0]}' cannot be set: {RESERVED_PROPERTIES[reserved[0]]}")

    from_settings = {
        "bootstrap.servers": settings.brokers,
        "ssl.ca.location": settings.tls_ca_file,
        "ssl.certificate.location": settings.tls_cert_file,
        "ssl.key.location": settings.tls_key_file,
        "ssl.key.password": resolve_secret(settings.tls_key_password, settings.tls_key_password_file),
        **_get_sasl_properties(settings),
    }
    properties = {name: str(value) for name, value in from_settings.items() if value} | overrides
    if "bootstrap.servers" not in properties:
        raise SettingsError("no Kafka broker is set; use --brokers HOST:PORT")
    return properties | {"security.protocol": _choose_protocol(properties, settings.tls)}


def _get_sasl_properties(settings: ConnectionSettings) -> dict[str, str | None]:
    mechanism = "OAUTHBEARER" if settings.sasl_mechanism == "AWS_MSK_IAM" else settings.sasl_mechanism
    password = resolve_secret(settings.sasl_password, settings.sasl_password_file)
    if not settings.sasl_token_url:
        return {"sasl.mechanism": mechanism, "sasl.username": settings.sasl_username, "sasl.password": password}
    return {
        "sasl.mechanism": mechanism,
        "sasl.oauthbearer.method": "oidc",
        "sasl.oauthbearer.token.endpoint.url": settings.sasl_token_url,
        "sasl.oauthbearer.client.id": settings.sasl_username,
        "sasl.oauthbearer.client.secret": password,
        "sasl.oauthbearer.scope": settings.sasl_scope,
    }


def _choose_protocol(properties: Mapping[str, str], tls: bool | None) -> str:
    """librdkafka ignores `sasl.*` and `ssl.*` properties unless `security.protocol` enables them."""
    uses_sasl = any(name.startswith("sasl.") for name in properties)
    if protocol := properties.get("security.protocol"):
        if uses_sasl and not protocol.upper().startswith("SASL_"):
            raise SettingsError(f"security.protocol={protocol} would ignore the SASL settings; remove it or them")
        return protocol
    if tls is None:
        tls = uses_sasl or any(name.startswith("ssl.") for name in properties)
    return ("SASL_" if uses_sasl else "") + ("SSL" if tls else "PLAINTEXT")
