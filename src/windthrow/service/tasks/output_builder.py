"""Builds one step's alerts, incident updates, dead letters and counts from its verdicts and key events."""

from hashlib import blake2b
from operator import itemgetter

import numpy as np

from windthrow.outputs.builders import Origin, build_alert, build_anomaly_update, build_silence_update
from windthrow.outputs.counts import VerdictCounts
from windthrow.outputs.records import IncidentUpdate
from windthrow.service.checkpoint.key_registry import KeyEvent
from windthrow.service.checkpoint.state_records import Silence
from windthrow.service.tasks.decoded_rows import DecodedRows
from windthrow.service.tasks.task_output import TaskOutput
from windthrow.service.tasks.topic_context import TopicContext
from windthrow.stream.detector import Detector
from windthrow.stream.verdicts import Verdicts


class OutputBuilder:
    def __init__(self, context: TopicContext, rows: DecodedRows, partition: int) -> None:
        self._context, self._rows, self._output = context, rows, TaskOutput(partition)
        self._verdict_counts, self._is_usable = VerdictCounts(), np.zeros(len(rows.batch), bool)
        # By row, since the updates from verdicts and from key events are published in row order.
        self._updates: list[tuple[int, IncidentUpdate]] = []

    def add_verdicts(self, start: int, stop: int, verdicts: Verdicts) -> None:
        """`verdicts` cover the rows from `start` to `stop`."""
        rows, redactor = self._rows, self._context.redactor
        self._is_usable[start:stop] = verdicts.usable
        self._verdict_counts.add_verdicts(verdicts)
        for index in verdicts.alert.nonzero()[0].tolist():
            decoded_row, origin = int(rows.decoded_indices[start + index]), self._get_origin(start + index)
            self._output.alerts.append(build_alert(rows.decoded, decoded_row, verdicts, index, origin, redactor))
        for event in verdicts.events:
            row = start + event.row
            key, origin, time = rows.batch.get_key(row), self._get_origin(row), rows.batch.times[row]
            self._updates.append((row, build_anomaly_update(event.incident, key, origin, event.reason, time)))

    def add_key_event(self, event: KeyEvent, silences: dict[str, Silence], detector: Detector) -> None:
        """Open or resolve entries of `silences`. The keys that `event` drops must still be in `detector`."""
        origin, updates = self._get_origin(event.row), []
        for key in event.keys:
            if event.kind == "silent":
                silences[key] = opened = Silence(_compute_silence_id(origin, key), origin.timestamp)
                updates.append(build_silence_update(opened.incident_id, opened.opened_at, key, origin))
            elif silence := silences.pop(key, None):
                updates.append(build_silence_update(silence.incident_id, silence.opened_at, key, origin, event.kind))
            if event.drops_keys and (incident := detector.get_open_incident(key)):
                updates.append(build_anomaly_update(incident, key, origin, event.kind))
        self._updates += [(event.row, update) for update in updates]
        if event.drops_keys:
            self._output.counts[event.kind] = self._output.counts.get(event.kind, 0) + len(event.keys)
        if event.kind == "evicted":
            max_keys = self._context.settings.max_keys
            self._context.warn_once("evicted", f"a partition exceeds max_keys = {max_keys:,}, so some keys are evicted")

    def build_output(self) -> TaskOutput:
        output, messages, decoded = self._output, self._rows.messages, self._rows.decoded
        output.incident_updates = [update for _, update in sorted(self._updates, key=itemgetter(0))]
        rejected = decoded.get_dead_letters(self._is_usable, self._rows.decoded_indices)
        output.dead_letters = self._context.build_dead_letters(messages, rejected)
        output.accepted_count = len(messages) - len(rejected) - decoded.skipped_count
        output.counts |= self._verdict_counts.to_dict() | {"messages": len(messages), "skipped": decoded.skipped_count}
        output.nominal_candidates = self._verdict_counts.nominal_candidates
        output.max_timestamp = int(messages.timestamps.max(initial=0))
        return output

    def _get_origin(self, row: int) -> Origin:
        return self._context.get_origin(self._rows.messages, self._rows.message_indices[row])


def _compute_silence_id(origin: Origin, key: str) -> str:
    """The hashed text is frozen: a silence that is scored again, by any version, must get the same id."""
    source = origin.source
    text = f"topic={source.topic!r} partition={source.partition} offset={source.offset}\0{key}"
    return blake2b(text.encode(), digest_size=8).hexdigest()
