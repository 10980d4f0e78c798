"""Detects the format of a topic or a file from a sample of its messages."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from windthrow.inputs.json_values import parse_json
from windthrow.inputs.limits import InvalidMessageError
from windthrow.settings.inputs import Format

_LINE_PROTOCOL = re.compile(rb'(?:[^\s\\"{\[]|\\.)++ (?:[^\s=\\]|\\.)++=[-+.\d"tfTF]')
_SAMPLE_SIZE = 200
_REQUIRED_FIELDS: dict[Format, set[str]] = {
    "otlp": {"resourceMetrics"},
    "telegraf": {"name", "tags", "fields", "timestamp"},
    "prometheus": {"name", "labels", "value", "timestamp"},
    "debezium": {"op", "after", "source"},
    "metricbeat": {"@timestamp", "metricset"},
}


def detect_format(messages: Sequence[bytes | None]) -> Format | None:
    """Return the most common format among `messages`, or None if that format is unknown."""
    counts = Counter(_detect_message_format(message) for message in messages[:_SAMPLE_SIZE] if message)
    return counts.most_common(1)[0][0] if counts else None


def _detect_message_format(message: bytes) -> Format | None:
    if message[0] == 0 and len(message) > 5:
        return "schema-registry"
    try:
        document = next(iter(parse_json(message)), None)
    except InvalidMessageError:
        if _LINE_PROTOCOL.match(message):
            return "influx"
        return "otlp" if message[0] == 0x0A and message.strip() else None  # the tag of Protobuf's first field
    return detect_json_format(document[0] if isinstance(document, list) and document else document)


def detect_json_format(record: Any) -> Format | None:
    if not isinstance(record, dict):
        return None if record is None or isinstance(record, str) else "json"
    if record.keys() == {"schema", "payload"}:
        return "debezium" if detect_json_format(record["payload"]) == "debezium" else "connect"
    if isinstance(record.get("metrics"), list) and record["metrics"] and len(record) == 1:
        return "telegraf" if detect_json_format(record["metrics"][0]) == "telegraf" else "json"
    return next((name for name, fields in _REQUIRED_FIELDS.items() if fields <= record.keys()), "json")
