"""Snapshots, markers and replay restore the exact state."""

import random
from itertools import chain, groupby, islice

import pytest

from tests.support.in_memory_partition import InMemoryPartition
from tests.support.streams import EVENTFUL_SETTINGS, generate_eventful_steps, generate_readings
from windthrow import Detector
from windthrow.service.checkpoint import planner, state_records
from windthrow.service.checkpoint.state_records import SavedState


def generate_messages(seed, is_batched):
    messages = list(chain.from_iterable(islice(generate_eventful_steps(seed), 900)))
    if not is_batched:
        return messages
    steps = ([m for m in step if isinstance(m[1], dict)] for _, step in groupby(messages, key=lambda m: m[2]))
    return [(None, [{"host": key, **record} for key, record, _ in step], step[0][2]) for step in steps]


@pytest.mark.parametrize("is_batched", [False, True])
@pytest.mark.parametrize("seed", [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 40))])
def test_outputs_are_independent_of_crashes_failed_commits_and_batch_sizes(seed, is_batched, monkeypatch):
    monkeypatch.setattr(state_records, "CHUNK_BYTES", 20_000)
    messages, rng = generate_messages(seed, is_batched), random.Random(seed)
    settings = EVENTFUL_SETTINGS | {"max_keys": 30} | ({"key": "host", "rekey": False} if is_batched else {})
    expected = InMemoryPartition(messages, **settings).run()
    assert {"evicted", "expired", "returned", "recovered"} & {u["reason"] for u in expected["in.incidents"]} > {
        "returned"
    }

    partition = InMemoryPartition(messages, **settings)
    while not partition.is_caught_up:
        partition.process_messages(rng.choice([1, 7, len(messages) // 100, len(messages) // 15]))
        draw = rng.random()
        if draw < 0.5:
            partition.commit(max_bytes=rng.choice([0, 1, 200_000]), save_all=rng.random() < 0.4)
        elif draw < 0.6:
            partition.task.plan_checkpoint(1 << 30, True, [])  # planned, but never committed
        elif draw < 0.68:
            partition.restart_task(**settings)
    partition.commit(save_all=True)
    assert partition.outputs == expected

    saved = SavedState(partition.state)
    assert sorted(saved.heads) == sorted(partition.task.detector.keys())
    assert saved.chunks.keys() == {name for head in saved.heads.values() for name in head.chunk_names} != set()


@pytest.mark.parametrize("seed", range(4))
def test_without_transactions_a_crash_at_any_record_loses_no_alert(seed, monkeypatch):
    monkeypatch.setattr(state_records, "CHUNK_BYTES", 20_000)
    messages, rng = generate_readings(key_count=3, step_count=900, spike_rate=0.01), random.Random(seed)
    partition = InMemoryPartition(messages)
    partition.commit()
    while not partition.is_caught_up:
        partition.process_messages(rng.randrange(200))
        if rng.random() < 0.4:
            partition.commit(save_all=True, record_limit=rng.randrange(14))
            partition.restart_task()
        else:
            partition.commit(save_all=rng.random() < 0.5)
    partition.commit()
    assert set(map(str, partition.outputs["in.alerts"])) == set(
        map(str, InMemoryPartition(messages).run()["in.alerts"])
    )


def test_the_snapshot_budget_bounds_the_bytes_written_and_the_replay(monkeypatch):
    monkeypatch.setattr(planner, "MIN_ROWS_BETWEEN_SNAPSHOTS", 1000)
    partition, written, lags = (
        InMemoryPartition(generate_readings(key_count=5, step_count=6000, field_count=1, spike_rate=0)),
        0,
        [],
    )
    while not partition.is_caught_up:
        partition.process_messages(250)
        written += partition.task.plan_checkpoint(1 << 30, False, []).size
        partition.commit()
        lags.append(partition.task.planner.manifest.next_offset - partition.task.planner.manifest.replay_offset)
    size = partition.task.detector.count_keys().bytes
    assert 0 < written <= len(partition.log) * planner.BUDGET_BYTES_PER_ROW + size
    assert max(lags) <= 2 * size / planner.BUDGET_BYTES_PER_ROW + 2000


def test_key_churn_leaks_no_state():
    messages = [(f"visitor-{number}", {"x": 1}, 1000 + number) for number in range(20_000)]
    partition = InMemoryPartition(messages, max_keys=100)
    while not partition.is_caught_up:
        partition.process_messages(200)
        partition.commit(save_all=partition.task.buffer.processed_offset % 1000 == 0)
        assert len(partition.task.detector) <= 100
    assert len(partition.state) <= 101
    assert len(partition.task.registry.entries) < 2000


def test_a_new_threshold_keeps_the_state_and_a_new_shape_relearns(caplog):
    messages = generate_readings(key_count=1, step_count=400, spike_rate=0)
    messages[301][1]["x1"] = 60
    warm = InMemoryPartition(messages[:300])
    warm.run(save_all=True)
    for change, relearns in [({"alpha": 0.02}, False), ({"trees": 16, "window": 256}, True)]:
        caplog.clear()
        alerts = InMemoryPartition(messages, warm.state, **change).run()["in.alerts"]
        assert 301 in [alert["source"]["offset"] for alert in alerts]
        assert "the settings have changed" in caplog.text
        assert ("relearned" in caplog.text) == relearns


def test_a_key_starts_from_the_saved_model(tmp_path):
    messages = generate_readings(key_count=2, step_count=400, spike_rate=0)
    messages[602][1]["x1"] = 60
    history, live = messages[:600], messages[600:]
    detector = Detector()
    detector.process([list(m[1].values()) for m in history], [m[0] for m in history], fields=list(history[0][1]))
    detector.save(tmp_path / "warm.wt")

    partition = InMemoryPartition(live, model=tmp_path / "warm.wt")
    partition.process_messages(1)
    partition.commit()
    partition.restart_task(model=tmp_path / "warm.wt")
    actual = [(alert["source"]["offset"] + 600, alert["score"]) for alert in partition.run()["in.alerts"]]
    uninterrupted = [
        (alert["source"]["offset"], alert["score"]) for alert in InMemoryPartition(messages).run()["in.alerts"]
    ]
    assert actual == [alert for alert in uninterrupted if alert[0] >= 600]
    assert actual[0][0] == 602
