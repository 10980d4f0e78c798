"""Counter-based random numbers (SplitMix64): a draw depends only on its seed and counter, so there is no state."""

from statistics import NormalDist

import numpy as np
from numpy import uint64

from windthrow.jit.decorators import no_alloc_kernel

# Normal draws are looked up among equally likely quantiles. That is precise enough for a random direction, several
# times faster than a transform, and independent of the last-bit differences between maths libraries.
_TABLE_BITS = 10
_QUANTILES = np.array([NormalDist().inv_cdf((index + 0.5) / 2**_TABLE_BITS) for index in range(2**_TABLE_BITS)], "f4")


@no_alloc_kernel
def draw_bits(seed: uint64, counter: int) -> uint64:
    """Return the 64 bits at `counter` in the sequence of `seed`. They can seed another sequence."""
    bits = uint64(seed) + uint64(counter + 1) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return bits ^ (bits >> uint64(31))


@no_alloc_kernel
def draw_uniform(seed: uint64, counter: int) -> float:
    """Return a number in [0, 1)."""
    return float(np.int64(draw_bits(seed, counter) >> uint64(11))) * 2.0**-53


@no_alloc_kernel
def draw_integer(seed: uint64, counter: int, bound: int) -> int:
    """Return an integer in [0, `bound`), for a `bound` below 2**32."""
    return int(np.int64((draw_bits(seed, counter) >> uint64(32)) * uint64(bound) >> uint64(32)))


@no_alloc_kernel
def draw_normal(seed: uint64, counter: int) -> np.float32:
    """Return a standard normal number, never zero."""
    return _QUANTILES[draw_bits(seed, counter) >> uint64(64 - _TABLE_BITS)]


@no_alloc_kernel
def shuffle_prefix(items: np.ndarray, size: int, seed: uint64) -> None:
    """Partial Fisher-Yates shuffle: make `items[:size]` a sample of `items` without replacement."""
    for index in range(min(size, items.size - 1)):
        target, source = uint64(index), uint64(index + draw_integer(seed, index, items.size - index))
        items[target], items[source] = items[source], items[target]
