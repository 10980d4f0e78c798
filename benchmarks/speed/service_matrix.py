"""`windthrow run` beside a loop of confluent-kafka, orjson and river: on backlogs of every shape, and on live topics.

python -m benchmarks.speed.service_matrix [--quick]
"""

import sys
from contextlib import ExitStack
from itertools import product

from benchmarks.speed.service_processes import PeerLoop, Service
from benchmarks.support.streams import BATCH_SIZES, SHAPES, Stream, format_stream_name
from benchmarks.support.timing import MAX_RIVER_KEYS, format_speedup, print_table
from tests.support.broker import start_broker
from tests.support.topics import TopicManager
from windthrow.kafka.reader import get_fetch_properties

# Fewer records are timed where scoring or producing is slow.
RECORDS, WIDE_RECORDS, SINGLE_RECORDS, RIVER_RECORDS = 500_000, 50_000, 50_000, 20_000
RATES, LIVE_SECONDS = (5000, 1000, 100, 10), 5


def measure_backlog_rows(bootstrap, field_count, key_count, is_series):
    with TopicManager(bootstrap) as topics, ExitStack() as stack:
        river = stack.enter_context(
            PeerLoop(topics, Stream(field_count, min(key_count, MAX_RIVER_KEYS), is_series))
        ).start("confluent")
        service = stack.enter_context(Service(topics, Stream(field_count, key_count, is_series))).start()
        sizes = [
            SINGLE_RECORDS if batch == 1 else WIDE_RECORDS if field_count > 10 else RECORDS for batch in BATCH_SIZES
        ]
        for has_storms in (False, True):
            alerts_before = service.worker.get_metric("windthrow_alerts_total")
            costs = [
                service.measure_backlog(size, has_storms, batch).cpu
                for size, batch in zip(sizes, BATCH_SIZES, strict=True)
            ]
            alert_share = (service.worker.get_metric("windthrow_alerts_total") - alerts_before) / sum(sizes)
            peer = river.measure_backlog(RIVER_RECORDS, has_storms).cpu
            name = format_stream_name(is_series, alert_share if has_storms else None)
            yield [
                field_count,
                f"{key_count:,}",
                name,
                f"{peer * 1e6:.1f}",
                *(format_speedup(cost * 1e6, peer * 1e6) for cost in costs),
            ]


def measure_backlogs(is_quick):
    cases = product(SHAPES[1:2] if is_quick else SHAPES, (False, True))
    with start_broker() as bootstrap:
        rows = [row for shape, is_series in cases for row in measure_backlog_rows(bootstrap, *shape, is_series)]
    return [
        "Fields",
        "Keys",
        "Stream",
        "river loop",
        *(f"Batches of {batch_size:,}" for batch_size in BATCH_SIZES),
    ], rows


def measure_live_rows(bootstrap, partition_count):
    with TopicManager(bootstrap) as topics, ExitStack() as stack:

        def start_process(process_class, *arguments):
            return stack.enter_context(process_class(topics, Stream(10, 100), partition_count)).start(*arguments)

        processes = (
            start_process(Service),
            start_process(PeerLoop, "confluent"),
            start_process(PeerLoop, "confluent", get_fetch_properties()),
        )
        for rate in RATES:
            cost, *peers = (process.measure_live(rate, LIVE_SECONDS) for process in processes)
            peer_cells = (f"{peer * 1e6:.0f} ({peer / cost:.1f}x)" for peer in peers)
            yield [partition_count, f"{rate:,}", f"{cost * 1e6:.0f}", f"{cost * rate:.1%}", *peer_cells]


def measure_live_topics(is_quick):
    with start_broker() as bootstrap:
        rows = [
            row
            for partition_count in ((3,) if is_quick else (3, 48))
            for row in measure_live_rows(bootstrap, partition_count)
        ]
    return ["Partitions", "Records a second", "`run`", "Of one core", "river loop", "The same, fetching as we do"], rows


if __name__ == "__main__":
    for measure_table in (measure_backlogs, measure_live_topics):
        print_table(*measure_table("--quick" in sys.argv))
