"""The state topic's records: their frozen names and bytes, which are rejected, and that format 1 still opens."""

import gzip
import json
from base64 import b64decode
from pathlib import Path
from zlib import crc32

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.service.checkpoint.fixtures.write_state import HISTORY_LENGTH, generate_messages
from tests.support.in_memory_partition import InMemoryPartition
from windthrow.errors import StateError
from windthrow.kafka.messages import Messages
from windthrow.kafka.publisher import OFFSET_METADATA
from windthrow.outputs.incidents import IncidentView
from windthrow.service.checkpoint import envelope
from windthrow.service.checkpoint.partition_clock import CLOCK_DTYPE
from windthrow.service.checkpoint.state_records import (
    CLOCK_WIRE_NAMES,
    HEAD_PREFIX,
    KeyHead,
    Manifest,
    SavedState,
    Silence,
    StoredResolution,
    encode_record,
)
from windthrow.service.tasks.rekey import pack_bundle

# Format 1, written out independently of the source. Never change these.
CLOCK = {"time": 1, "rows": 2, "newest": 3, "rows_behind": 4, "watched_since": 5}
CLOCK |= {"next_silence_check": 6, "next_expiry_check": 7}
ARRIVAL_STATS = {"rows": 1, "last_time": 2, "last_row": 3, "longest_wait": 4.5, "longest_gap": 5.5}
HEAD = {"epoch": 1, "as_of": 7, "rhythm": ARRIVAL_STATS, "model": b"first", "more": ["1:0:a"]}
RESOLUTION = ["id", "anomaly", "a", "opened", "high", "x", 3, "resolved", "recovered"]
MANIFEST = {"group": "g", "topic": "t", "topic_id": "i", "partition": 1, "epoch": 2, "fingerprint": "f"}
MANIFEST |= {"replay_from": 3, "next_offset": 4, "clock_at_replay": {}, "clock_at_next": CLOCK, "unsent": [RESOLUTION]}


def encode_format_1(key, body):
    payload = msgspec.msgpack.encode(body)
    return b"WTS\x01" + crc32(key + payload).to_bytes(4) + payload


def read_fixture():
    stored = json.loads(gzip.decompress((Path(__file__).parent / "fixtures" / "state-1.json.gz").read_bytes()))
    return {key.encode(): b64decode(value) for key, value in stored.items()}


KEY, VALUE = b"key:a", encode_format_1(b"key:a", HEAD)


def test_each_record_type_has_its_frozen_names_and_bytes():
    resolution = StoredResolution(
        incident_id="id",
        kind="anomaly",
        key="a",
        opened_at="opened",
        severity="high",
        field="x",
        alert_count=3,
        resolved_at="resolved",
        resolution="recovered",
    )
    identity = {"group": "g", "topic": "t", "topic_id": "i", "partition": 1, "epoch": 2, "fingerprint": "f"}
    position = {"replay_offset": 3, "next_offset": 4, "replay_clock": {}, "next_clock": CLOCK}
    manifest = Manifest(**identity, **position, pending_resolutions=[resolution])
    head = KeyHead(epoch=1, snapshot_offset=7, arrival_stats=ARRIVAL_STATS, first_chunk=b"first", chunk_names=["1:0:a"])
    marker, silence = KeyHead(epoch=1, snapshot_offset=8), Silence(incident_id="id", opened_at=9)
    cases = {
        b"manifest": (manifest, MANIFEST),
        b"key:a": (head, HEAD),
        b"key:b": (marker, {"epoch": 1, "as_of": 8, "rhythm": {}, "model": None, "more": []}),
        b"chunk:1:0:a": (b"second", b"second"),
        b"silence:a": (silence, {"incident": "id", "opened_at": 9}),
    }
    expected = {key: encode_format_1(key, stored) for key, (_, stored) in cases.items()}
    assert dict(encode_record(key, "", body) for key, (body, _) in cases.items()) == expected
    saved = SavedState(expected)
    assert (saved.manifest, saved.heads, saved.silences) == (manifest, {"a": head, "b": marker}, {"a": silence})
    assert saved.get_snapshot("a") == b"firstsecond"
    ending = {"alert_count": 3, "resolved_at": "resolved", "resolution": "recovered"}
    assert resolution.to_view("t") == IncidentView("id", "anomaly", "t", "a", "high", "x", "opened", **ending)


