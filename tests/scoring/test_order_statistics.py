import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from windthrow.scoring.order_statistics import find_min_max, select_kth_highest


@given(st.lists(st.integers(-9, 9) | st.sampled_from([np.inf, -np.inf]), max_size=40), st.integers(1, 41))
def test_select_kth_highest_matches_sorting(values, k):
    expected = sorted(values, reverse=True)[k - 1] if k <= len(values) else -np.inf

    assert select_kth_highest(np.array(values, float), k) == expected


@given(st.lists(st.floats(width=32, allow_nan=False), min_size=1, max_size=70))
def test_find_min_max_matches_the_builtins(values):
    assert find_min_max(np.array(values, "f4")) == (min(values), max(values))
