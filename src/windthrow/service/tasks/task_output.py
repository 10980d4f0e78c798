"""The only channel from a task to the commit."""

from dataclasses import dataclass, field

from windthrow.kafka.publisher import ProducerRecord
from windthrow.outputs.records import Alert, DeadLetter, IncidentUpdate


@dataclass(slots=True)
class TaskOutput:
    """The result of one processing step."""

    partition: int = 0  # the scored partition of `alerts` and `incident_updates`
    alerts: list[Alert] = field(default_factory=list)
    incident_updates: list[IncidentUpdate] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    bundles: list[ProducerRecord] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)  # increments, by the names in `COUNTER_DESCRIPTIONS`
    accepted_count: int = 0  # messages that were neither dead-lettered nor skipped
    nominal_candidates: float = 0.0
    max_timestamp: int = 0
    restore_seconds: float | None = None  # set by the step that ends a restore
