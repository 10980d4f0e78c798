"""`windthrow run` on real Kafka, beside loops around river and beside bare consuming.

python -m benchmarks.speed.service_peers [--quick]

Quix Streams pins older versions of confluent-kafka and pydantic, so it needs an environment of its own:

    python -m venv .venv/quix && .venv/quix/bin/pip install quixstreams river
    export QUIX_PYTHON=.venv/quix/bin/python
"""

import os
import sys
from contextlib import ExitStack

from benchmarks.speed.service_processes import PeerLoop, Service
from benchmarks.support.streams import Stream
from benchmarks.support.timing import print_table
from tests.support.broker import start_broker
from tests.support.topics import TopicManager

FIELDS, KEYS = 10, 12
# River is slow and its timing is stable, so it reads fewer records.
RECORDS, RIVER_RECORDS = 2_000_000, 60_000


def measure_peers(is_quick):
    """The processes are interleaved, and each one's fastest round is reported."""
    rounds, divisor = (1, 4) if is_quick else (3, 1)
    with start_broker() as bootstrap, TopicManager(bootstrap) as topics, ExitStack() as stack:

        def start_process(process_class, record_count, **options):
            return stack.enter_context(process_class(topics, Stream(FIELDS, KEYS))).start(
                **options
            ), record_count // divisor

        processes = {
            "`windthrow run`": start_process(Service, RECORDS),
            "The same, at least once": start_process(Service, RECORDS, guarantee="at_least_once"),
            "confluent-kafka and orjson alone": start_process(PeerLoop, RECORDS, name="bare"),
            "confluent-kafka, orjson and river": start_process(PeerLoop, RIVER_RECORDS, name="confluent"),
            "kafka-python, orjson and river": start_process(PeerLoop, RIVER_RECORDS, name="kafka_python"),
        }
        if python := os.environ.get("QUIX_PYTHON"):
            processes["Quix Streams and river"] = start_process(PeerLoop, RIVER_RECORDS, name="quix", python=python)
        usages = [[process.measure_backlog(records) for process, records in processes.values()] for _ in range(rounds)]
    best = [min(samples) for samples in zip(*usages, strict=True)]
    rows = [
        [name, f"{usage.cpu * 1e6:.2f}", f"{usage.cpu / best[0].cpu:.2f}", f"{round(1 / usage.wall, -3):,.0f}"]
        for name, usage in zip(processes, best, strict=True)
    ]
    return ["Contender", "CPU µs a record", "Times the cost of `run`", "Records a second, by the clock"], rows


if __name__ == "__main__":
    print_table(*measure_peers("--quick" in sys.argv))
