"""Format 1 of a state partition, as docs/durability.md describes it. Every stored name is explicit, and frozen."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, NamedTuple

from msgspec import Struct, field

from windthrow.errors import StateError
from windthrow.outputs.incidents import IncidentView
from windthrow.outputs.records import IncidentUpdate
from windthrow.service.checkpoint.envelope import decode_envelope, encode_envelope

# Half of a broker's default message size limit.
CHUNK_BYTES = 512 << 10

MANIFEST_KEY = b"manifest"
HEAD_PREFIX, CHUNK_PREFIX, SILENCE_PREFIX = b"key:", b"chunk:", b"silence:"
# The stored name of each field of `CLOCK_DTYPE`, and of each field of `KEY_DTYPE` that is saved.
CLOCK_WIRE_NAMES = {
    "time": "time",
    "row_count": "rows",
    "max_timestamp": "newest",
    "late_row_count": "rows_behind",
    "tracked_since": "watched_since",
    "next_silence_check": "next_silence_check",
    "next_expiry_check": "next_expiry_check",
}
ARRIVAL_WIRE_NAMES = {
    "row_count": "rows",
    "last_time": "last_time",
    "last_row": "last_row",
    "max_time_gap": "longest_wait",
    "max_row_gap": "longest_gap",
}

type StateRecord = tuple[bytes, bytes | None]
# By wire name. Empty for the initial clock, at which every field is 0.
type StoredClock = dict[str, int]


class StoredResolution(NamedTuple):
    """A resolved incident that a receiver may not have got yet. It is stored as an array, in this order."""

    incident_id: str
    kind: str
    key: str | None
    opened_at: str | None
    severity: str
    field: str | None
    alert_count: int
    resolved_at: str | None
    resolution: str | None

    @classmethod
    def from_update(cls, update: IncidentUpdate) -> StoredResolution:
        opening = update.incident, update.kind, update.key, update.opened_at, update.severity, update.field
        return cls(*opening, update.alerts, update.time, update.reason)

    def to_view(self, topic: str) -> IncidentView:
        opening = self.incident_id, self.kind, topic, self.key or "", self.severity, self.field, self.opened_at
        return IncidentView(*opening, self.alert_count, resolved_at=self.resolved_at, resolution=self.resolution)


class Manifest(Struct):
    """A partition's position. Every commit writes it."""

    group: str = field(name="group")
    topic: str = field(name="topic")
    topic_id: str = field(name="topic_id")
    partition: int = field(name="partition")
    epoch: int = field(name="epoch")  # incremented when offsets jump; those of different epochs are not comparable
    fingerprint: str = field(name="fingerprint")
    replay_offset: int = field(name="replay_from")
    next_offset: int = field(name="next_offset")
    replay_clock: StoredClock = field(name="clock_at_replay")
    next_clock: StoredClock = field(name="clock_at_next")
    pending_resolutions: list[StoredResolution] = field(name="unsent", default_factory=list)


class KeyHead(Struct):
    """A key's state after all its records below `snapshot_offset`. Without `first_chunk`, it is a drop marker."""

    epoch: int = field(name="epoch")
    snapshot_offset: int = field(name="as_of")
    arrival_stats: dict[str, float] = field(name="rhythm", default_factory=dict)
    first_chunk: bytes | None = field(name="model", default=None)
    chunk_names: list[str] = field(name="more", default_factory=list)


class Silence(Struct):
    incident_id: str = field(name="incident")
    opened_at: int = field(name="opened_at")


def decode_fields[Value](stored: Mapping[str, Value], wire_names: Mapping[str, str]) -> dict[str, Value]:
    """Map `stored` from wire names to field names. A missing or unknown name raises `StateError`."""
    if stored.keys() != set(wire_names.values()):
        missing, unknown = sorted(wire_names.values() - stored.keys()), sorted(stored.keys() - wire_names.values())
        raise StateError(f"it lacks the fields {missing}" if missing else f"it has the unknown fields {unknown}")
    return {name: stored[wire_name] for name, wire_name in wire_names.items()}


def encode_fields(record: Any, wire_names: Mapping[str, str]) -> dict[str, Any]:
    """The fields of a NumPy `record`, by wire name."""
    return {wire_name: record[name].item() for name, wire_name in wire_names.items()}


def get_row_count(clock: StoredClock) -> int:
    return clock[CLOCK_WIRE_NAMES["row_count"]] if clock else 0


def restart_tracking(clock: StoredClock) -> StoredClock:
    """Measure inactivity from now on, so that a gap in the input makes no key silent or expired."""
    return clock and clock | {CLOCK_WIRE_NAMES["tracked_since"]: clock[CLOCK_WIRE_NAMES["time"]]}


def encode_record(prefix: bytes, name: str, body: Manifest | KeyHead | Silence | bytes | None) -> StateRecord:
    """The Kafka key and value. A `body` of None gives a tombstone."""
    key = prefix + name.encode()
    return key, None if body is None else encode_envelope(key, body)


def split_snapshot(key: str, snapshot: bytes) -> tuple[bytes, dict[str, bytes]]:
    """The first chunk, and the others by name.

    Names are content hashes, so a new snapshot never overwrites a chunk of the one that it replaces. They contain
    a digest of `key`, since the head lists them all, and many copies of a long key would exceed the topic's limit.
    """
    chunks = [snapshot[start : start + CHUNK_BYTES] for start in range(CHUNK_BYTES, len(snapshot), CHUNK_BYTES)]
    digest = blake2b(key.encode(), digest_size=16).hexdigest()
    chunks_by_name = {
        f"{number}:{blake2b(chunk, digest_size=8).hexdigest()}:{digest}": chunk
        for number, chunk in enumerate(chunks, 1)
    }
    return snapshot[:CHUNK_BYTES], chunks_by_name


class SavedState:
    def __init__(self, records: Mapping[bytes, bytes]) -> None:
        """Parse `records`, the latest value of each Kafka key."""
        self.manifest: Manifest | None = None
        self.heads: dict[str, KeyHead] = {}
        self.chunks: dict[str, bytes] = {}
        self.silences: dict[str, Silence] = {}
        for key, value in records.items():
            try:
                self._parse_record(key, value)
            except StateError as error:
                raise StateError(f"the record {key[:100]!r} cannot be read: {error}") from None

    def get_snapshot(self, key: str) -> bytes:
        head = self.heads[key]
        if not self.chunks.keys() >= set(head.chunk_names):
            raise StateError(f"a chunk of the key {key!r} is missing")
        return b"".join([head.first_chunk or b"", *(self.chunks[name] for name in head.chunk_names)])

    def _parse_record(self, key: bytes, value: bytes) -> None:
        name = key.partition(b":")[2].decode(errors="replace")
        if key == MANIFEST_KEY:
            self.manifest = manifest = decode_envelope(key, value, Manifest)
            # Only the replay can start at the initial clock.
            for clock in (manifest.next_clock, manifest.replay_clock or manifest.next_clock):
                decode_fields(clock, CLOCK_WIRE_NAMES)
        elif key.startswith(HEAD_PREFIX):
            self.heads[name] = head = decode_envelope(key, value, KeyHead)
            if head.first_chunk is not None:
                decode_fields(head.arrival_stats, ARRIVAL_WIRE_NAMES)
        elif key.startswith(CHUNK_PREFIX):
            self.chunks[name] = decode_envelope(key, value, bytes)
        elif key.startswith(SILENCE_PREFIX):
            self.silences[name] = decode_envelope(key, value, Silence)
        else:
            decode_envelope(key, value, object)
            raise StateError("its record type is unknown to this version")
