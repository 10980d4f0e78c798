"""The worker's memory over a long stream with constant key churn."""

import argparse

import numpy as np
import polars as pl
from kafka import TopicPartition

from benchmarks.support.service import send_frames
from benchmarks.support.streams import Stream
from benchmarks.support.timing import print_table
from tests.support.broker import start_broker
from tests.support.topics import TopicManager, wait_until
from tests.support.workers import WorkerProcess

ACTIVE_KEYS, RECORDS_PER_KEY, MAX_KEYS, ROUNDS = 1000, 70, 2000, 6


def generate_churn(start, record_count):
    """Yield frames of `ACTIVE_KEYS` keys in round-robin order, each replaced after `RECORDS_PER_KEY` records."""
    for frame in Stream(1, seed=start).generate_frames(record_count):
        round_index, key_index = np.divmod(np.arange(start, start + len(frame)), ACTIVE_KEYS)
        start += len(frame)
        yield frame.with_columns(
            host=pl.Series((round_index + key_index) // RECORDS_PER_KEY * ACTIVE_KEYS + key_index).cast(pl.String)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=30_000_000)
    round_size, rows = parser.parse_args().records // ROUNDS, []
    with start_broker() as bootstrap, TopicManager(bootstrap) as topics:
        topic = topics.create_topic()
        with WorkerProcess(bootstrap, topic, max_keys=MAX_KEYS) as worker:
            for sent_count in range(round_size, round_size * ROUNDS + 1, round_size):
                send_frames(bootstrap, topic, generate_churn(sent_count - round_size, round_size))
                wait_until(lambda expected=sent_count: worker.get_metric("windthrow_records_total") == expected, 1800)
                resident, evicted = (
                    worker.get_metric("process_resident_memory_bytes"),
                    worker.get_metric("windthrow_evicted_total"),
                )
                rows.append((f"{sent_count:,}", f"{evicted:,.0f}", f"{resident / 1e6:.0f}"))
                topics.admin.delete_records({TopicPartition(topic, 0): sent_count})  # frees disk space
    print_table(["Records", "Keys evicted", "Resident MB"], rows)


if __name__ == "__main__":
    main()
