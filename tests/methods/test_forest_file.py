import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from windthrow import IsolationForest
from windthrow.errors import StateError

ROWS = np.random.default_rng(0).normal(size=(100, 4))


@pytest.fixture
def forest_path(tmp_path):
    path = tmp_path / "forest.npz"
    IsolationForest(2, 8, extension_level=1, random_state=0).fit(ROWS).save(path)
    return path


def read_archive(path):
    with np.load(path) as archive:
        return dict(archive)


def update_header(path, changes):
    arrays = read_archive(path)
    header = json.loads(arrays["header"].tobytes()) | changes
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@pytest.mark.parametrize("extension_level", [0, 1])
def test_a_loaded_forest_equals_the_saved_one(tmp_path, extension_level):
    table = pd.DataFrame({"x": [np.nan, *ROWS[:99, 0]], "kind": ["a", "b"] * 50, "code": [7, 9] * 50})
    model = IsolationForest(np.int64(9), extension_level=extension_level, contamination=0.1, categories={2: [9, 7]})
    model.fit(table).save(tmp_path / "model")

    loaded = IsolationForest.load(tmp_path / "model")

    assert np.array_equal(loaded.decision_function(table), model.decision_function(table))
    assert (loaded.get_params(), loaded.summary()) == (model.get_params(), model.summary())
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_format_1_file_loads_with_its_original_scores():
    model = IsolationForest.load(Path(__file__).with_name("forest_format_1.npz"))
    rows = pd.DataFrame({"load": [9, np.nan, 500], "zone": ["a", "b", "z"]})

    assert model.anomaly_score(rows) == pytest.approx([0.508841, 0.508841, 0.591138], abs=1e-6)


def test_a_new_file_has_the_stored_names_of_format_1(forest_path):
    expected, actual = read_archive(Path(__file__).with_name("forest_format_1.npz")), read_archive(forest_path)

    assert actual.keys() == expected.keys()
    assert json.loads(actual["header"].tobytes()).keys() == json.loads(expected["header"].tobytes()).keys()


def test_a_later_version_is_rejected(forest_path):
    update_header(forest_path, {"version": 2})

    with pytest.raises(StateError, match="later version"):
        IsolationForest.load(forest_path)


def test_a_truncated_file_is_rejected(forest_path):
    content = forest_path.read_bytes()
    for length in range(0, len(content), 97):
        forest_path.write_bytes(content[:length])
        with pytest.raises(StateError, match="damaged"):
            IsolationForest.load(forest_path)


def test_a_flipped_bit_is_rejected_or_changes_no_score(forest_path):
    content, expected = forest_path.read_bytes(), IsolationForest.load(forest_path).decision_function(ROWS)
    rejected_count = 0
    for bit in np.random.default_rng(0).integers(8 * len(content), size=300):
        corrupted = bytearray(content)
        corrupted[bit // 8] ^= 1 << int(bit % 8)
        forest_path.write_bytes(corrupted)
        try:
            assert np.array_equal(IsolationForest.load(forest_path).decision_function(ROWS), expected)
        except StateError:
            rejected_count += 1
    assert rejected_count > 150


@pytest.mark.parametrize(
    "changes",
    [
        {"version": 0},
        {"forest": [3, 8]},
        {"forest": [2, 9]},
        {"forest": [0, 8]},
        {"forest": [2, -8]},
        {"forest": [float("inf"), 8]},
        {"offset": float("nan")},
        {"categories": {"4": ["a"]}},
        {"categories": {"-1": ["a"]}},
        {"feature_names": ["a", "b"]},
        {"feature_names": 4},
        {"parameters": {"unknown": 1, "categories": None}},
    ],
    ids=str,
)
def test_an_inconsistent_header_is_rejected(forest_path, changes):
    update_header(forest_path, changes)

    with pytest.raises(StateError, match="damaged"):
        IsolationForest.load(forest_path)


@pytest.mark.parametrize("name", ["features", "weights", "cuts", "lengths", "middles", "frame"])
def test_an_inconsistent_array_is_rejected(forest_path, name):
    arrays = read_archive(forest_path)
    array = arrays[name]
    invalid_values = array + 4 if name == "features" else array * np.nan
    for replacement in (array[:-1], array[:0], array[None], np.zeros(array.shape, np.int8), invalid_values):
        np.savez(forest_path, **arrays | {name: replacement})
        with pytest.raises(StateError, match="damaged"):
            IsolationForest.load(forest_path)


def test_an_array_that_declares_an_impossible_size_is_rejected(forest_path):
    arrays, declaration = read_archive(forest_path), io.BytesIO()
    del arrays["cuts"]
    np.savez(forest_path, **arrays)
    np.lib.format.write_array_header_1_0(declaration, {"descr": "<f4", "fortran_order": False, "shape": (2**58,)})
    with zipfile.ZipFile(forest_path, "a") as archive:
        archive.writestr("cuts.npy", declaration.getvalue())

    with pytest.raises(StateError, match="damaged"):
        IsolationForest.load(forest_path)
