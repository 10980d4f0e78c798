"""Settings of `windthrow run`: the Kafka connection, the input and output topics, and state retention."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from windthrow.errors import SettingsError
from windthrow.settings.base import URL_WITHOUT_CREDENTIALS, SettingsModel, wrap_string
from windthrow.settings.operations import OperationsSettings


def _validate_kafka_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
        raise ValueError("a name holds 1 to 249 letters, digits, '.', '_' and '-'")
    return name


def _split_at_commas(names: Any) -> Any:
    if not isinstance(items := wrap_string(names), list | tuple):
        return names
    return [name.strip() for item in items for name in str(item).split(",")]


def _join_with_commas(addresses: Any) -> Any:
    return ",".join(map(str, addresses)) if isinstance(addresses, list) else addresses


def _format_property(value: Any) -> Any:
    """TOML has numbers and booleans, but librdkafka's properties are all text."""
    return str(value).lower() if isinstance(value, int | float) else value


def _flatten_table(table: Any) -> Any:
    """Without quotes, TOML reads `linger.ms = 5` as a table within a table."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, Any] = {}
    for name, value in table.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{path}": leaf for path, leaf in _flatten_table(value).items()}
        else:
            flat[name] = value
    return flat


KafkaName = Annotated[str, AfterValidator(_validate_kafka_name)]
Property = Annotated[SecretStr, BeforeValidator(_format_property)]
TopicConfig = Annotated[dict[str, Annotated[str, BeforeValidator(_format_property)]], BeforeValidator(_flatten_table)]


class ConnectionSettings(SettingsModel):
    brokers: Annotated[str | None, BeforeValidator(_join_with_commas)] = None
    """Kafka's bootstrap servers, as HOST:PORT, separated by commas."""
    connect_timeout: float = Field(10, gt=0, le=3600)
    """Seconds to wait for the brokers at start."""
    tls: bool | None = None
    """Encrypt connections. By default this is on when any TLS or SASL setting or property is given."""
    tls_ca_file: Path | None = None
    """The CA certificates (PEM) that verify the brokers. By default, the system's."""
    tls_cert_file: Path | None = None
    """This client's certificate (PEM), for mutual TLS."""
    tls_key_file: Path | None = None
    """This client's private key (PEM), for mutual TLS."""
    tls_key_password: SecretStr | None = None
    """The password of `tls_key_file`."""
    tls_key_password_file: Path | None = None
    """A file that contains `tls_key_password`."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] | None = None
    """The SASL authentication mechanism."""
    sasl_username: str | None = None
    """The user to log in as; for OAUTHBEARER, the client id."""
    sasl_password: SecretStr | None = None
    """The user's password; for OAUTHBEARER, the client secret."""
    sasl_password_file: Path | None = None
    """A file that contains `sasl_password`."""
    sasl_token_url: str | None = Field(None, pattern=URL_WITHOUT_CREDENTIALS)
    """For OAUTHBEARER, the token endpoint of the OAuth client credentials grant."""
    sasl_scope: str | None = None
    """The scope to request from `sasl_token_url`."""
    aws_region: str | None = Field(None, pattern=r"^[a-z0-9-]+$")
    """For AWS_MSK_IAM, the cluster's region. By default, the one in the brokers' host names."""
    kafka: Annotated[dict[str, Property], BeforeValidator(_flatten_table)] = Field(default_factory=dict)
    """Any librdkafka properties, passed to every client."""
    kafka_files: Annotated[dict[str, Path], BeforeValidator(_flatten_table)] = Field(default_factory=dict)
    """librdkafka properties whose values are read from files."""

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        self._check_sasl_settings()
        if bool(self.tls_cert_file) != bool(self.tls_key_file):
            raise ValueError("mutual TLS takes both tls_cert_file and tls_key_file")
        for secret in ("sasl_password", "tls_key_password"):
            if getattr(self, secret) and getattr(self, f"{secret}_file"):
                raise ValueError(f"give either {secret} or {secret}_file")
        return self

    def _check_sasl_settings(self) -> None:
        credentials = {
            "sasl_username": self.sasl_username,
            "sasl_password or sasl_password_file": self.sasl_password or self.sasl_password_file,
            "sasl_token_url": self.sasl_token_url,
        }
        login = (self.sasl_mechanism, self.sasl_username, self.sasl_password or self.sasl_password_file)
        if (self.sasl_token_url or self.sasl_scope) and self.sasl_mechanism != "OAUTHBEARER":
            raise ValueError("sasl_token_url and sasl_scope need sasl_mechanism OAUTHBEARER")
        if self.sasl_mechanism == "AWS_MSK_IAM":
            if any(credentials.values()):
                raise ValueError("AWS_MSK_IAM uses the AWS credential chain, not sasl_username or sasl_password")
        elif self.sasl_mechanism == "OAUTHBEARER":
            uses_properties = any(name.startswith("sasl.oauthbearer.") for name in [*self.kafka, *self.kafka_files])
            if not uses_properties and (missing := [name for name, value in credentials.items() if not value]):
                raise ValueError(f"OAUTHBEARER needs {', '.join(missing)}")
        elif any(login) and not all(login):
            raise ValueError("logging in takes sasl_mechanism, sasl_username, and sasl_password or sasl_password_file")


