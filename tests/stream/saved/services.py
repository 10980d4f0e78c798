"""The records behind `services-v2.xz`, which commit 665ee43 saved and which is never written again.

Each key got its rows before `SAVED_COUNT`. The key "reference" got all but the last 50 through `set_baseline`.
"""

import numpy as np

from tests.stream.streams import generate_noise, generate_times
from windthrow.stream.batch import Batch, Column, Kind, encode_texts

SETTINGS = {"window": 256, "trees": 8, "sample_size": 32, "calibration_size": 256}
KEYS = "office", "wave", "job", "api", "reference", "outage", "hourly", "sparse"
DAY = 288  # records
SAVED_COUNT = 29 * DAY + 96
"""A Tuesday at 08:00, an hour before the daily peak of "office"."""
COUNT = SAVED_COUNT + 8 * DAY
OUTAGE_ROWS = slice(SAVED_COUNT - 20, SAVED_COUNT + 60)
ROW_STRIDES = {"hourly": 12, "sparse": 36}
"""These keys get only the last row of every so many."""


def generate_columns(key):
    rows, noise = np.arange(COUNT), generate_noise(3, COUNT, seed=KEYS.index(key)).round(1)
    hours, wave = rows % DAY / 12, np.rint(100 + 40 * np.sin(2 * np.pi * rows / DAY))
    if key in ("office", "sparse"):
        return {"users": 20 + 60 * ((hours >= 9) & (hours < 17) & (rows // DAY % 7 < 5)) + noise[0]}
    if key == "job":
        return {"disk": 10 + 50 * ((hours >= 2) & (hours < 2.25)) + noise[0]}
    if key == "api":
        regions = np.where(noise[2] > 0.5, "east", "west")
        return {"cpu": wave / 2 + noise[0], "sent_total": np.rint(3 * wave + 5 * noise[1]).cumsum(), "region": regions}
    if key == "outage":
        wave[OUTAGE_ROWS] = 0
    return {"load": wave + noise[0]}


def create_batch(key, columns, rows):
    descriptions = [Column(name, Kind.TEXT if name == "region" else Kind.NUMBER) for name in columns]
    values = np.column_stack([encode_texts(cells) if name == "region" else cells for name, cells in columns.items()])
    rows = np.arange(COUNT)[rows]
    rows = rows[(rows + 1) % ROW_STRIDES.get(key, 1) == 0]
    times = generate_times(5, COUNT)[rows].view(np.int64)
    return Batch.from_matrix(values[rows], descriptions, [key], np.zeros(len(times), np.int32), times)
