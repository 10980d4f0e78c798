"""Tracks what the state topic holds for a partition, and selects the state records of each commit.

Verdicts are deterministic, so a key is saved rarely and its later records are replayed after a crash.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from windthrow.service.checkpoint import state_records
from windthrow.service.checkpoint.key_registry import KeyRegistry
from windthrow.service.checkpoint.partition_clock import CLEAN
from windthrow.service.checkpoint.state_records import (
    ARRIVAL_WIRE_NAMES,
    CHUNK_PREFIX,
    HEAD_PREFIX,
    KeyHead,
    StateRecord,
    encode_record,
    get_row_count,
)

# Values of a key's `stored_kind`.
ABSENT, DROP_MARKER, SNAPSHOT = 0, 1, 2

# Replaying this many rows takes under half a second, so an earlier snapshot would not be worth its cost.
MIN_ROWS_BETWEEN_SNAPSHOTS = 100_000
# Each row adds this to the snapshot budget. That bounds the cost per row, and the replay relative to the state's size.
BUDGET_BYTES_PER_ROW = 128
# A smaller snapshot takes as long to write as one of this size.
MIN_SNAPSHOT_COST = 4096


class CommitPoint(NamedTuple):
    clock: state_records.StoredClock
    committed_at: float


@dataclass
class Checkpoint:
    """A commit's state records. Without transactions they are written in this order, which is crash-safe."""

    offset: int
    chunks: list[StateRecord] = field(default_factory=list)
    heads: list[StateRecord] = field(default_factory=list)
    manifest: list[StateRecord] = field(default_factory=list)
    tombstones: list[StateRecord] = field(default_factory=list)
    size: int = 0
    on_commit: Callable[[], None] = lambda: None
    """Until this is called the planner is unchanged, so a failed commit can be planned again."""

    @property
    def phases(self) -> tuple[list[StateRecord], ...]:
        return self.chunks, self.heads, self.manifest, self.tombstones


