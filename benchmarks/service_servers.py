"""Real server metrics, all on one topic and keyed by server: the service's alerts against those of `scan`."""

import argparse
from pathlib import Path

import polars as pl

import windthrow
from benchmarks.support.service import run_service, send_frames
from benchmarks.support.timing import print_table
from tests.support.broker import start_broker
from tests.support.topics import TopicManager

# The servers are interleaved in slices of this many rows.
SLICE_ROWS = 50


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "directory", type=Path, help="a Parquet file for each server, with `label` and `judged` columns"
    )
    servers = [
        pl.read_parquet(path).drop("label", "judged").cast(pl.Float64).with_columns(host=pl.lit(path.stem))
        for path in sorted(parser.parse_args().directory.glob("*.parquet"))
    ]
    slices = [
        part
        for start in range(0, max(map(len, servers)), SLICE_ROWS)
        for server in servers
        if len(part := server.slice(start, SLICE_ROWS))
    ]
    scanned = windthrow.scan(pl.concat(slices, how="diagonal"), key="host").filter("alert")
    expected = scanned.select("key", "score", "p_value", "incident", "field").sort("key", maintain_order=True).rows()

    with start_broker() as bootstrap, TopicManager(bootstrap) as topics:
        topic, empty = topics.create_topic(partition_count=4), topics.create_topic(partition_count=4)
        send_frames(bootstrap, topic, slices)
        usage, startup_usage = run_service(bootstrap, topic), run_service(bootstrap, empty)
        alerts = sorted(topics.read_json(f"{topic}.alerts"), key=lambda alert: alert["key"])
        incidents = sum(update["status"] == "opened" for update in topics.read_json(f"{topic}.incidents"))
        dead_letter_count = len(topics.read_json(f"{topic}.dead-letters"))
    actual = [
        (alert["key"], alert["score"], alert["p_value"], alert["incident"], alert["fields"][0]["name"])
        for alert in alerts
    ]

    records = sum(map(len, servers))
    results = {
        "Servers": len(servers),
        "Records": f"{records:,}",
        "Alerts of the service": f"{len(actual):,}",
        "Alerts of scan": f"{len(expected):,}",
        "Equal in key, score, p-value, incident and field": actual == expected,
        "Incidents": incidents,
        "Dead letters": dead_letter_count,
        "Records a CPU second, without start-up": f"{records / (usage.cpu - startup_usage.cpu):,.0f}",
    }
    print_table(["", ""], results.items())
    raise SystemExit(actual != expected)


if __name__ == "__main__":
    main()
