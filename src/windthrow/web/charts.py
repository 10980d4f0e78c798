"""The data that static/charts.js plots. A chart contains only numbers, and never text from the input."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from windthrow.outputs.formatting import RFC_3339_RANGE

type Chart = dict[str, Any]

P_VALUE_BINS = 20
_MAX_MAGNITUDE = 1e300  # a larger value overflows when its axis is padded


class Trace(NamedTuple):
    """One field of one key, in record order."""

    record_numbers: NDArray[np.int64]
    times: NDArray[np.int64]
    bands: NDArray[np.float64]
    """The signal, expected low and expected high of each record."""
    alerts: NDArray[np.bool_]


def build_series_chart(trace: Trace) -> Chart:
    has_time_axis = _is_usable_time_axis(trace.times)
    order = np.argsort(trace.times, kind="stable") if has_time_axis else np.arange(len(trace.times))
    bands, alerts = np.where(np.abs(trace.bands) < _MAX_MAGNITUDE, trace.bands, np.nan)[order], trace.alerts[order]
    return {
        "kind": "series",
        "hasTimeAxis": has_time_axis,
        "x": (trace.times[order] / 1000 if has_time_axis else trace.record_numbers).tolist(),
        **dict(zip(("y", "low", "high"), _round_bands(bands).T.tolist(), strict=True)),
        "alerts": np.flatnonzero(alerts).tolist(),
        "outside": np.flatnonzero(alerts & ((bands[:, 0] < bands[:, 1]) | (bands[:, 0] > bands[:, 2]))).tolist(),
    }


def count_p_values(p_values: NDArray[np.floating]) -> NDArray[np.int64]:
    return np.histogram(p_values[~np.isnan(p_values)], P_VALUE_BINS, (0, 1))[0]


def build_p_value_chart(counts: NDArray[np.int64]) -> Chart:
    edges = np.linspace(0, 1, len(counts) + 1)
    return {"kind": "histogram", "edges": edges.tolist(), "counts": counts.tolist(), "mean": float(counts.mean())}


def build_score_chart(edges: np.ndarray, normal_counts: np.ndarray, alert_counts: np.ndarray) -> Chart:
    counts = {"counts": normal_counts.tolist(), "alerts": alert_counts.tolist()}
    return {"kind": "histogram", "edges": edges.tolist(), **counts}


def _is_usable_time_axis(times: NDArray[np.int64]) -> bool:
    """False if a time is missing (`NO_TIME` is out of range), many are equal, or an outlier compresses the others."""
    if len(times) < 2 or int(times.min()) not in RFC_3339_RANGE or int(times.max()) not in RFC_3339_RANGE:
        return False
    first, early, late, last = np.quantile(times, [0, 0.05, 0.95, 1])
    return bool(last - first <= 20 * (late - early) and 2 * len(np.unique(times // 1000)) > len(times))


def _round_bands(bands: NDArray[np.float64]) -> NDArray[np.float64]:
    """Keep two digits below the signal's median step; further digits only enlarge the page."""
    steps = np.diff(np.unique(bands[:, 0][~np.isnan(bands[:, 0])]))
    if not len(steps) or not 1e-12 < (step := float(np.median(steps))) < 1e12 or np.nanmax(np.abs(bands)) > 1e15:
        return bands
    return bands.round(max(0, 2 - int(np.floor(np.log10(step)))))
