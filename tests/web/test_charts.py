import numpy as np
import pytest

from windthrow.stream.batch import NO_TIME
from windthrow.web.charts import Trace, build_series_chart


@pytest.mark.parametrize("outlier_time", [NO_TIME, 10**17, 2**62])
def test_one_outlying_time_switches_the_axis_to_record_numbers(outlier_time):
    trace = Trace(np.arange(100), np.arange(100) * 10**6, np.ones((100, 3)), np.zeros(100, bool))
    assert build_series_chart(trace)["hasTimeAxis"]
    trace.times[50] = outlier_time
    assert build_series_chart(trace)["x"] == list(range(100))
