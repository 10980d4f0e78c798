"""The records that the service publishes. The JSON Schemas in schemas/ are generated from these models."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from windthrow.inputs.text import truncate_text
from windthrow.settings.severity import Severity

Number = Annotated[float, WithJsonSchema({"anyOf": [{"type": "number"}, {"enum": ["Infinity", "-Infinity", "NaN"]}]})]
Time = Annotated[str, WithJsonSchema({"type": "string", "format": "date-time"})]


class Output(BaseModel):
    # JSON has no infinity, so such numbers are written as strings.
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, ser_json_inf_nan="strings")

    def encode(self) -> bytes:
        return self.__pydantic_serializer__.to_json(self)


class MessageOutput(Output):
    """An output that describes an input message, and so may hold texts of any length."""

    group: str | None = None
    """The consumer group that wrote it. Absent from the outputs of earlier versions."""

    def truncate_to(self, max_bytes: int) -> Self:
        """A copy of at most `max_bytes`, provided that the fields of fixed size fit."""
        max_length = max_bytes
        while len((truncated := self._truncate_texts(max_length)).encode()) > max_bytes and max_length > 1:
            max_length //= 2
        return truncated

    def _truncate_texts(self, max_length: int) -> Self:
        """A copy that is marked `truncated`, in which no text from the input exceeds `max_length` characters."""
        raise NotImplementedError


class Source(Output):
    """A message's position in the input."""

    topic: str
    partition: int
    offset: int


class FieldEvidence(Output):
    """How one field deviates from its expected range."""

    name: str
    value: Number | str | None
    expected_low: Number | None
    """Null for a category."""
    expected_high: Number | None
    rate: bool
    """The field is a counter, and the value and range are its rate of change."""
    reason: str


class Alert(MessageOutput):
    """A record that is both rare and verifiably far from normal."""

    key: str | None
    time: Time | None
    """The record's event time, if it has one."""
    logged_at: Time | None
    """The Kafka message's timestamp."""
    source: Source
    score: Number | None
    """Higher is more anomalous; comparable within one key. Null during warm-up, as are the next two fields."""
    p_value: Number | None
    density_ratio: Number | None
    """The record's distance to its trusted neighbours, divided by their distance to theirs."""
    severity: Severity
    incident: str
    """The id of the incident that it belongs to."""
    fields: list[FieldEvidence]
    """Most responsible first."""
    record: Any
    """The input without its ignored fields; null if `truncated`, or if `include_record` is false."""
    truncated: bool = False
    """`record` was omitted, and long texts may be truncated, to fit the topic's size limit."""

    def _truncate_texts(self, max_length: int) -> Self:
        fields = [
            field.model_copy(update=_get_truncated_texts(field, max_length, "name", "value")) for field in self.fields
        ]
        changes = {"fields": fields, "record": None, "truncated": True}
        return self.model_copy(update=changes | _get_truncated_texts(self, max_length, "key"))


class IncidentUpdate(MessageOutput):
    """An incident has opened or resolved."""

    incident: str
    kind: Literal["anomaly", "silence"]
    status: Literal["opened", "resolved"]
    reason: Literal["recovered", "new_normal", "returned", "expired", "evicted"] | None
    """Why it resolved."""
    key: str | None
    time: Time | None
    """When this happened: the record's event time for an anomaly, if it has one, or else `logged_at`."""
    logged_at: Time | None
    """The timestamp of the Kafka message at which this happened."""
    opened_at: Time | None
    """Null on the resolution of an anomaly whose records have no event time."""
    source: Source
    """The message at which this happened. For a silence, an expiry or an eviction it is another key's."""
    alerts: int
    """The number of its alerts so far."""
    severity: Severity
    """The highest so far."""
    field: str | None
    """The most responsible field."""
    truncated: bool = False
    """`key` or `field` was truncated to fit the topic's size limit."""

    def _truncate_texts(self, max_length: int) -> Self:
        return self.model_copy(update={"truncated": True} | _get_truncated_texts(self, max_length, "key", "field"))


class DeadLetter(MessageOutput):
    """A message that could not be scored."""

    source: Source
    logged_at: Time | None
    reason: str
    key_base64: str | None
    value_base64: str
    """The original bytes, unless `redacted`."""
    value_size: int
    """The size of the original value in bytes."""
    redacted: bool = False
    """Ignored fields were removed from the key or value; one that could not be parsed is omitted entirely."""
    truncated: bool = False
    """The key and value were truncated to fit the topic's size limit."""

    def _truncate_texts(self, max_length: int) -> Self:
        length = max_length // 4 * 4  # base64 can be truncated after any four characters
        key, value = self.key_base64 and self.key_base64[:length], self.value_base64[:length]
        changes = {"key_base64": key, "value_base64": value, "truncated": True}
        return self.model_copy(update=changes | _get_truncated_texts(self, max_length, "reason"))


class Metrics(Output):
    """One worker's metrics for one input topic. The counts are of committed work since that worker started."""

    time: Time
    topic: str
    group: str
    worker: str
    counts: dict[str, int] = Field(description="By name: records, alerts, dead_letters and so on.")
    partitions: int
    """The number assigned to the worker."""
    lag: int
    """Messages on those partitions that are still to be processed."""
    keys_warming: int
    keys_scoring: int
    keys_drifting: int
    keys_silent: int
    open_incidents: int
    """Anomalies; silences are in `keys_silent`."""
    state_bytes: int


def _get_truncated_texts(output: Output, max_length: int, *names: str) -> dict[str, Any]:
    return {name: truncate_text(text, max_length) for name in names if isinstance(text := getattr(output, name), str)}
