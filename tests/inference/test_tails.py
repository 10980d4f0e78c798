import numpy as np
import pytest

from windthrow.inference.tails import (
    PRIOR_SPREAD,
    RING_LENGTH,
    TAILS,
    close_block,
    compute_limit,
    compute_log_period,
    fit_tail,
    reset_tails,
    update_maxima,
)


def fill_tails(blocks):
    """Return the tails and rings of one statistic that had the values of `blocks`, a row for each block."""
    tails, rings = np.zeros(1, TAILS)[0], np.zeros((1, RING_LENGTH), np.float32)
    reset_tails(tails)
    for block in blocks:
        for value in block:
            tails["values"][0] = value
            update_maxima(tails)
        close_block(tails, rings, len(block))
    return tails, rings


def generate_blocks(block_count):
    return abs(np.random.default_rng(block_count).normal(size=(block_count, 12)))


@pytest.mark.parametrize("block_count", [8, 100, RING_LENGTH, 700])
def test_the_quantile_spread_and_limit_match_numpy(block_count):
    blocks = generate_blocks(block_count)
    tails, rings = fill_tails(blocks)
    maxima = np.sort(blocks.max(axis=1)[block_count // 4 if block_count <= RING_LENGTH else -RING_LENGTH :])
    quantile = maxima[-max(int(np.ceil(len(maxima) / 10)), 2)]
    excesses = maxima[maxima > quantile] / quantile - 1
    widening = 1 + 3 / min(block_count, RING_LENGTH)

    spread = fit_tail(tails, rings, 0, 4.0)

    assert tails["quantiles"][0] == pytest.approx(quantile)
    assert spread == pytest.approx(np.r_[excesses, [PRIOR_SPREAD] * 4].mean(), rel=1e-5)
    assert compute_limit(tails, 0, 0.5, 0.0, 1.0) == pytest.approx(1.5 * quantile * widening)
    assert compute_limit(tails, 0, 0.5, 9.0, 1.0) == pytest.approx((quantile + 9) * widening)


@pytest.mark.parametrize("outlier", [1e3, np.inf, np.nan])
def test_outliers_past_the_limit_barely_move_the_tail(outlier):
    blocks = generate_blocks(300)
    clean_tails, clean_rings = fill_tails(blocks)
    blocks[[100, 180, 260], 3:] = outlier
    tails, rings = fill_tails(blocks)
    tails["limits"][0] = 6

    assert fit_tail(tails, rings, 0, 4.0) == pytest.approx(fit_tail(clean_tails, clean_rings, 0, 4.0), rel=0.2)
    assert tails["quantiles"][0] == pytest.approx(clean_tails["quantiles"][0], rel=0.03)


def test_the_limit_of_gaussian_noise_is_exceeded_at_about_the_requested_rate():
    tails, rings = fill_tails(generate_blocks(RING_LENGTH))
    margin = fit_tail(tails, rings, 0, 16.0) * compute_log_period(tails, 50_000.0)

    exceedance_count = (generate_blocks(100_000) > compute_limit(tails, 0, margin, 0.0, 1.0)).sum()

    assert 1 / 3 < exceedance_count / (1_200_000 / 50_000) < 3
