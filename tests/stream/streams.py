"""Generators of test streams, and helpers that summarise their verdicts."""

import numpy as np

from windthrow import Detector
from windthrow.stream.batch import NO_TIME, Batch, Column, Kind, encode_texts

COMPARED_ARRAYS = ("score", "p_value", "candidate", "alert", "density_ratio", "severity", "incident")


def generate_noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def generate_times(step, count, unit="m"):
    return np.datetime64("2026-01-05", "us") + np.arange(count) * np.timedelta64(step, unit)


def detect_alert_rows(values, *, times=None, fields=None, **settings):
    return get_true_indices(Detector(**settings).process(values, times=times, fields=fields).alert)


def get_true_indices(mask):
    return np.flatnonzero(mask).tolist()


def get_opening_rows(verdicts):
    return [event.row for event in verdicts.events if event.status == "opened"]


def stack_verdicts(*batch_verdicts):
    """The verdicts of consecutive batches as one matrix."""
    return np.vstack(
        [np.column_stack([getattr(verdicts, name) for name in COMPARED_ARRAYS]) for verdicts in batch_verdicts]
    )


def create_mixed_batch(**columns):
    """Create one key's batch from columns whose cells are numbers, strings or None."""
    descriptions, values = [], []
    for name, cells in columns.items():
        descriptions += Column(name), Column(name, Kind.TEXT)
        values.append([np.nan if cell is None or isinstance(cell, str) else cell for cell in cells])
        values.append([encode_texts([cell])[0] if isinstance(cell, str) else np.nan for cell in cells])
    count = len(values[0])
    return Batch.from_matrix(np.array(values).T, descriptions, [""], np.zeros(count, np.int32), np.full(count, NO_TIME))


def generate_daily_wave(step_seconds, day_count, seed=0):
    """Return the values and times of a daily cycle between 70 and 130, with unit noise."""
    count = int(day_count * 86_400 // step_seconds)
    wave = 100 + 30 * np.sin(2 * np.pi * np.arange(count) * step_seconds / 86_400)
    return wave + generate_noise(count, seed=seed), generate_times(step_seconds, count, "s")


def list_transitions(verdicts, first_row=0):
    """The row and the reason of each incident event from `first_row` on. An opening has the reason None."""
    return [(event.row, event.reason) for event in verdicts.events if event.row >= first_row]
