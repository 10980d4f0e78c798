"""The predictors and seasonal profiles, each against its definition in NumPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.stream.streams import generate_noise
from windthrow.settings.detector import DetectorSettings
from windthrow.stream.kernel_config import create_kernel_config
from windthrow.stream.kernels.fields.forecasts import add_errors, follow_signal, predict_nowcast, update_weights
from windthrow.stream.kernels.fields.seasons import add_to_slot, clear_seasons, close_slot, load_slot
from windthrow.stream.state.layout import BY_AVERAGE, BY_TREND, DAILY_SLOTS, FORECASTS, SEASON, SEASON_HISTORY


def follow_signals(signals, clip=np.inf):
    forecast = np.zeros(1, FORECASTS)[0]
    for signal in signals:
        predict_nowcast(forecast)
        add_errors(forecast, signal, 10**6)
        follow_signal(forecast, signal, clip)
    return forecast


def learn_days(days):
    """Return the season and its history after `days`, which has a row for each day and a column for each slot."""
    season, history = np.zeros(1, SEASON)[0], np.zeros(1, SEASON_HISTORY)[0]
    clear_seasons(season, history)
    for slot, value in enumerate(days.ravel()):
        close_slot(season, history, slot, 1.0, False)
        load_slot(season, history, slot)
        add_to_slot(season, value)
    close_slot(season, history, days.size, 1.0, False)
    return season, history


def test_the_mean_average_and_offset_match_their_definitions():
    signals = 5 + generate_noise(200)
    average, offset = (pd.Series([0, *signals]).ewm(alpha=alpha, adjust=False).mean()[200] for alpha in (0.35, 0.2))

    forecast = follow_signals(signals)

    assert_allclose(
        [forecast["mean"], forecast["predictions"][BY_AVERAGE], forecast["offset"]], [signals.mean(), average, offset]
    )


def test_the_trend_extrapolates_a_line():
    forecast = follow_signals(0.5 * np.arange(2000))

    assert (forecast["slope"], forecast["predictions"][BY_TREND]) == pytest.approx((0.5, 1000))


def test_an_outlier_moves_the_predictors_as_a_value_at_the_clip_does():
    assert_allclose(follow_signals([1e9], 4.0)["predictions"], follow_signals([4.0])["predictions"])


@pytest.mark.parametrize(("errors", "is_independent"), [([4, 3, 3, 1, 2, 1.5], False), ([1, 2, 2, 1.1, 1, 1.05], True)])
def test_the_nowcast_weights_predictors_by_inverse_squared_error(errors, is_independent):
    forecast, predictions = np.zeros(1, FORECASTS)[0], generate_noise(6)
    forecast["errors"], forecast["predictions"], forecast["baseline"] = errors, predictions, predictions[-1]

    update_weights(forecast, create_kernel_config(DetectorSettings())[0])
    predict_nowcast(forecast)

    expected = forecast["baseline"] if is_independent else np.average(predictions, weights=np.power(errors, -2.0))
    assert forecast["nowcast"] == pytest.approx(expected)


def test_the_profile_is_the_mean_of_the_first_days_with_bounds_over_an_hour_on_each_side():
    days = np.arange(DAILY_SLOTS) % 50 + 0.3 * generate_noise(4, DAILY_SLOTS)
    profile = days.mean(axis=0)

    season, history = learn_days(days)
    load_slot(season, history, 47)

    assert_allclose(history["daily"], profile, atol=1e-4)
    bounds = profile[47] + np.array([season["daily_low"], season["daily_high"]])
    assert_allclose(bounds, [profile[41:54].min(), profile[41:54].max()], atol=1e-4)


@pytest.mark.parametrize(("changed_day_count", "expected"), [(1, 3 / 5), (2, 6 / 5), (3, 100)])
def test_the_profile_clips_a_change_until_its_third_day(changed_day_count, expected):
    days = np.zeros((6 + changed_day_count, DAILY_SLOTS))
    days[6:] = 100

    assert_allclose(learn_days(days)[1]["daily"], expected, rtol=1e-6)


def test_the_weekly_correction_is_the_median_of_three_weeks():
    days = np.zeros((28, DAILY_SLOTS))
    days[[12, 19, 26]] = np.array([[40], [900], [50]])

    season, history = learn_days(days)
    load_slot(season, history, 33 * DAILY_SLOTS + 70)

    assert season["correction"] == pytest.approx(50, abs=0.5)
