"""Names and creates the output, state and re-key topics of one input."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

from windthrow.errors import SettingsError
from windthrow.kafka.cluster import Cluster, Partition, Topic
from windthrow.kafka.errors import BrokerError
from windthrow.service.checkpoint.state_records import CHUNK_BYTES
from windthrow.settings.service import ServiceSettings

log = logging.getLogger(__name__)

# Kafka's default for max.message.bytes, assumed if a topic's configuration cannot be read.
DEFAULT_SIZE_LIMIT = 1_048_588
MAX_NAME_LENGTH = 249
# The smallest max.message.bytes that fits any truncated output, with the longest topic, group and worker names.
MIN_OUTPUT_LIMIT = 2048
# A state record holds one chunk, the longest key, and the names of the other chunks.
MIN_STATE_LIMIT = CHUNK_BYTES + (128 << 10)
STATE_CONFIG = {
    "cleanup.policy": "compact",
    "max.message.bytes": str(DEFAULT_SIZE_LIMIT),
    # A restore reads all records that are not compacted yet, and the active segment is never compacted.
    "segment.bytes": str(64 << 20),
    "segment.ms": "600000",
    "min.cleanable.dirty.ratio": "0.3",
    # Long enough for any restore to finish, and short enough that the tombstones of evicted keys do not accumulate.
    "delete.retention.ms": "3600000",
}
# The size limit allows for a message that was compressed on the input topic, and is the maximum of managed clusters.
REKEY_CONFIG = {"cleanup.policy": "delete", "max.message.bytes": str(8 << 20)}


@dataclass
class ConsumedTopic:
    """A topic that the group reads, and the compacted topic that stores its positions and state."""

    topic: Topic
    state: Topic


class TopicConfig(NamedTuple):
    required: dict[str, str]  # `cleanup.policy`, and the user's overrides
    optional: dict[str, str]  # tuning, which is omitted if the cluster rejects it


def _merge_config(setting: str, defaults: dict[str, str], overrides: dict[str, str]) -> TopicConfig:
    policy = defaults["cleanup.policy"]
    if overrides.get("cleanup.policy", policy) != policy:
        raise SettingsError(f"{setting} cannot change cleanup.policy: any value but '{policy}' would lose data")
    required = {"cleanup.policy": policy} | overrides
    optional = {name: value for name, value in defaults.items() if name not in required}
    return TopicConfig({name: value for name, value in required.items() if value}, optional)


class InputTopics:
    scored: ConsumedTopic  # the input, or its re-key topic
    forwarded: ConsumedTopic | None  # the input, if it is re-keyed

    def __init__(self, cluster: Cluster, name: str, settings: ServiceSettings, is_rekeyed: bool) -> None:
        """Looks up the input `name`. Nothing is created before `create_topics`."""
        self._cluster, self._settings, self._is_rekeyed = cluster, settings, is_rekeyed
        self._state_config = _merge_config("state_topic_config", STATE_CONFIG, settings.state_topic_config)
        self._rekey_config = _merge_config("rekey_topic_config", REKEY_CONFIG, settings.rekey_topic_config)
        self.input = self._initial_input = cluster.require_topic(name)
        self.is_input_missing = False
        self.alerts = settings.alerts_topic or f"{name}.alerts"
        self.incidents = settings.incidents_topic or f"{name}.incidents"
        self.metrics = settings.metrics_topic or f"{name}.metrics"
        self.dead_letters = settings.dead_letters_topic or f"{name}.dead-letters"
        self.outputs = [self.alerts, self.incidents, self.metrics, self.dead_letters]
        self.state, self.rekey, self.rekey_state = (
            f"{name}.{settings.group}.{role}" for role in ("state", "rekey", "rekey-state")
        )
        self.size_limits: dict[str, int] = {}
        if len(longest := max([*self.outputs, self.rekey_state], key=len)) > MAX_NAME_LENGTH:
            raise SettingsError(f"the topic name '{longest}' would exceed Kafka's {MAX_NAME_LENGTH} characters")

    @property
    def consumed(self) -> list[ConsumedTopic]:
        return [self.scored, self.forwarded] if self.forwarded else [self.scored]

    def create_topics(self) -> None:
        self._check_rekey_unchanged()
        for name in self.outputs:
            self._ensure_topic(name, -1, TopicConfig({}, {}), MIN_OUTPUT_LIMIT)
        scored = self.input
        if self._is_rekeyed:
            # If the re-key topic was deleted, each key must still hash to the partition that holds its model.
            partition_count = (self._cluster.find_topic(self.state) or self.input).partition_count
            scored = self._ensure_topic(self.rekey, partition_count, self._rekey_config, MIN_OUTPUT_LIMIT)
        self.scored = self._ensure_state_topic(scored, self.state)
        self.forwarded = self._ensure_state_topic(self.input, self.rekey_state) if self._is_rekeyed else None

    def refresh_topics(self, is_input_required: bool) -> None:
        """Look up the input again. If it exists, recreate any of its other topics that were deleted."""
        find_topic = self._cluster.require_topic if is_input_required else self._cluster.find_topic
        if topic := find_topic(self.input.name):
            self.input = topic
            self.create_topics()
        self.is_input_missing = topic is None

    def starts_at_end(self, partition: Partition, topic_id: str) -> bool:
        """Whether `start = "latest"` applies. A partition created after the process started has no history to skip."""
        name, initial_id, partition_count, _ = self._initial_input
        is_initial = (partition.topic, topic_id) == (name, initial_id) and partition.number < partition_count
        return is_initial and self._settings.start == "latest"

    def sync_partition_count(self, consumed: ConsumedTopic) -> None:
        """Add a partition to the state topic for each one that was added to the consumed topic."""
        consumed.topic = topic = self._cluster.require_topic(consumed.topic.name)
        old_count, new_count = consumed.state.partition_count, topic.partition_count
        if old_count >= new_count:
            return
        effect = (
            "each series still reaches its model through the re-key topic"
            if consumed.state.name == self.rekey_state
            else "a key that moves to another partition warms up again there, and is reported silent in its old one"
        )
        log.warning("partitions were added to %s, from %d to %d: %s", topic.name, old_count, new_count, effect)
        consumed.state = self._cluster.add_partitions(consumed.state.name, new_count)

    def _check_rekey_unchanged(self) -> None:
        """The re-key topic is created before the state topic, so together they show whether the group re-keys."""
        find_topic = self._cluster.find_topic
        has_state = find_topic(self.state) is not None
        # The re-key state topic shows it too, in case the re-key topic was deleted.
        has_rekey = bool(find_topic(self.rekey) or (has_state and find_topic(self.rekey_state)))
        if (has_state or has_rekey) and has_rekey != self._is_rekeyed:
            mode = f"through '{self.rekey}'" if has_rekey else "without re-keying"
            raise SettingsError(
                f"the group '{self._settings.group}' has been reading '{self.input.name}' {mode}, and its state "
                "depends on that: restore the settings 'key' and 'rekey', or use a new group"
            )

    def _ensure_state_topic(self, topic: Topic, state_name: str) -> ConsumedTopic:
        state = self._ensure_topic(state_name, topic.partition_count, self._state_config, MIN_STATE_LIMIT)
        self.sync_partition_count(consumed := ConsumedTopic(topic, state))
        return consumed

    def _ensure_topic(self, name: str, partition_count: int, config: TopicConfig, min_limit: int) -> Topic:
        topic = self._create_if_missing(name, partition_count, config)
        actual = self._cluster.get_topic_config(name)
        self.size_limits[name] = limit = int(actual.get("max.message.bytes", DEFAULT_SIZE_LIMIT))
        policy = config.required.get("cleanup.policy")
        if policy and actual.get("cleanup.policy", policy) != policy:
            raise SettingsError(f"the topic '{name}' would lose data: set its cleanup.policy to '{policy}'")
        if limit < min_limit:
            raise SettingsError(f"the topic '{name}' has max.message.bytes={limit}; raise it to at least {min_limit}")
        return topic

    def _create_if_missing(self, name: str, partition_count: int, config: TopicConfig) -> Topic:
        """Managed clusters reject some properties, each with its own error code, so any error is retried with fewer.

        The size limit is dropped last, since it is the one optional property that affects which messages are scored.
        """
        size_limit = {key: value for key, value in config.optional.items() if key == "max.message.bytes"}
        attempts, first_error = [config.optional, size_limit, {}], None
        while True:
            optional = attempts.pop(0)
            try:
                properties = config.required | optional
                topic = self._cluster.ensure_topic(name, partition_count, self.input.replica_count, properties)
            except BrokerError as error:
                if not optional:
                    raise
                first_error = first_error or error
                continue
            if first_error:
                omitted = ", ".join(sorted(config.optional.keys() - optional.keys()))
                log.warning("%s; it was created without %s", first_error, omitted)
            return topic
