"""`Detector.process` beside river's scaled HalfSpaceTrees and Random Cut Forest, warm, with default settings.

python -m benchmarks.speed.detector [--quick]
"""

import sys
from collections import defaultdict
from functools import partial
from itertools import product
from operator import itemgetter

from krcf import RandomCutForest
from river import anomaly, preprocessing

from benchmarks.support.streams import (
    BATCH_SIZES,
    SHAPES,
    STRIDE,
    WARM_RECORDS,
    Stream,
    format_stream_name,
    process_batches,
)
from benchmarks.support.timing import (
    MAX_RIVER_KEYS,
    RIVER_WARM_UP_RECORDS,
    format_speedup,
    measure_cpu_seconds,
    print_table,
)
from windthrow import Detector
from windthrow.stream.river_adapter import RiverDetector


def measure_detector(stream, has_storms):
    """Return microseconds per record for each batch size, the share of alerts, and bytes per key."""
    detector, costs, alert_counts, record_count = stream.create_warm_detector(), [], [], 0
    for size in BATCH_SIZES:
        timings = []
        for _ in range(2):
            records = stream.take_records(
                20 * STRIDE if size == 1 or stream.field_count > 10 else 200 * STRIDE, has_storms
            )
            seconds = measure_cpu_seconds(
                partial(process_batches, detector, list(records.iter_batches(size)), alert_counts), 1
            )
            timings.append(1e6 * seconds / len(records.values))
            record_count += len(records.values)
        costs.append(min(timings))
    return costs, sum(alert_counts) / record_count, detector.count_keys().bytes / stream.key_count


def to_keyed_dicts(records):
    values, keys, _ = records
    return list(zip(keys or [""] * len(values), (dict(enumerate(row)) for row in values.tolist()), strict=True))


class RiverModels:
    """A dict of warm models, which score and learn each record."""

    def __init__(self, field_count, key_count):
        self.field_count, self.key_count = field_count, min(key_count, MAX_RIVER_KEYS)
        self.models = defaultdict(lambda: (preprocessing.MinMaxScaler(), anomaly.HalfSpaceTrees(seed=0)))
        # Copies of one model would be faster to create, but 50% slower to run.
        self.process_records(
            sorted(
                to_keyed_dicts(
                    Stream(field_count, self.key_count).take_records(RIVER_WARM_UP_RECORDS * self.key_count)
                ),
                key=itemgetter(0),
            )
        )

    def process_records(self, pairs):
        for key, record in pairs:
            scaler, trees = self.models[key]
            scaler.learn_one(record)
            scaled = scaler.transform_one(record)
            trees.score_one(scaled)
            trees.learn_one(scaled)

    def measure_cost(self, is_series=False, has_storms=False):
        pairs = to_keyed_dicts(
            Stream(self.field_count, self.key_count, is_series, seed=1).take_records(10_000, has_storms)
        )
        return 1e6 * measure_cpu_seconds(lambda: self.process_records(pairs), 2) / len(pairs)


def measure_random_cut_forest(stream, has_storms):
    forest = RandomCutForest({"dimensions": stream.field_count, "shingle_size": 1, "num_trees": 50, "sample_size": 256})
    rows = stream.take_records(5000, has_storms).values.tolist()

    def process_records(rows):
        for row in rows:
            forest.score(row)
            forest.update(row)

    process_records(rows[:1000])
    return (
        1e6
        * min(measure_cpu_seconds(partial(process_records, part), 1) for part in (rows[1000:3000], rows[3000:]))
        / 2000
    )


def measure_river_interface(is_quick):
    """Time `score_one` and `learn_one` for each record of one key."""
    rows = []
    for fields in (10,) if is_quick else (1, 10, 100):
        peer, model = RiverModels(fields, 1), RiverDetector()
        records = [record for _, record in to_keyed_dicts(Stream(fields).take_records(WARM_RECORDS + 4 * STRIDE))]

        def process_records(records, model=model):
            for record in records:
                model.score_one(record)
                model.learn_one(record)

        process_records(records[:WARM_RECORDS])
        cost, peer_cost = (
            1e6 * measure_cpu_seconds(partial(process_records, records[WARM_RECORDS:])) / (4 * STRIDE),
            peer.measure_cost(),
        )
        rows.append([fields, f"{peer_cost:.1f}", format_speedup(cost, peer_cost)])
    return ["Fields", "river", "`RiverDetector`"], rows


def measure_shapes(is_quick):
    Detector.warm_up_kernels()
    rows = []
    for fields, keys in SHAPES[:1] if is_quick else SHAPES:
        river = RiverModels(fields, keys)
        for series, has_storms in product((False, True), repeat=2):
            stream = Stream(fields, keys, series)
            (costs, alert_share, size), peer = (
                measure_detector(stream, has_storms),
                river.measure_cost(series, has_storms),
            )
            name, ratios = (
                format_stream_name(series, alert_share if has_storms else None),
                [format_speedup(cost, peer) for cost in costs],
            )
            forest = measure_random_cut_forest(stream, has_storms) if keys == 1 else None
            forest_cell = f"{forest:.0f} ({forest / costs[0]:.0f}x)" if forest else ""
            rows.append([fields, f"{keys:,}", name, f"{peer:.1f}", *ratios, forest_cell, f"{size / 1000:.0f}"])
        del river
    batches = [f"Batches of {batch:,}" for batch in BATCH_SIZES]
    return ["Fields", "Keys", "Stream", "river", *batches, "Random Cut Forest", "KB a key"], rows


if __name__ == "__main__":
    for measure_table in (measure_shapes, measure_river_interface):
        print_table(*measure_table("--quick" in sys.argv))
