import numpy as np
from scipy import stats

from windthrow.scoring.random import draw_bits, draw_integer, draw_normal, draw_uniform, shuffle_prefix

SEED = np.uint64(1234567)


def test_bits_match_the_published_splitmix64_sequence():
    assert [draw_bits(SEED, counter) for counter in range(3)] == [
        6457827717110365317,
        3203168211198807973,
        9817491932198370423,
    ]


def test_draws_follow_their_distributions():
    counters = range(5000)
    assert stats.kstest([draw_uniform(SEED, counter) for counter in counters], "uniform").pvalue > 0.001
    assert stats.kstest([draw_normal(SEED, counter) for counter in counters], "norm").pvalue > 0.001
    counts = np.bincount([draw_integer(SEED, counter, 7) for counter in counters])
    assert counts.size == 7
    assert stats.chisquare(counts).pvalue > 0.001


def test_shuffle_prefix_samples_uniformly():
    counts = np.zeros(10)
    for seed in range(2000):
        items = np.arange(10, dtype=np.int32)
        shuffle_prefix(items, 3, np.uint64(seed))
        assert sorted(items) == list(range(10))
        counts[items[:3]] += 1
    assert stats.chisquare(counts).pvalue > 0.001