class WorkerSettings(ConnectionSettings, OperationsSettings):
    """Settings that apply to the whole process, and so cannot differ by topic."""

    input: Annotated[list[KafkaName], BeforeValidator(_split_at_commas)] = Field(default_factory=list)
    """The topics to read."""
    topics: dict[KafkaName, dict[str, Any]] = Field(default_factory=dict)
    """More topics to read, each with a table of the settings that differ for it."""
    group: KafkaName = "windthrow"
    """The consumer group. Workers of one group share the partitions and their saved state."""
    until_caught_up: bool = False
    """Commit and exit at the end offsets seen at start."""
    guarantee: Literal["exactly_once", "at_least_once"] = "exactly_once"
    """`at_least_once` uses no transactions, and may repeat outputs after a crash."""
    worker_id: KafkaName | None = None
    """Unique in the group, and kept across restarts. By default, the host's name and its first free number."""
    commit_interval: float = Field(0.5, ge=0.01, le=60)
    """Seconds between commits, or a tenth of that while outputs are waiting. They appear when they are committed."""
    metrics_interval: float = Field(10, ge=0.1)
    """Seconds between records on the metrics topic."""
    metrics_host: str = "127.0.0.1"
    """The address that serves the live page, /metrics, /healthz and /readyz."""
    metrics_port: int = Field(9464, ge=0, le=65535)
    """Its port; 0 selects any free port."""


class ServiceSettings(WorkerSettings):
    alerts_topic: KafkaName | None = None
    """By default, TOPIC.alerts."""
    incidents_topic: KafkaName | None = None
    """By default, TOPIC.incidents."""
    metrics_topic: KafkaName | None = None
    """By default, TOPIC.metrics."""
    dead_letters_topic: KafkaName | None = None
    """By default, TOPIC.dead-letters."""
    state_topic_config: TopicConfig = Field(default_factory=dict)
    """Kafka topic properties for new state topics, over the defaults. An empty value removes a default."""
    rekey_topic_config: TopicConfig = Field(default_factory=dict)
    """The same for a new re-key topic."""
    include_record: bool = True
    """Copy the input, without its ignored fields, into alerts and dead letters. It also applies to `scan`."""
    start: Literal["earliest", "latest"] = "earliest"
    """The offset at which a new group starts."""
    rekey: bool = True
    """Repartition by keys that come from the payload, through an internal topic. Disable it if the input is already
    partitioned by them. A group keeps the value that it started with."""
    model: Path | None = None
    """A saved detector. A key that has no state in the service yet starts from its state in this file."""
    max_keys: int = Field(20_000, ge=1)
    """The maximum number of keys per partition. Beyond it, the least recently seen are evicted."""
    expire_after: float = Field(7 * 86_400, ge=0, le=1e9)
    """Seconds, on the partition's clock, after which an idle key's state is deleted; 0 for never."""
    silence_after: float = Field(300, ge=0, le=1e9)
    """The minimum seconds, on the partition's clock, without a key's records that can be a silence; 0 for never."""
    snapshot_interval: float = Field(900, gt=0)
    """The maximum seconds between a key's change and its snapshot. Later records are replayed after a crash."""

    @property
    def input_topics(self) -> list[str]:
        return list(dict.fromkeys([*self.input, *self.topics]))

    def get_topic_settings(self, topic: str) -> Self:
        """Return these settings, overridden by the table of `topic`."""
        overrides = self.topics.get(topic, {})
        try:
            if worker_names := sorted(overrides.keys() & WorkerSettings.model_fields.keys()):
                raise SettingsError(f"'{worker_names[0]}' holds for the whole service, so it belongs above the topics")
            return self.override_values(overrides)
        except SettingsError as error:
            hint = " (a name with dots needs quotes)" if dict in map(type, overrides.values()) else ""
            raise SettingsError(f'in [topics."{topic}"]{hint}: {error}') from None
