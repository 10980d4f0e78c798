import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from windthrow.scoring.fixed_point import (
    INT16_MAX,
    SCALE,
    pack_row,
    pack_table,
    quantise_rows,
    store_packed_row,
    unpack_table,
)


@given(st.integers(1, 40), st.sampled_from([1, 100]), st.integers(0, 2**32))
def test_pack_row_matches_pack_table_and_unpacks_to_quantised_rows(feature_count, magnitude, seed):
    padded = np.random.default_rng(seed).normal(0, magnitude, (5, 48)).astype("f4")
    rows, packed = padded[:, :feature_count], np.empty(48, "i2")
    table = np.empty(((feature_count + 1) // 2, len(rows), 2), "i2")

    for index, row in enumerate(padded):
        norm = pack_row(row[:feature_count], packed)
        store_packed_row(table, index, packed)
        assert norm == pytest.approx(SCALE * np.linalg.norm(row[:feature_count]) + np.sqrt(feature_count) / 2, rel=1e-5)

    assert_array_equal(table, pack_table(rows)[0])
    assert_array_equal(
        unpack_table(table, feature_count), quantise_rows(rows).clip(-INT16_MAX / SCALE, INT16_MAX / SCALE)
    )
