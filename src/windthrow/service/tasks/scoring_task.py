"""A scored partition: restores its keys, replays the unsaved records, and scores the new ones."""

import logging
import time
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from windthrow.kafka.messages import count_fitting_messages
from windthrow.outputs.incidents import IncidentView
from windthrow.service.checkpoint.key_registry import KeyEvent
from windthrow.service.checkpoint.state_records import get_row_count, restart_tracking
from windthrow.service.observer import Observer
from windthrow.service.status import Gauges
from windthrow.service.tasks.decoded_rows import DecodedRows, decode_rows
from windthrow.service.tasks.output_builder import OutputBuilder
from windthrow.service.tasks.task import LoadedPartition, Task
from windthrow.service.tasks.task_output import TaskOutput
from windthrow.service.tasks.topic_context import TopicContext
from windthrow.stream.batch import Batch
from windthrow.stream.verdicts import Verdicts

log = logging.getLogger(__name__)

# Decoding needs several times a message's size in memory, so one step decodes at most this much.
STEP_BYTES = 4 << 20


class ScoringTask(Task):
    def __init__(self, context: TopicContext, loaded: LoadedPartition, observers: Sequence[Observer]) -> None:
        super().__init__(context, loaded)
        self.detector, self._observers, saved = context.create_detector(), observers, loaded.saved
        # Without transactions, a crash can leave snapshots ahead of the manifest. Their outputs were written first.
        self.live_offset = int(self.registry.entries["snapshot_offset"].max(initial=self.live_offset))
        self.is_replaying, self._identity = True, (context.name, self.partition.number)
        relearned_count = 0
        for key, head in saved.heads.items():
            if head.first_chunk is not None and self.detector.import_key(saved.get_snapshot(key)).relearned:
                self.registry.entries["dirty_since"][self.registry.register_key(key)] = self.planner.commit_offset
                relearned_count += 1
        if saved.manifest and saved.manifest.fingerprint != context.fingerprint:
            detail = "" if self.buffer.position == self.live_offset else "; the replay uses the new settings"
            log.warning("%s: the settings have changed; resuming from the saved state%s", self.partition, detail)
        if relearned_count:
            text = "%s: the model's shape has changed; %d keys relearned from their saved windows"
            log.warning(text, self.partition, relearned_count)

    def process_messages(self, with_bands: bool) -> Iterator[TaskOutput]:
        """Process the buffer in steps. If decoding raises a transient error, the remaining messages stay buffered."""
        while True:
            if self.is_replaying and self.buffer.processed_offset >= self.live_offset:
                yield self._finish_replay()
            if not len(pending := self.buffer.pending):
                return
            count = count_fitting_messages(pending.value_sizes, STEP_BYTES)
            if self.is_replaying:
                count = min(count, int(np.searchsorted(pending.offsets, self.live_offset)))
            rows = decode_rows(self.context, self.partition, pending if count == len(pending) else pending[:count])
            if self.is_replaying:
                self._replay_rows(rows)
            else:
                yield self._score_rows(rows, with_bands)
            self.buffer.remove_messages(count)

    def get_gauges(self) -> Gauges:
        counts, gauges = self.detector.count_keys(), super().get_gauges()
        return gauges._replace(
            keys_warming=counts.warming,
            keys_scoring=counts.scoring,
            keys_drifting=counts.drifting,
            keys_silent=len(self.planner.silences),
            open_incidents=counts.open_incidents,
            state_bytes=counts.bytes,
        )

    def close(self) -> None:
        for observer in () if self.is_replaying else self._observers:
            observer.on_partition_released(*self._identity)

    def _export_key(self, key: str) -> bytes:
        return self.detector.export_key(key)

    def _score_rows(self, rows: DecodedRows, with_bands: bool) -> TaskOutput:
        builder, start = OutputBuilder(self.context, rows, self.partition.number), 0
        for event in self._track_rows(rows)[1]:
            # A dropped key must be removed before its next record, so the batch is split after the event.
            if event.drops_keys:
                self._score_range(rows, start, event.row + 1, builder, with_bands)
                start = event.row + 1
            builder.add_key_event(event, self.planner.silences, self.detector)
            if event.drops_keys:
                for observer in self._observers:
                    observer.on_keys_dropped(*self._identity, self.detector.find_slots(event.keys))
                self.detector.drop_keys(event.keys)
        self._score_range(rows, start, len(rows.batch), builder, with_bands)
        return builder.build_output()

    def _track_rows(self, rows: DecodedRows) -> tuple[NDArray[np.int32], list[KeyEvent]]:
        key_ids = self.registry.register_keys(rows.batch.keys)[rows.batch.key_index]
        positions = rows.offsets, rows.timestamps, self.planner.commit_offset
        return key_ids, list(self.registry.track_rows(key_ids, *positions, self.is_replaying))

    def _score_range(self, rows: DecodedRows, start: int, stop: int, builder: OutputBuilder, with_bands: bool) -> None:
        if start == stop:
            return
        batch = rows.batch if stop - start == len(rows.batch) else rows.batch.take(np.arange(start, stop))
        verdicts = self._run_detector(batch, with_bands)
        for observer in self._observers:
            observer.on_batch_scored(*self._identity, batch, verdicts, rows.timestamps[start:stop])
        builder.add_verdicts(start, stop, verdicts)

    def _run_detector(self, batch: Batch, with_bands: bool) -> Verdicts:
        if snapshots := self.context.initial_snapshots:
            new_indices = batch.key_index[self.detector.find_slots(batch.keys)[batch.key_index] < 0]
            for key in snapshots.keys() & {batch.keys[index] for index in new_indices.tolist()}:
                if self.detector.import_key(snapshots[key]).relearned:
                    self.context.warn_once("model", "the saved model has another shape; relearning from its windows")
        return self.detector.process_batch(batch, bands=with_bands)

    def _replay_rows(self, rows: DecodedRows) -> None:
        key_ids, _ = self._track_rows(rows)
        if len(unsaved := np.flatnonzero(rows.offsets >= self.registry.entries["snapshot_offset"][key_ids])):
            self._run_detector(rows.batch if len(unsaved) == len(key_ids) else rows.batch.take(unsaved), False)

    def _finish_replay(self) -> TaskOutput:
        manifest = self.planner.manifest
        if self.live_offset == manifest.next_offset:
            clock = manifest.next_clock
            if missing_count := get_row_count(clock) - get_row_count(self.registry.export_clock()):
                log.warning(
                    "%s: replay found %d records %s than were first read, because the input has expired or been "
                    "compacted, or is now decoded differently; resuming from the saved state",
                    *(self.partition, abs(missing_count), "fewer" if missing_count > 0 else "more"),
                )
                clock = restart_tracking(clock)
            self.registry.import_clock(clock)
        silent_ids = self.registry.register_keys(list(self.planner.silences))
        self.registry.entries["is_silent"][silent_ids] = True
        self.is_replaying = False
        incidents = self._list_incidents()
        for observer in self._observers:
            observer.on_partition_restored(*self._identity, incidents, self.detector)
        seconds = time.monotonic() - self._assigned_at
        text = "%s: scoring from offset %d with %d keys, restored in %.1f s"
        log.info(text, self.partition, self.live_offset, len(self.detector), seconds)
        return TaskOutput(restore_seconds=seconds)

    def _list_incidents(self) -> list[IncidentView]:
        """The open incidents, and those with an undelivered resolution."""
        topic, silences = self.context.name, self.planner.silences.items()
        incidents = [IncidentView.from_silence(item.incident_id, item.opened_at, topic, key) for key, item in silences]
        for key in self.detector.keys() if self.detector.count_keys().open_incidents else ():
            if incident := self.detector.get_open_incident(key):
                incidents.append(IncidentView.from_detector(incident, topic, key))
        return incidents + [stored.to_view(topic) for stored in self.planner.manifest.pending_resolutions]
