"""Builds a key's panel from its status in the detector, and the calibration figure."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from windthrow.outputs.formatting import format_count, format_range
from windthrow.outputs.incidents import IncidentView
from windthrow.stream.status import FieldStatus, KeyStatus
from windthrow.web.charts import Trace, build_p_value_chart, build_series_chart
from windthrow.web.view_models import Figure, KeyPanel, KeyRow, KeyState

_MAX_INCIDENTS, _MAX_FIELDS_WITHOUT_CHART = 20, 50
_FIELD_KIND_TEXTS = {
    "undecided": "too few values yet to tell what kind of field it is",
    "counter": "a counter, shown as its rate",
    "category": "scored as a category",
}

type Incidents = Sequence[IncidentView]


def get_key_state(status: KeyStatus, incidents: Incidents) -> KeyState:
    if open_kinds := {incident.kind for incident in incidents if not incident.resolution}:
        return "silent" if "silence" in open_kinds else "incident"
    return "warming" if status.records_to_warm_up else "drifting" if status.drifting else "scoring"


def select_charted_fields(status: KeyStatus, incidents: Incidents, max_count: int) -> list[str]:
    """The numeric fields, starting with those that are responsible for `incidents`."""
    responsible = [field.name for incident in incidents if incident.peak_alert for field in incident.peak_alert.fields]
    responsible += [incident.field for incident in incidents if incident.field]
    numeric = dict.fromkeys(sorted(field.name for field in status.fields if field.kind in ("gauge", "counter")))
    return [name for name in dict.fromkeys([*responsible, *numeric]) if name in numeric][:max_count]


def build_key_panel(
    row: KeyRow, status: KeyStatus, incidents: Incidents, traces: Mapping[str, Trace], notes: Sequence[str] = ()
) -> KeyPanel:
    fields = {field.name: field for field in status.fields if field.kind != "ignored"}
    charts = {name: build_series_chart(trace) for name, trace in traces.items() if len(trace.times)}
    names = [*charts, *sorted(fields.keys() - charts.keys())[:_MAX_FIELDS_WITHOUT_CHART]]
    notes = [*_diagnose_key(status), *notes]
    if unlisted_count := len(fields) - len(names):
        notes.append(f"Not listed: {format_count(unlisted_count, 'more field')}.")
    if ignored_count := len(status.fields) - len(fields):  # not named, since a rule may have ignored them
        notes.append(f"Not scored: {format_count(ignored_count, 'field')} (ids, timestamps, or ignored by a rule).")
    figures = [Figure(name, _describe_field(fields[name]), charts.get(name)) for name in names]
    return KeyPanel(row, notes, incidents[:_MAX_INCIDENTS], figures)


def build_p_value_figures(counts: np.ndarray) -> list[Figure]:
    note = "Flat, along the dashed line, when calibration holds. A tall first bar means anomalies or drift."
    return [Figure("p-values", note, build_p_value_chart(counts))] if counts.any() else []


def _describe_field(field: FieldStatus) -> str:
    range_text = None if math.isnan(field.low) else f"remembered range {format_range(field.low, field.high)}"
    return "; ".join(filter(None, [_FIELD_KIND_TEXTS.get(field.kind), range_text]))


def _diagnose_key(status: KeyStatus) -> list[str]:
    if remaining_count := status.records_to_warm_up:
        return [
            f"Not scoring yet: this key has had {status.records} of the {status.records + remaining_count} records "
            "that its warm-up takes. Until then it alerts only on a broken bound or on a value such as infinity."
        ]
    if all(field.kind in ("undecided", "ignored") for field in status.fields):
        return ["Nothing is scored: none of this key's fields is a measurement or a category so far."]
    if status.drifting:
        return [
            f"Drifting: {status.small_p_share:.0%} of its recent p-values are at most 0.05, where 5% should be. "
            "They overstate how rare its records are until it settles."
        ]
    return []
