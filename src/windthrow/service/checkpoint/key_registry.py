"""The keys of one partition, with an entry for each, and their lifecycle: silence, expiry and eviction."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windthrow.kafka.messages import IntArray
from windthrow.service.checkpoint import partition_clock, state_records
from windthrow.service.checkpoint.partition_clock import CLEAN, CLOCK_DTYPE, KEY_DTYPE, WARM_UP_ROWS
from windthrow.service.checkpoint.state_records import ARRIVAL_WIRE_NAMES, CLOCK_WIRE_NAMES, StoredClock
from windthrow.settings.service import ServiceSettings

# Eviction frees this share of `max_keys` at once, so that it rarely splits a batch.
EVICTION_SHARE = 1 / 16
_EMPTY_ENTRY = np.zeros(1, KEY_DTYPE)
_EMPTY_ENTRY["dirty_since"] = CLEAN


class KeyEvent(NamedTuple):
    """A lifecycle change of `keys`, which takes effect after `row`."""

    row: int
    kind: Literal["silent", "returned", "expired", "evicted"]
    keys: list[str]

    @property
    def drops_keys(self) -> bool:
        return self.kind in ("expired", "evicted")


class KeyRegistry:
    def __init__(self, settings: ServiceSettings) -> None:
        self.entries = np.zeros(0, KEY_DTYPE)
        self.names: list[str] = []  # by key id
        self._clock = np.zeros(1, CLOCK_DTYPE)
        self._ids: dict[str, int] = {}
        self._free_ids: list[int] = []
        self._max_keys = settings.max_keys
        self._timeouts_ms = round(settings.silence_after * 1000), round(settings.expire_after * 1000)

    def register_key(self, key: str) -> int:
        """Return the id of `key`, its index in `entries`. The id is reserved until its state record is deleted."""
        if key not in self._ids:
            if not self._free_ids:
                self._grow_entries()
            self._ids[key] = key_id = self._free_ids.pop()
            self.names[key_id] = key
        return self._ids[key]

    def register_keys(self, keys: Sequence[str]) -> NDArray[np.int32]:
        key_ids = np.fromiter(map(self._ids.get, keys, repeat(-1)), np.int32, len(keys))
        for index in (key_ids < 0).nonzero()[0].tolist():
            key_ids[index] = self.register_key(keys[index])
        return key_ids

    def release_ids(self, is_unused: NDArray[np.bool_]) -> None:
        is_unused[self._free_ids] = False
        for key_id in np.flatnonzero(is_unused).tolist():
            del self._ids[self.names[key_id]]
            self.names[key_id] = ""
            self._free_ids.append(key_id)
        self.entries[is_unused] = _EMPTY_ENTRY

    def export_clock(self) -> StoredClock:
        return state_records.encode_fields(self._clock[0], CLOCK_WIRE_NAMES)

    def import_clock(self, clock: StoredClock) -> None:
        self._clock = np.zeros(1, CLOCK_DTYPE)
        for name, value in state_records.decode_fields(clock, CLOCK_WIRE_NAMES).items() if clock else ():
            self._clock[name] = value

    def track_rows(
        self, key_ids: NDArray[np.int32], offsets: IntArray, timestamps: IntArray, commit: int, is_replaying: bool
    ) -> Iterator[KeyEvent]:
        """Advance the clock over the rows after the offset `commit`. The events do not depend on the batch size."""
        row = 0
        while row < len(key_ids):
            limits = self._max_keys - int(np.count_nonzero(self.entries["row_count"])), *self._timeouts_ms
            row, events = partition_clock.advance_clock(
                self._clock, self.entries, key_ids, offsets, timestamps, row, commit, *limits, is_replaying
            )
            if events & partition_clock.RETURNED:
                self.entries["is_silent"][key_ids[row - 1]] = False
                yield KeyEvent(row - 1, "returned", [self.names[key_ids[row - 1]]])
            if events & partition_clock.SILENT:
                silent_ids = self._pop_marked_ids(partition_clock.SILENT)
                self.entries["is_silent"][silent_ids] = True
                yield KeyEvent(row - 1, "silent", sorted(map(self.names.__getitem__, silent_ids)))
            if events & partition_clock.EXPIRED:
                yield KeyEvent(row - 1, "expired", self._drop_keys(self._pop_marked_ids(partition_clock.EXPIRED)))
            if events & partition_clock.OVER_CAPACITY and len(evicted_ids := self._select_evictions()):
                yield KeyEvent(row - 1, "evicted", self._drop_keys(evicted_ids))

    def _pop_marked_ids(self, event: int) -> NDArray[np.intp]:
        key_ids = np.flatnonzero(self.entries["events"] & event)
        self.entries["events"][key_ids] &= ~event
        return key_ids

    def _select_evictions(self) -> NDArray[np.intp]:
        """The least recently used keys. New keys beyond half of `max_keys` come first, which protects warm keys."""
        key_ids = np.flatnonzero(self.entries["row_count"])
        if len(key_ids) <= self._max_keys:
            return key_ids[:0]
        key_ids = key_ids[np.argsort(self.entries["last_row"][key_ids])]
        is_new = self.entries["row_count"][key_ids] < WARM_UP_ROWS
        is_surplus = is_new & (np.cumsum(is_new) <= is_new.sum() - (self._max_keys + 1) // 2)
        count = len(key_ids) - self._max_keys + int(self._max_keys * EVICTION_SHARE)
        return np.concatenate([key_ids[is_surplus], key_ids[~is_surplus]])[:count]

    def _drop_keys(self, key_ids: NDArray[np.intp]) -> list[str]:
        for name in [*ARRIVAL_WIRE_NAMES, "is_silent"]:
            self.entries[name][key_ids] = 0
        self.entries["snapshot_offset"][key_ids] = self.entries["next_offset"][key_ids]
        self.entries["dirty_since"][key_ids] = CLEAN
        self.entries["is_dropped"][key_ids] = True
        return sorted(map(self.names.__getitem__, key_ids.tolist()))

    def _grow_entries(self) -> None:
        size, increment = len(self.entries), max(16, len(self.entries) // 2)
        self.entries = np.concatenate([self.entries, np.repeat(_EMPTY_ENTRY, increment)], dtype=KEY_DTYPE)
        self.names += [""] * increment
        self._free_ids += range(size + increment - 1, size - 1, -1)


def warm_up_clock_kernel() -> None:
    registry, zeros = KeyRegistry(ServiceSettings()), np.zeros(1, np.int64)
    list(registry.track_rows(registry.register_keys([""]), zeros, zeros, 0, is_replaying=False))
