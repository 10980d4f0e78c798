"""The detector's results for a batch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windthrow.settings.severity import SEVERITIES, Severity
from windthrow.stream.batch import MAX_FIELDS, NO_TIME, Batch
from windthrow.stream.kernels.results import NEW_NORMAL, OPENED
from windthrow.stream.state.layout import REASONS, Role

# In the order of the kinds' numbers in `kernels.results`.
_NOTICE_MESSAGES = {
    "counter": "only rises, so it is scored as a counter's rate",
    "gauge": "falls too often for a counter, so it is now scored as it is",
    "identifier": "looks like an identifier, so it is not scored",
    "timestamp": "looks like a timestamp, so it is not scored",
    "category": "is scored as a category",
    "stray": "is numeric, so a text in it counts as missing",
    "late": "appeared after its key had warmed up, and is scored once it has warmed up too",
    "series": "depends on its earlier values, so its forecast narrows the range expected of it",
    "season": "has a daily season, which narrows the range expected of it",
    "excess": f"is not scored, because its key already has {MAX_FIELDS:,} fields",
}
_NOTICE_KINDS = tuple(_NOTICE_MESSAGES)


def get_severity_level(severity: float) -> Severity:
    return SEVERITIES[min(int(severity * len(SEVERITIES)), len(SEVERITIES) - 1)]


def format_incident_id(incident: int) -> str:
    return f"{incident:016x}"


class Evidence(NamedTuple):
    """One field's contribution to an alert. The numbers are None for a category, and the range while it is unknown."""

    name: str
    value: float | None
    expected_low: float | None
    expected_high: float | None
    reason: str
    rate: bool
    """The field is a counter, and these are rates: per second, or per record where there is no event time."""


class Incident(NamedTuple):
    id: int
    opened_at: int | None
    """Microseconds since 1970."""
    alerts: int
    peak_severity: float
    field: str
    """The most responsible field of its most severe alert."""

    @classmethod
    def from_record(cls, record: np.void, names: Mapping[int, str]) -> Incident:
        number, opened_at, alerts, peak, field = record.item()
        return cls(number, None if opened_at == NO_TIME else opened_at, alerts, peak, names[field])


class IncidentEvent(NamedTuple):
    row: int
    status: Literal["opened", "resolved"]
    reason: Literal["recovered", "new_normal"] | None
    incident: Incident


class Notice(NamedTuple):
    """A decision that the detector made about a field, or a problem that it found with the field."""

    row: int
    key: str
    field: str
    kind: str

    @property
    def message(self) -> str:
        return f"field {self.field!r} {_NOTICE_MESSAGES[self.kind]}"


def _replace_non_finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


@dataclass(eq=False)
class Verdicts:
    """The result of `Detector.process`. Its array properties, such as `alert`, have an entry for each record.

    Examples
    --------
    >>> from windthrow import Detector
    >>> verdicts = Detector().process([7.0] * 200 + [70.0], fields=["load"])
    >>> verdicts.alert[-2:].tolist(), [(event.row, event.status) for event in verdicts.events]
    ([False, True], [(200, 'opened')])
    >>> [(evidence.name, evidence.value, evidence.reason) for evidence in verdicts.explain(200)]
    [('load', 70.0, 'range')]
    """

    _batch: Batch
    _rows: np.ndarray
    _details: np.ndarray
    _notices: list[np.ndarray]
    _names: Mapping[int, str]
    slot: NDArray[np.int32]
    """The slot of each row's key."""
    rebuilds: int
    """The number of models rebuilt during the batch."""
    bands: NDArray[np.float64]
    """If requested: the signal, expected low and expected high of each cell of the batch."""

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<Verdicts: {len(self)} rows, {np.count_nonzero(self.alert)} alerts>"

    @property
    def score(self) -> NDArray[np.float64]:
        """Higher is more anomalous. NaN during warm-up."""
        return self._rows["score"]

    @property
    def p_value(self) -> NDArray[np.float64]:
        return self._rows["p_value"]

    @property
    def level(self) -> NDArray[np.float64]:
        """The threshold that each p-value was compared with. Its sum is the nominal number of candidates."""
        return self._rows["level"]

    @property
    def candidate(self) -> NDArray[np.bool_]:
        return self._rows["candidate"]

    @property
    def alert(self) -> NDArray[np.bool_]:
        return self._rows["alert"]

    @property
    def density_ratio(self) -> NDArray[np.float64]:
        """A candidate's distance to its trusted neighbours, over their distance to theirs. NaN on other rows."""
        return self._rows["density_ratio"]

    @property
    def severity(self) -> NDArray[np.float64]:
        """From 0 to 1 on alerts, and 0 on other rows."""
        return self._rows["severity"]

    @property
    def incident(self) -> NDArray[np.int64]:
        """The incident's id on alerts, and 0 elsewhere."""
        return self._rows["incident"]

    @property
    def missing(self) -> NDArray[np.int16]:
        """The number of its key's fields that each row lacked."""
        return self._rows["missing"]

    @property
    def usable(self) -> NDArray[np.bool_]:
        """False where a row had no field at all."""
        return self._rows["usable"]

    def explain(self, row: int) -> list[Evidence]:
        """Return the fields that are responsible for an alert. The class docstring has an example.

        Parameters
        ----------
        row
            The index of a record.

        Returns
        -------
        list of Evidence
            Up to three fields, most responsible first. Empty if the record did not alert.
        """
        count = self._rows["evidence_count"][row] if self._rows["alert"][row] else 0
        return [
            Evidence(
                self._names[field],
                None if role == Role.CATEGORY else value,
                _replace_non_finite(low),
                _replace_non_finite(high),
                REASONS[reason],
                role == Role.COUNTER,
            )
            for field, value, low, high, _, reason, role in self._details["evidence"][row, :count].tolist()
        ]

    def get_top_fields(self) -> list[str]:
        """The most responsible field of each alert."""
        return [self._names[field] for field in self._details["evidence"]["field"][self.alert, 0].tolist()]

    @cached_property
    def events(self) -> list[IncidentEvent]:
        """The openings and resolutions of incidents, in row order."""
        events = []
        for row in self._rows["transition"].nonzero()[0].tolist():
            transition = self._rows["transition"][row]
            incident = Incident.from_record(self._details["incident"][row], self._names)
            if transition & OPENED:
                events.append(IncidentEvent(row, "opened", None, incident))
            if transition > OPENED:
                is_new_normal = transition & NEW_NORMAL
                events.append(IncidentEvent(row, "resolved", "new_normal" if is_new_normal else "recovered", incident))
        return events

    @cached_property
    def notices(self) -> list[Notice]:
        return self._convert_notices(np.concatenate(self._notices)) if self._notices else []

    def get_distinct_notices(self) -> list[Notice]:
        """The first notice of each kind for each field. Thousands of keys often give the same one in a batch."""
        if not self._notices:
            return []
        notices = np.concatenate(self._notices)
        notices = notices[np.argsort(notices["row"], kind="stable")]
        return self._convert_notices(notices[np.unique(notices["field"] ^ notices["kind"], return_index=True)[1]])

    def _convert_notices(self, notices: np.ndarray) -> list[Notice]:
        return [
            Notice(row, self._batch.get_key(row), self._names[field], _NOTICE_KINDS[kind])
            for row, field, kind in sorted(notices.tolist())
        ]
