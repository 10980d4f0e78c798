"""Batches that are constructed directly, and whose arrays may be inconsistent."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.stream.streams import generate_noise, generate_times, stack_verdicts
from windthrow import Detector
from windthrow.errors import InputError
from windthrow.stream.arrays import create_batch


@pytest.mark.parametrize(
    ("name", "array"),
    [
        *(("key_index", array) for array in ([0, 1], [0, -1], [[0, 0]], [0, 0.5], [0, 2**32])),
        *(("times", array) for array in ([0], [0, 0, 0], 0)),
        ("start_times", [0]),
        *(("starts", array) for array in ([0, 2], [0, 2, 5], [-1, 2, 4], [0, 3, 2], [])),
        *(("cell_columns", array) for array in ([0, 1, 0, 2], [0, 1, 0, -1], [0, 1, 0, 10**9])),
        *(("cell_values", array) for array in ([1.0] * 3, [1.0] * 5, ["a"] * 4)),
    ],
)
def test_an_inconsistent_array_is_named_and_changes_no_state(name, array):
    detector, batch = Detector(), replace(create_batch(np.ones((2, 2))), **{name: np.array(array)})

    with pytest.raises(InputError, match=f"batch.{name}"):
        detector.process_batch(batch)

    assert len(detector) == 0


def test_other_dtypes_byte_orders_and_strides_give_the_same_verdicts():
    batch = create_batch(generate_noise(200, 2))
    converted = replace(
        batch,
        key_index=batch.key_index.tolist(),
        starts=batch.starts.astype(">i8"),
        cell_columns=batch.cell_columns.astype(np.uint8),
        cell_values=batch.cell_values.repeat(2)[::2],
    )

    assert_array_equal(*(stack_verdicts(Detector().process_batch(one)) for one in (batch, converted)))


@pytest.mark.parametrize("settings", [{}, {"trees": 4}])
def test_a_column_repeated_in_the_first_row_counts_once(settings):
    batch = create_batch(np.ones((1, 900)))
    values, verdicts = generate_noise(200), []
    for first_batch in (replace(batch, cell_columns=np.zeros(900, np.int32)), create_batch([1.0])):
        original, detector = Detector(), Detector(**settings)
        original.process_batch(first_batch)
        detector.import_key(original.export_key(""))
        verdicts.append(stack_verdicts(detector.process(values)))

    assert_array_equal(*verdicts)


def test_a_key_that_is_not_a_string_leaves_the_detector_usable():
    detector = Detector()

    with pytest.raises(AttributeError):
        detector.process_batch(replace(create_batch([1.0, 2.0], ["a", "b"]), keys=["a", 5]))

    assert detector.keys() == []
    assert detector.process([1.0], "a").usable.all()


def test_process_accepts_read_only_arrays():
    values, times = generate_noise(200, 2), generate_times(5, 200)
    expected = stack_verdicts(Detector().process(values, times=times))
    values.flags.writeable = times.flags.writeable = False

    assert_array_equal(stack_verdicts(Detector().process(values, times=times)), expected)
