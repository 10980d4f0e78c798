"""Saved keys whose checksum is correct, but whose contents are not."""

from functools import cache

import numpy as np
import pytest

from tests.stream.streams import generate_noise, generate_times
from windthrow import Detector
from windthrow.errors import StateError
from windthrow.stream.state.layout import REGION_COUNT, TREE_FEATURES
from windthrow.stream.state.snapshot import decode_key, encode_key
from windthrow.stream.state.views import view_fields, view_header, view_region

SETTINGS = {"window": 128, "trees": 8, "extension_level": 1}


@cache
def export_key(record_count):
    detector = Detector(**SETTINGS)
    detector.process(generate_noise(record_count, 2), times=generate_times(5, record_count))
    return detector.export_key("")


def create_saved_key(record_count=300):
    saved = decode_key(export_key(record_count))
    return saved._replace(block=saved.block.copy())


def assert_rejected(saved, message):
    for settings in (SETTINGS, {"window": 64}):
        detector = Detector(**settings)
        with pytest.raises(StateError, match=f"damaged.*{message}"):
            detector.import_key(encode_key(saved))
        assert len(detector) == 0


@pytest.mark.parametrize("region", range(REGION_COUNT + 1))
def test_a_wrong_offset_is_rejected(region):
    saved = create_saved_key()
    view_header(saved.block)["offsets"][region] += 64

    assert_rejected(saved, "(offsets|field_count)")


@pytest.mark.parametrize(
    ("record_count", "name", "value"),
    [
        *((300, name, value) for name in ("field_count", "feature_count", "term_count") for value in (-1, 3)),
        *((300, name, -1) for name in ("stored_count", "trusted_count", "calibration_count", "discovery_count")),
        (300, "inlier_count", 0),
        (300, "inlier_count", 513),
        (300, "record_count", 5),
        (10, "rebuild_count", 1),
        (10, "stored_count", 5),
    ],
)
def test_a_wrong_count_is_rejected(record_count, name, value):
    saved = create_saved_key(record_count)
    view_header(saved.block)[name] = value

    assert_rejected(saved, name)


@pytest.mark.parametrize(
    ("record_count", "name", "value"),
    [
        (300, "role", 9),
        (300, "reason", -1),
        (300, "name_hash", 1),
        (300, "previous_cell", np.inf),
        (10, "role", 1),
        (10, "value_count", 23),
    ],
)
def test_a_wrong_field_member_is_rejected(record_count, name, value):
    saved = create_saved_key(record_count)
    view_fields(saved.block)[name][1] = value

    assert_rejected(saved, "field")


@pytest.mark.parametrize("name", ["interval", "records_per_step"])
@pytest.mark.parametrize("value", [-1, np.nan, np.inf])
def test_a_wrong_clock_is_rejected(name, value):
    saved = create_saved_key()
    view_header(saved.block)["clock"][name] = value

    assert_rejected(saved, "clock")


def test_a_tree_feature_out_of_range_is_rejected():
    saved = create_saved_key()
    view_region(saved.block, TREE_FEATURES, np.uint16, 100)[99] = 2

    assert_rejected(saved, "tree features")


@pytest.mark.parametrize(
    "changes",
    [{"field_names": ["x0"]}, {"key": 5}, {"shape": {"window": -1}}, {"shape": {}}, {"block": np.zeros(8, "u1")}],
)
def test_a_wrong_description_is_rejected(changes):
    assert_rejected(create_saved_key()._replace(**changes), "")


@pytest.mark.parametrize("record_count", [10, 30, 300])
def test_a_randomly_corrupted_block_is_rejected_or_processes_records(record_count):
    rng, values = np.random.default_rng(record_count), generate_noise(200, 2, seed=1)
    values[[50, 150]] = 20
    words = np.r_[np.array([-1, 1, 10**6, 2**63 - 1]), np.array([np.nan, np.inf, -1e308]).view(np.int64)]
    accepted_count = 0
    for _ in range(150):
        saved, detector = create_saved_key(record_count), Detector(**SETTINGS)
        offsets = np.r_[0, view_header(saved.block)["offsets"]] // 8
        for region in rng.choice(np.flatnonzero(np.diff(offsets)), 3):
            saved.block.view(np.int64)[rng.integers(offsets[region], offsets[region + 1], 4)] = rng.choice(words)
        try:
            detector.import_key(encode_key(saved))
        except StateError:
            continue
        accepted_count += 1
        assert detector.process(values, times=generate_times(5, 200)).usable.all()
        assert detector.get_status("").records >= 200

    assert 0 < accepted_count < 150
