import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from windthrow.scoring.combining import COMBINE_RULES, combine_scores


def apply_rule(scores, rule, percentile=75.0, top_count=2):
    return combine_scores(np.array(scores, float), COMBINE_RULES.index(rule), percentile, top_count)


@pytest.mark.parametrize(
    ("scores", "mean", "maximum", "median"),
    [
        ([4.1, 4.2, 3.3, 3.5], 3.8, 4.2, 3.8),
        ([15.1, 0.8, 0.3, 1.1], 4.3, 15.1, 0.9),
        ([6.5, 6.4, 6.6, 11.1], 7.6, 11.1, 6.6),
        ([2.1, 1.3, 1.7, 0.4], 1.4, 2.1, 1.5),
        ([5.4, 4.3, 0.8, 0.2], 2.7, 5.4, 2.6),
    ],
)
def test_rules_match_the_published_table_to_one_decimal(scores, mean, maximum, median):
    actual = [apply_rule(scores, rule) for rule in ("mean", "maximum", "median")]
    assert actual == pytest.approx([mean, maximum, median], abs=0.0501)


@given(st.lists(st.floats(-100, 100), min_size=1, max_size=9), st.floats(0, 100), st.integers(1, 12), st.integers(0, 9))
def test_rules_match_numpy_and_ignore_nan(scores, percentile, top_count, nan_index):
    expected = (
        max(scores),
        np.mean(scores),
        np.median(scores),
        np.percentile(scores, percentile),
        np.mean(sorted(scores)[-top_count:]),
    )
    scores_with_nan = [*scores[:nan_index], np.nan, *scores[nan_index:]]
    assert [apply_rule(scores_with_nan, rule, percentile, top_count) for rule in COMBINE_RULES] == pytest.approx(
        expected, abs=1e-9
    )


def test_all_nan_scores_combine_to_nan():
    assert all(np.isnan(apply_rule([np.nan], rule)) for rule in COMBINE_RULES)
