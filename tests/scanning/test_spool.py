from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from windthrow import Detector
from windthrow.scanning.report.spool import Spool
from windthrow.stream.batch import Batch, Column, Kind


@pytest.mark.parametrize(("has_start_times", "has_partial_rows"), [(False, False), (True, False), (False, True)])
def test_a_rescan_of_spooled_batches_matches_the_scan(tmp_path, has_start_times, has_partial_rows):
    rng, row_count = np.random.default_rng(0), 600
    intervals = rng.integers(10, 100, row_count) * 10**6
    values, times = rng.poisson(intervals[:, None] / 10**5, (row_count, 2)).astype(float), np.cumsum(intervals)
    values[::7, 1] = np.nan
    columns, key_index = [Column("a", Kind.GAUGE), Column("b", Kind.GAUGE)], np.arange(row_count, dtype=np.int32) % 2
    batch = Batch.from_matrix(values, columns, ["web", "db"], key_index, times)
    batch = replace(
        batch, start_times=times - intervals if has_start_times else None, has_partial_rows=has_partial_rows
    )
    detector, rescan_detector, expected_verdicts = Detector(), Detector(), []

    with closing(Spool(tmp_path, detector)) as spool:
        for rows in np.split(np.arange(row_count), 2):
            expected_verdicts.append(detector.process_batch(batch.take(rows), bands=True))
            spool.add_batch(batch.take(rows), expected_verdicts[-1], rows)
        actual_verdicts = [rescan_detector.process_batch(entry.batch, bands=True) for entry in spool]

    for actual, expected in zip(actual_verdicts, expected_verdicts, strict=True):
        for name in ("score", "p_value", "missing", "bands"):
            assert_array_equal(getattr(actual, name), getattr(expected, name), name)
