"""Keys that format 2 saved keep their seasons, categories and incidents."""

import numpy as np
import pytest

from tests.stream.saved import services
from tests.stream.saved.loading import load_fixture
from tests.stream.saved.services import DAY, SAVED_COUNT
from tests.stream.streams import get_opening_rows, get_true_indices, list_transitions
from windthrow.errors import StateError
from windthrow.stream.state import snapshot
from windthrow.stream.state.formats import FIELD_V2, KEY_V2

HOUR = DAY // 24


@pytest.fixture
def detector(tmp_path):
    return load_fixture("services-v2.xz", tmp_path)


def process_later_records(detector, key, columns=None, count=DAY):
    rows = slice(SAVED_COUNT, SAVED_COUNT + count)
    return detector.process_batch(services.create_batch(key, columns or services.generate_columns(key), rows))


@pytest.mark.parametrize("key", ["office", "wave", "job", "api", "reference", "hourly", "sparse"])
def test_healthy_records_are_scored_and_open_no_incident_in_the_next_week(detector, key):
    verdicts = process_later_records(detector, key, count=8 * DAY)

    assert not np.isnan(verdicts.p_value).any()
    assert verdicts.events == []


def test_the_first_missing_daily_peak_alerts_once_it_is_an_hour_late(detector):
    columns = services.generate_columns("office")
    columns["users"][SAVED_COUNT + HOUR : SAVED_COUNT + 9 * HOUR] -= 60

    assert get_opening_rows(process_later_records(detector, "office", columns)) == pytest.approx([2 * HOUR], abs=2)


@pytest.mark.parametrize("key", ["wave", "reference"])
def test_a_dip_within_the_daily_range_alerts_at_once(detector, key):
    columns = services.generate_columns(key)
    columns["load"][SAVED_COUNT + 3] -= 20

    assert get_true_indices(process_later_records(detector, key, columns).alert) == [3]


@pytest.mark.parametrize(("key", "name", "hour"), [("hourly", "load", 2), ("sparse", "users", 4)])
def test_sparse_samples_keep_their_season(detector, key, name, hour):
    columns = services.generate_columns(key)
    columns[name][SAVED_COUNT + hour * HOUR - 1] -= 40

    assert get_opening_rows(process_later_records(detector, key, columns)) == [1]


def test_an_unseen_category_and_a_stalled_counter_alert_at_once(detector):
    columns = services.generate_columns("api")
    columns["region"][SAVED_COUNT] = "moon"
    columns["sent_total"][SAVED_COUNT + 2 :] -= np.diff(columns["sent_total"])[SAVED_COUNT + 1]

    verdicts = process_later_records(detector, "api", columns)

    assert [(row, verdicts.explain(row)[0].name) for row in get_true_indices(verdicts.alert)] == [
        (0, "region"),
        (2, "sent_total"),
    ]


def test_a_baseline_still_never_learns(detector):
    columns = services.generate_columns("reference")
    columns["load"] += 300

    assert list_transitions(process_later_records(detector, "reference", columns, 3 * DAY)) == [(0, None)]


@pytest.mark.parametrize(("resolve_after", "delay"), [(32, 32), ("20m", 4)])
def test_an_open_incident_keeps_its_id_and_resolves_after_the_outage(tmp_path, resolve_after, delay):
    detector = load_fixture("services-v2.xz", tmp_path, resolve_after=resolve_after)
    saved_id = 4070228852105610635

    verdicts = process_later_records(detector, "outage")

    assert list_transitions(verdicts) == [(services.OUTAGE_ROWS.stop - 1 - SAVED_COUNT + delay, "recovered")]
    assert {verdicts.events[0].incident.id, *verdicts.incident[verdicts.alert]} == {saved_id}


def test_a_randomly_corrupted_block_is_rejected_or_processes_records(detector, tmp_path, monkeypatch):
    frame, rng = dict(snapshot.read_saved_keys(tmp_path / "services-v2.xz"))["api"], np.random.default_rng(0)
    words = np.r_[np.array([-1, 0, 10**6, 2**63 - 1, -(2**63)]), np.array([np.nan, np.inf, -1e308]).view(np.int64)]
    with monkeypatch.context() as patch:
        patch.setattr(snapshot, "FORMAT_VERSION", 2)
        saved, frames = snapshot.decode_key(frame), []
        for end in [KEY_V2.itemsize, KEY_V2.itemsize + 3 * FIELD_V2.itemsize, len(saved.block)] * 50:
            block = saved.block.copy()
            block.view(np.int64)[rng.integers(0, end // 8, 12 + end // 1000)] = rng.choice(words)
            frames.append(snapshot.encode_key(saved._replace(block=block)))
    accepted_count = 0
    for frame in frames:
        try:
            detector.import_key(frame)
        except StateError:
            continue
        accepted_count += 1
        assert process_later_records(detector, "api", count=50).usable.all()

    assert 0 < accepted_count < len(frames)
