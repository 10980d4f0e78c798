"""Times every interface beside its peers, and writes the tables of docs/speed.md."""

import argparse
import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from pkgutil import resolve_name

from benchmarks.support.timing import describe_machine, format_markdown, print_table

PAGE = Path(__file__).parents[1] / "docs" / "speed.md"
TABLES = {
    "detector": "benchmarks.speed.detector:measure_shapes",
    "river": "benchmarks.speed.detector:measure_river_interface",
    "forest": "benchmarks.speed.forest:measure_forests",
    "scan": "benchmarks.speed.scan:measure_shapes",
    "files": "benchmarks.speed.scan:measure_files",
    "peers": "benchmarks.speed.service_peers:measure_peers",
    "run": "benchmarks.speed.service_matrix:measure_backlogs",
    "live": "benchmarks.speed.service_matrix:measure_live_topics",
    "latency": "benchmarks.speed.service_latency:measure_latency",
    "startup": "benchmarks.speed.startup:measure_startup",
}


def write_table(name, table):
    marked_section = re.compile(f"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    page, match_count = marked_section.subn(
        lambda markers: f"{markers[1]}{table}\n{describe_machine()}.\n{markers[2]}", PAGE.read_text("utf-8")
    )
    assert match_count == 1, f"{PAGE} has no markers for the table {name}"
    PAGE.write_text(page, "utf-8")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES), help="these tables, not all")
    parser.add_argument("--quick", action="store_true", help="fewer and smaller cases, printed but not written")
    arguments = parser.parse_args()
    for name in arguments.only:
        # Each table runs in its own process, so that it inherits no heap or threads.
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            header, rows = executor.submit(resolve_name(TABLES[name]), arguments.quick).result()
        print_table(header, rows)
        if not arguments.quick:
            write_table(name, format_markdown(header, rows))


if __name__ == "__main__":
    main()
