"""The counts of verdicts behind the service's metrics, a scan's summary and its report."""

from dataclasses import dataclass

import numpy as np

from windthrow.stream.verdicts import Verdicts

_PUBLISHED_COUNTS = ("records", "scored", "warming", "incomplete", "candidates", "alerts", "rebuilds")


@dataclass(slots=True)
class VerdictCounts:
    """Running totals, named as in the metrics. A row without a usable field is not counted."""

    records: int = 0
    scored: int = 0
    """Records with a p-value."""
    incomplete: int = 0
    """Records that lacked some of their key's fields."""
    candidates: int = 0
    nominal_candidates: float = 0.0
    """The expected number of candidates if all scored records were normal."""
    alerts: int = 0
    incidents: int = 0
    """Anomaly incidents opened."""
    rebuilds: int = 0

    @property
    def warming(self) -> int:
        return self.records - self.scored

    def add_verdicts(self, verdicts: Verdicts) -> None:
        usable = verdicts.usable
        levels = verdicts.level[usable & ~np.isnan(verdicts.p_value)]
        self.records += int(np.count_nonzero(usable))
        self.scored += len(levels)
        self.incomplete += int(np.count_nonzero(verdicts.missing[usable]))
        self.candidates += int(np.count_nonzero(verdicts.candidate))
        self.nominal_candidates += float(levels.sum())
        self.alerts += int(np.count_nonzero(verdicts.alert))
        self.incidents += sum(event.status == "opened" for event in verdicts.events)
        self.rebuilds += verdicts.rebuilds

    def to_dict(self) -> dict[str, int]:
        """The counts that the service publishes under the same names."""
        return {name: getattr(self, name) for name in _PUBLISHED_COUNTS}
