import numpy as np
import pytest

from windthrow import Detector
from windthrow.outputs.counts import VerdictCounts
from windthrow.stream.state.layout import WARM_UP_RECORDS


@pytest.mark.parametrize("batch_count", [1, 7])
def test_counts_match_the_input_for_any_batch_size(batch_count):
    values = np.random.default_rng(0).uniform(size=(500, 2))
    values[200], values[300, 1], values[400:402, 0] = np.nan, np.nan, 1000
    detector, counts = Detector(), VerdictCounts()
    for batch in np.array_split(values, batch_count):
        counts.add_verdicts(detector.process(batch))
    # The record that completes the warm-up has a p-value.
    assert (counts.records, counts.warming, counts.scored) == (499, WARM_UP_RECORDS - 1, 500 - WARM_UP_RECORDS)
    assert (counts.incomplete, counts.alerts, counts.incidents) == (1, 2, 1)
    verdicts = Detector().process(values)
    assert counts.candidates == verdicts.candidate.sum()
    assert counts.nominal_candidates == pytest.approx(np.delete(verdicts.level, 200)[WARM_UP_RECORDS - 1 :].sum())