class CheckpointPlanner:
    def __init__(
        self, registry: KeyRegistry, manifest: state_records.Manifest, saved: state_records.SavedState, interval: float
    ) -> None:
        """Restore `registry` from `saved` to the `replay_offset` of `manifest`. `interval` is `snapshot_interval`."""
        self.manifest, self.commit_offset = manifest, manifest.replay_offset
        self.silences, self._stored_silences = dict(saved.silences), dict(saved.silences)
        self._registry, self._snapshot_interval = registry, interval
        self._chunk_names = {key: head.chunk_names for key, head in saved.heads.items() if head.chunk_names}
        self._orphan_chunks = saved.chunks.keys() - {*names for names in self._chunk_names.values()}
        self._budget, self._has_committed = 0, False
        # Replayed keys are overdue at once, so that the next restore does not replay them again.
        committed_at = float("-inf") if manifest.replay_offset < manifest.next_offset else time.monotonic()
        self._commit_points = {manifest.replay_offset: CommitPoint(manifest.replay_clock, committed_at)}
        registry.import_clock(manifest.replay_clock)
        for key, head in saved.heads.items():
            key_id = registry.register_key(key)  # can reallocate `entries`
            entry = registry.entries[key_id]
            offset = head.snapshot_offset if head.epoch == manifest.epoch else 0
            entry["snapshot_offset"] = entry["next_offset"] = offset
            entry["stored_kind"] = DROP_MARKER if head.first_chunk is None else SNAPSHOT
            for name, wire_name in ARRIVAL_WIRE_NAMES.items() if head.first_chunk is not None else ():
                entry[name] = head.arrival_stats[wire_name]

    @property
    def has_unsaved_state(self) -> bool:
        return not self._has_committed or self.manifest.replay_offset < self.manifest.next_offset

    def plan_checkpoint(
        self,
        offset: int,
        export_key: Callable[[str], bytes],
        max_bytes: int,
        save_all: bool,
        resolutions: list[state_records.StoredResolution],
    ) -> Checkpoint | None:
        """The records that commit all below `offset`, with about `max_bytes` of snapshots; None if nothing changed."""
        entries, current = self._registry.entries, CommitPoint(self._registry.export_clock(), time.monotonic())
        checkpoint = Checkpoint(offset)
        saved, budget = self._add_snapshots(checkpoint, current, export_key, max_bytes, save_all)
        is_unchanged = offset == self.manifest.next_offset and resolutions == self.manifest.pending_resolutions
        if self._has_committed and is_unchanged and not saved:
            return None

        saved_ids, is_dirty = list(saved), entries["dirty_since"] != CLEAN
        is_dirty[saved_ids] = False
        dirty_offsets = np.unique(entries["dirty_since"][is_dirty]).tolist()
        replay_offset = min(dirty_offsets, default=offset)
        points = {at: self._commit_points[at] for at in [*dirty_offsets, offset] if at in self._commit_points}
        points.setdefault(offset, current)
        manifest = replace(
            self.manifest,
            replay_offset=replay_offset,
            next_offset=offset,
            replay_clock=points[replay_offset].clock,
            next_clock=current.clock,
            pending_resolutions=resolutions,
        )
        checkpoint.manifest.append(encode_record(state_records.MANIFEST_KEY, "", manifest))
        marked_ids, deleted_ids = self._add_dropped_keys(checkpoint, replay_offset, saved_ids)
        self._add_silences(checkpoint)
        rewritten_ids = saved_ids + marked_ids + deleted_ids
        rewritten = {self._registry.names[key_id]: saved.get(key_id, []) for key_id in rewritten_ids}
        previous_chunks = self._orphan_chunks | {*self._chunk_names.get(key, ()) for key in rewritten}
        obsolete = previous_chunks.difference(*saved.values())
        checkpoint.tombstones += [encode_record(CHUNK_PREFIX, name, None) for name in sorted(obsolete)]

        def apply_checkpoint() -> None:
            kinds = entries["stored_kind"]
            entries["dirty_since"][saved_ids], entries["snapshot_offset"][saved_ids] = CLEAN, offset
            kinds[saved_ids], kinds[marked_ids], kinds[deleted_ids] = SNAPSHOT, DROP_MARKER, ABSENT
            entries["is_dropped"] = False
            self._chunk_names = {key: names for key, names in (self._chunk_names | rewritten).items() if names}
            self._registry.release_ids((entries["row_count"] == 0) & (kinds == ABSENT) & ~entries["is_silent"])
            self._stored_silences, self._orphan_chunks = dict(self.silences), set()
            self.manifest, self.commit_offset, self._commit_points = manifest, offset, points
            self._budget, self._has_committed = budget, True

        checkpoint.on_commit = apply_checkpoint
        return checkpoint

    def _add_snapshots(
        self, checkpoint: Checkpoint, current: CommitPoint, export_key: Callable, max_bytes: int, save_all: bool
    ) -> tuple[dict[int, list[str]], int]:
        """Save the keys that have been dirty longest. Returns their chunk names by key id, and the remaining budget."""
        entries, row_count = self._registry.entries, get_row_count(current.clock)
        new_row_count = row_count - get_row_count(self.manifest.next_clock)
        budget = min(self._budget + new_row_count * BUDGET_BYTES_PER_ROW, max_bytes)
        dirty_ids = np.flatnonzero(entries["dirty_since"] != CLEAN)
        saved = {}
        for key_id in map(int, dirty_ids[np.argsort(entries["dirty_since"][dirty_ids], kind="stable")]):
            point = self._commit_points[int(entries["dirty_since"][key_id])]
            is_overdue = save_all or current.committed_at - point.committed_at > self._snapshot_interval
            is_in_budget = budget > 0 and row_count - get_row_count(point.clock) > MIN_ROWS_BETWEEN_SNAPSHOTS
            if checkpoint.size >= max_bytes or not (is_overdue or is_in_budget):
                break
            key = self._registry.names[key_id]
            snapshot = export_key(key)
            first_chunk, chunks = state_records.split_snapshot(key, snapshot)
            arrival_stats = state_records.encode_fields(entries[key_id], ARRIVAL_WIRE_NAMES)
            head = KeyHead(self.manifest.epoch, checkpoint.offset, arrival_stats, first_chunk, list(chunks))
            checkpoint.chunks += [encode_record(CHUNK_PREFIX, name, chunk) for name, chunk in chunks.items()]
            checkpoint.heads.append(encode_record(HEAD_PREFIX, key, head))
            checkpoint.size += (cost := max(len(snapshot), MIN_SNAPSHOT_COST))
            budget -= 0 if is_overdue else cost
            saved[key_id] = head.chunk_names
        return saved, budget

    def _add_dropped_keys(
        self, checkpoint: Checkpoint, replay_offset: int, saved_ids: list[int]
    ) -> tuple[list[int], list[int]]:
        """A dropped key has a marker while replay could recreate it, and then a tombstone. Returns the ids of each."""
        entries, names = self._registry.entries, self._registry.names
        is_obsolete = entries["is_dropped"] | (entries["stored_kind"] == DROP_MARKER)
        is_obsolete[saved_ids] = False
        is_in_replay = entries["snapshot_offset"] > replay_offset
        marked_ids = np.flatnonzero(is_obsolete & entries["is_dropped"] & is_in_replay).tolist()
        deleted_ids = np.flatnonzero(is_obsolete & ~is_in_replay & (entries["stored_kind"] != ABSENT)).tolist()
        for key_id in marked_ids:
            marker = KeyHead(self.manifest.epoch, int(entries["snapshot_offset"][key_id]))
            checkpoint.heads.append(encode_record(HEAD_PREFIX, names[key_id], marker))
        checkpoint.tombstones += [encode_record(HEAD_PREFIX, names[key_id], None) for key_id in deleted_ids]
        return marked_ids, deleted_ids

    def _add_silences(self, checkpoint: Checkpoint) -> None:
        if self.silences != self._stored_silences:
            for key in sorted(self.silences.keys() | self._stored_silences.keys()):
                if (silence := self.silences.get(key)) != self._stored_silences.get(key):
                    checkpoint.heads.append(encode_record(state_records.SILENCE_PREFIX, key, silence))