def test_bundles_and_offset_metadata_have_their_frozen_bytes():
    messages = Messages([b"v"], [None], *np.array([[1], [2], [3], [1]]))
    expected = {"values": [b"v"], "keys": [None], "partitions": [1], "offsets": [2], "stamps": [3]}
    assert (pack_bundle(messages), OFFSET_METADATA) == (encode_format_1(b"", expected), "windthrow")


def test_the_clock_arrival_statistics_and_silence_id_are_written_as_in_the_fixture():
    partition = InMemoryPartition(generate_messages()[:HISTORY_LENGTH])
    partition.run(save_all=True)
    actual, expected = SavedState(partition.state), SavedState(read_fixture())
    assert tuple(CLOCK_WIRE_NAMES) == CLOCK_DTYPE.names
    assert actual.manifest.next_clock == expected.manifest.next_clock
    assert actual.silences == expected.silences != {}
    for key in ("busy", "quiet"):
        assert actual.heads[key].arrival_stats == expected.heads[key].arrival_stats


def test_format_1_opens_and_resumes_without_a_warm_up(caplog):
    state = read_fixture()
    assert {key.partition(b":")[0] for key in state} == {b"manifest", b"key", b"chunk", b"silence"}
    outputs = InMemoryPartition(generate_messages(), state).run()
    assert HISTORY_LENGTH in [alert["source"]["offset"] for alert in outputs["in.alerts"]]
    assert ("quiet", "returned") in [(update["key"], update["reason"]) for update in outputs["in.incidents"]]
    assert "relearned" not in caplog.text


@pytest.mark.parametrize(
    ("key", "body", "name", "fields"),
    [
        (b"manifest", MANIFEST, "clock_at_replay", CLOCK),
        (b"manifest", MANIFEST, "clock_at_next", CLOCK),
        (KEY, HEAD, "rhythm", ARRIVAL_STATS),
    ],
    ids=["replay clock", "next clock", "arrival statistics"],
)
def test_a_missing_or_unknown_field_is_rejected(key, body, name, fields):
    for missing in fields:
        remaining = {field: value for field, value in fields.items() if field != missing}
        with pytest.raises(StateError, match=rf"lacks the fields \['{missing}'\]"):
            SavedState({key: encode_format_1(key, body | {name: remaining})})
    with pytest.raises(StateError, match=r"unknown fields \['extra'\]"):
        SavedState({key: encode_format_1(key, body | {name: fields | {"extra": 1}})})


@given(st.integers(0, len(VALUE) - 1), st.integers(1, 255))
def test_any_changed_byte_is_rejected(index, mask):
    corrupted = bytearray(VALUE)
    corrupted[index] ^= mask
    with pytest.raises(StateError):
        SavedState({KEY: bytes(corrupted)})


@pytest.mark.parametrize("records", [{KEY: VALUE[:-1]}, {KEY: b""}, {b"key:b": VALUE}, {b"": b"{}"}])
def test_truncated_misplaced_and_foreign_records_are_rejected(records):
    with pytest.raises(StateError, match="cannot be read"):
        SavedState(records)


def test_the_error_for_a_later_format_names_its_version(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(envelope, "VERSION", 2)
        records = dict([encode_record(HEAD_PREFIX, "a", KeyHead(0, 7))])
    with pytest.raises(StateError, match="format 2, from a later Windthrow"):
        SavedState(records)


def test_a_missing_chunk_is_rejected():
    with pytest.raises(StateError, match="a chunk of the key 'a' is missing"):
        SavedState({KEY: VALUE}).get_snapshot("a")
