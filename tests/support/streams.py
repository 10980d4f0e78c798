"""Generated input for the service, and the alerts that `scan` gives the same records."""

import json
from itertools import count

import numpy as np
import polars as pl

import windthrow

START_MS = 1_700_000_000_000


def generate_readings(key_count=4, step_count=400, field_count=3, spike_rate=0.004, step_ms=1000, seed=0):
    """(key, record, timestamp) for each key at each step: noise, with spikes after warm-up."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(step_count, key_count, field_count))
    values[150:, :, 0] += 40 * (rng.random((step_count, key_count))[150:] < spike_rate)
    names = [f"x{field}" for field in range(field_count)]
    return [
        (f"host-{key}", dict(zip(names, row, strict=True)), START_MS + step * step_ms)
        for step, rows in enumerate(values.round(4).tolist())
        for key, row in enumerate(rows)
    ]


def distribute_round_robin(messages, partition_count=3):
    """Move each key into the payload, and assign partitions round-robin."""
    return [
        (None, {"host": key, **record}, timestamp, index % partition_count)
        for index, (key, record, timestamp) in enumerate(messages)
    ]


def scan_alerts(messages, **settings):
    """The alerts that `scan` gives these messages, each with its `row`."""
    frame = pl.DataFrame([{"host": key, **record} for key, record, *_ in messages], infer_schema_length=None)
    return windthrow.scan(frame, key="host", **settings).filter("alert").to_dicts()


def assert_same_as_scan(alerts, messages, sources, **settings):
    """`sources` holds each message's partition and offset."""
    expected = {
        sources[row["row"]]: (row["key"], row["score"], row["p_value"], row["incident"], row["field"])
        for row in scan_alerts(messages, **settings)
    }
    actual = [
        (
            get_source_position(alert),
            (alert["key"], alert["score"], alert["p_value"], alert["incident"], alert["fields"][0]["name"]),
        )
        for alert in alerts
    ]
    assert expected, "the test's stream should raise alerts"
    assert sorted(actual) == sorted(expected.items())


def get_source_position(output):
    return output["source"]["partition"], output["source"]["offset"]


def read_published_outputs(topics, topic):
    """The outputs that are delivered exactly once, in their order per key. `group` differs between runs."""
    outputs = {}
    for kind in ("alerts", "incidents", "dead-letters"):
        records = topics.read_json(f"{topic}.{kind}")
        records.sort(key=(lambda record: record["key"] or "") if kind != "dead-letters" else get_source_position)
        outputs[kind] = [json.dumps(record | {"group": None}) for record in records]
    return outputs


# With these, `generate_eventful_steps` triggers silence, expiry and eviction, and restores mix snapshots and replay.
EVENTFUL_SETTINGS = {"max_keys": 12, "expire_after": 3000, "snapshot_interval": 1.0}


def generate_eventful_steps(seed=0):
    """Yield steps of messages indefinitely, with spikes, shifts, pauses, short-lived keys and invalid bytes."""
    rng = np.random.default_rng(seed)
    for step in count():
        timestamp, messages = START_MS + step * 10_000, []
        for key in range(12):
            if key < 3 and step % 600 - 130 in range((60, 200, 420)[key]):
                continue
            values = rng.normal(size=2) + 40 * (rng.random(2) < 0.004) + 25 * (key == 3 and step % 1500 > 700)
            messages.append((f"host-{key}", dict(zip("xy", values.round(3).tolist(), strict=True)), timestamp))
        if step % 400 > 300:
            messages += [(f"guest-{number}", {"x": 1.0}, timestamp) for number in rng.integers(0, 150, 2)]
        if rng.random() < 0.03:
            messages.append(("host-5", b'{"x": ', timestamp))
        yield messages
