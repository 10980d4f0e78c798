import json
import logging
import lzma
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.stream.saved import fleet
from tests.stream.saved.loading import SAVED_DIRECTORY, load_fixture
from tests.stream.streams import generate_noise, get_true_indices, stack_verdicts
from windthrow import Detector
from windthrow.errors import InputError, StateError
from windthrow.stream.state.snapshot import FORMAT_VERSION


def create_warm_detector(**settings):
    values = generate_noise(3000, 2)
    values[-1, 0] = 20
    detector = Detector(**settings)
    detector.process(values, "web", fields=["cpu", "disk"])
    return detector


@cache
def export_warm_key():
    return create_warm_detector().export_key("web")


def process_later_records(detector):
    values = generate_noise(1500, 2, seed=1)
    values[[200, 900], 1] = 12, -12
    return detector.process(values, "web", fields=["cpu", "disk"])


def test_a_loaded_detector_keeps_its_settings_incident_and_verdicts(tmp_path):
    detector = create_warm_detector(alpha=0.02, rules=[{"direction": "up"}])
    detector.save(tmp_path / "model")

    loaded = Detector.load(tmp_path / "model")

    assert loaded.settings == detector.settings
    assert loaded.get_open_incident("web") == detector.get_open_incident("web")
    assert loaded.get_open_incident("web").field == "cpu"
    assert_array_equal(stack_verdicts(process_later_records(loaded)), stack_verdicts(process_later_records(detector)))


def test_a_format_1_model_loads_completely(tmp_path):
    """The file holds `create_warm_detector(window=128, trees=8, sample_size=32, calibration_size=256)`."""
    detector = load_fixture("model-v1.xz", tmp_path)
    status = detector.get_status("web")

    assert (status.records, status.calibration_size, detector.get_open_incident("web").field) == (3000, 256, "cpu")
    assert_array_equal(status.fields[1].recent, generate_noise(3000, 2)[-128:, 1])
    assert get_true_indices(process_later_records(detector).alert) == [200, 900]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_keys_of_every_format_and_age_stay_warm_and_alert_on_the_spikes(version, tmp_path):
    detector = load_fixture(f"fleet-v{version}.xz", tmp_path)

    for key, record_count in fleet.SAVED_RECORD_COUNTS.items():
        verdicts = fleet.process_records(detector, key, saved=False)
        assert get_true_indices(np.isnan(verdicts.score)) == list(range(63 - record_count))
        assert get_true_indices(verdicts.alert) == fleet.SPIKE_ROWS[: 1 if key == "wide" else 3]


@pytest.mark.parametrize("version", [1, 2])
def test_a_migrated_model_of_independent_records_gives_the_recorded_scores(version, tmp_path):
    scores = fleet.process_records(load_fixture(f"fleet-v{version}.xz", tmp_path), "wide", saved=False).score
    expected = json.loads((SAVED_DIRECTORY / "fleet-scores.json").read_text())["wide"]

    # Only the highest scores depend on the fields' limits, which are learned again.
    assert np.quantile(abs(scores - expected), 0.9) < 0.05


def test_a_migrated_key_accepts_new_fields_and_reshaping(tmp_path):
    values = generate_noise(300, 7)
    values[250, 6] = 30

    for settings in ({}, {"trees": 16}):
        detector = load_fixture("fleet-v1.xz", tmp_path, **settings)
        assert get_true_indices(detector.process(values, "wide").alert) == [250]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("frames", ["header", "keys", "all"])
def test_a_changed_version_field_raises_state_error(version, frames, tmp_path):
    data = lzma.decompress((SAVED_DIRECTORY / f"fleet-v{version}.xz").read_bytes())
    for magic in {"header": [b"WTMD"], "keys": [b"WTKY"], "all": [b"WTMD", b"WTKY"]}[frames]:
        data = data.replace(magic + bytes([version, 0]), magic + bytes([3 - version, 0]))
    (tmp_path / "model").write_bytes(data)

    with pytest.raises(StateError, match="damaged"):
        Detector.load(tmp_path / "model")


def test_a_new_threshold_or_rule_keeps_the_learned_state():
    changed = Detector(alpha=0.02, rules=[{"direction": "down"}])

    assert not changed.import_key(create_warm_detector().export_key("web")).relearned
    verdicts = process_later_records(changed)
    assert get_true_indices(verdicts.alert) == [900]
    assert_array_equal(verdicts.p_value, process_later_records(create_warm_detector()).p_value)


@pytest.mark.parametrize(
    "change",
    [{"window": 100}, {"window": 4000, "trees": 8}, {"shingle": 3}, {"extension_level": 1}, {"members": ["tail"]}],
)
def test_a_new_shape_is_relearned_from_the_window_and_logged(change, tmp_path, caplog):
    create_warm_detector().save(tmp_path / "model")

    with caplog.at_level(logging.WARNING):
        verdicts = process_later_records(Detector.load(tmp_path / "model", **change))

    assert "relearned" in caplog.text
    assert not np.isnan(verdicts.p_value).any()
    assert get_true_indices(verdicts.alert) == [200, 900]


@given(st.data())
def test_a_truncated_or_corrupted_frame_raises_state_error(data):
    saved = bytearray(export_warm_key())
    index = data.draw(st.integers(0, 20) | st.integers(0, len(saved) - 1))
    if data.draw(st.booleans()):
        del saved[index:]
    else:
        saved[index] ^= data.draw(st.integers(1, 255))

    with pytest.raises(StateError):
        Detector().import_key(bytes(saved))


def test_the_error_names_a_newer_format_version():
    with pytest.raises(StateError, match="format version 99"):
        Detector().import_key(export_warm_key()[:4] + b"\x63\0" + export_warm_key()[6:])


def test_a_truncated_or_missing_file_is_rejected(tmp_path):
    with pytest.raises(InputError, match="cannot read the model"):
        Detector.load(tmp_path / "model")
    create_warm_detector().save(tmp_path / "model")
    (tmp_path / "model").write_bytes((tmp_path / "model").read_bytes()[:-100])
    with pytest.raises(StateError, match="damaged"):
        Detector.load(tmp_path / "model")


def test_a_failed_save_leaves_the_previous_file_intact(tmp_path, monkeypatch):
    detector = create_warm_detector()
    detector.save(tmp_path / "model")
    original_bytes = (tmp_path / "model").read_bytes()
    process_later_records(detector)

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(InputError, match="No space left"):
        detector.save(tmp_path / "model")

    assert [path.read_bytes() for path in tmp_path.iterdir()] == [original_bytes]
