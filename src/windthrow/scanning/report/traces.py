"""Builds the chart series of a report. A verdict depends only on its key, so only the displayed keys are rescored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from windthrow.scanning.report.spool import Spool
from windthrow.stream.detector import Detector
from windthrow.web.charts import Trace

# A point takes about 35 bytes, and a browser renders this many without blocking.
_MAX_TOTAL_POINTS, _MIN_CHART_POINTS, _MAX_CHART_POINTS = 200_000, 150, 3000
_DETAIL_OFFSETS = range(-30, 31)  # the records around an incident's first alert that are never downsampled
_POINT = np.dtype([*((name, "i8") for name in ("chart", "bucket", "number", "time")), ("bands", "3f8"), ("alert", "?")])


class TraceRequest(NamedTuple):
    fields: Sequence[str]
    record_count: int
    detail_numbers: Sequence[int]
    """The record numbers around which every record is drawn."""


def get_points_per_chart(requests: dict[int, TraceRequest]) -> int:
    chart_count = sum(len(request.fields) for request in requests.values())
    return min(max(_MAX_TOTAL_POINTS // max(chart_count, 1), _MIN_CHART_POINTS), _MAX_CHART_POINTS)


def build_traces(spool: Spool, detector: Detector, requests: dict[int, TraceRequest]) -> dict[tuple[int, str], Trace]:
    """`requests` is keyed by slot, and the result by slot and field."""
    charts = [(slot, field) for slot, request in requests.items() for field in request.fields]
    chart_ids = {chart: index for index, chart in enumerate(charts)}
    slots, max_points = sorted(requests), get_points_per_chart(requests)
    record_counts = np.array([requests[slot].record_count for slot in slots])
    bucket_sizes = np.where(record_counts <= max_points, 1, -(-2 * record_counts // max_points))
    detail_ids = [
        (number + offset) * len(slots) + index
        for index, slot in enumerate(slots)
        for number in requests[slot].detail_numbers
        for offset in _DETAIL_OFFSETS
    ]
    blocks = [np.zeros(0, _POINT)]
    for entry in spool:
        if not len(rows := np.flatnonzero(np.isin(entry.slots, slots))):
            continue
        batch, numbers = entry.batch.take(rows), entry.record_numbers[rows]
        verdicts, key_indices = detector.process_batch(batch, bands=True), np.searchsorted(slots, entry.slots[rows])
        is_detail = np.isin(numbers * len(slots) + key_indices, detail_ids)
        buckets = np.where(is_detail, -numbers, numbers // bucket_sizes[key_indices])
        chart_table = np.array([[chart_ids.get((slot, name), -1) for name, _ in batch.columns] for slot in slots])
        cell_rows = np.repeat(np.arange(len(batch)), np.diff(batch.starts))
        cell_charts = chart_table[key_indices[cell_rows], batch.cell_columns]
        is_drawn = (cell_charts >= 0) & (~np.isnan(verdicts.bands[:, 0]) | verdicts.alert[cell_rows])
        point_rows, points = cell_rows[is_drawn], np.empty(np.count_nonzero(is_drawn), _POINT)
        points["chart"], points["bands"] = cell_charts[is_drawn], verdicts.bands[is_drawn]
        points["bucket"], points["number"] = buckets[point_rows], numbers[point_rows]
        points["time"], points["alert"] = batch.times[point_rows], verdicts.alert[point_rows]
        blocks.append(_downsample_points(points))
        if sum(map(len, blocks[1:])) > max(len(blocks[0]), _MAX_TOTAL_POINTS):
            blocks = [_downsample_points(np.concatenate(blocks))]
    points = _downsample_points(np.concatenate(blocks))
    points = points[np.lexsort((points["number"], points["chart"]))]
    blocks = np.split(points, np.searchsorted(points["chart"], np.arange(1, len(charts))))
    traces = (Trace(block["number"], block["time"], block["bands"], block["alert"]) for block in blocks)
    return dict(zip(charts, traces, strict=False))


def _downsample_points(points: np.ndarray) -> np.ndarray:
    """Keep each bucket's minimum and maximum, among all points and among its alerts."""
    values, groups = points["bands"][:, 0], points["chart"] + (points["bucket"] << 16)
    is_kept = np.zeros(len(points), bool)
    for indices in (np.flatnonzero(~np.isnan(values)), np.flatnonzero(points["alert"])):
        is_kept[indices[_find_extremes(groups[indices], values[indices])]] = True
    return points[is_kept]


def _find_extremes(groups: NDArray[np.int64], values: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the indices of each group's minimum and maximum."""
    points = pl.DataFrame({"group": groups, "value": values}).with_row_index()
    index, value = pl.col("index"), pl.col("value").fill_nan(np.inf)
    extremes = points.group_by("group").agg(low=index.get(value.arg_min()), high=index.get(value.arg_max()))
    return np.concatenate([extremes["low"], extremes["high"]], dtype=np.intp)
