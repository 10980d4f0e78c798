"""CSV files as dashboards and data loggers export them."""

import csv
import io

import numpy as np
import pytest

from tests.inputs.helpers import get_rows, make_text_cell, make_utc_time
from windthrow.errors import InputError
from windthrow.inputs.sources.reader import read_source
from windthrow.settings.inputs import InputSettings

# Each is one column, with the units that Grafana selects by magnitude.
COLUMNS = {
    "celsius": {"21.30 °C": 21.3, "-4 °C": -4, "0.5°C": 0.5},
    "seconds": {"900 ns": 9e-7, "12 µs": 12e-6, "412 ms": 0.412, "1.20 s": 1.2, "2.5 mins": 150, "1.5 hour": 5400},
    "days": {"2 days": 172_800, "1 week": 604_800, "1 year": 31_536_000},
    "durations": {"1 hour, 5 minutes": 3900, "01m:30s:500ms": 90.5, "1m30s": 90, "2 d 03:04:05": 183_845},
    "short": {"955": 955, "9.55 K": 9550, "1.2 Mil": 1.2e6, "3 Bil": 3e9, "4 Tri": 4e12},
    "binary bytes": {"512 B": 512, "1.50 KiB": 1536, "2 MiB": 2**21, "1 GiB": 2**30},
    "decimal bytes": {"512 B": 512, "1.5 kB": 1500, "2MB": 2e6, "1 PB": 1e15},
    "data rates": {"8 b/s": 8, "1.5 Mb/s": 1.5e6, "2 KiB/s": 2048, "3 kp/s": 3000},
    "throughput": {"950 req/s": 950, "1.2K req/s": 1200, "3M ops/s": 3e6, "1B rd/m": 1e9},
    "power": {"500 mW": 0.5, "12 W": 12, "1.1 kW": 1100, "2 MW": 2e6},
    "pressure": {"900 Pa": 900, "1013 hPa": 101_300, "1.2 kPa": 1200},
    "percent": {"12.5%": 12.5, "40 %": 40, "55%H": 55},
    "currency": {"$950": 950, "$1.2K": 1200, "-$3M": -3e6, "€2B": 2e9, "R$5.5K": 5500, "CHF12": 12, "1.5Kkr": 1500},
    "thousands": {"1,234.5 ms": 1.2345, "2.5 ms": 0.0025},
    "squares": {"3 m²": 3, "9.8 m/sec²": 9.8, "12 μg/m³": 12e-6},
}
LOGGER_METADATA = '"TOA5","Station","CR1000X","12345","CR1000X.Std.05.01","CPU:weather.CR1X","4321","Table10"\n'


@pytest.fixture
def read_rows(tmp_path):
    def write_and_read(content, name="export.csv", **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        chunks = read_source(tmp_path / name, InputSettings.from_mapping(settings))
        return [row for chunk in chunks for row in get_rows(chunk.decoded)]

    return write_and_read


def format_column(cells, delimiter=","):
    output = io.StringIO()
    csv.writer(output, delimiter=delimiter).writerows([("Time", "x"), *(("2024-01-13 10:00:00", c) for c in cells)])
    return output.getvalue()


@pytest.mark.parametrize("name", COLUMNS)
def test_cells_with_units_are_converted_to_the_base_unit(read_rows, name):
    assert [row[2]["x"] for row in read_rows(format_column(COLUMNS[name]))] == list(COLUMNS[name].values())


def test_formatted_byte_counts_are_recovered_to_their_printed_precision(read_rows):
    sizes = 2 ** np.random.default_rng(0).uniform(0, 50, 500)
    powers = (np.log2(sizes) // 10).astype(int)
    units = np.array(["B", "KiB", "MiB", "GiB", "TiB"])[powers]
    cells = [f"{size:.3f} {unit}" for size, unit in zip(sizes / 1024.0**powers, units, strict=True)]
    np.testing.assert_allclose([row[2]["x"] for row in read_rows(format_column(cells))], sizes, rtol=5e-4)


def test_quantities_use_the_detected_decimal_mark(read_rows):
    assert [row[2]["x"] for row in read_rows(format_column(["1,5 s", "1.200 ms"], ";"))] == [1.5, 1.2]


def test_text_among_quantities_stays_text(read_rows):
    assert [row[2]["x"] for row in read_rows(format_column(["4 ms", "down", "5 ms"]))] == [
        0.004,
        make_text_cell("down"),
        0.005,
    ]


@pytest.mark.parametrize(
    "cell", ["200 OK", "3 Min", "2 mb", "1d2d3a", "5G", "2B", "5xx", "1080p", "3rd", "10 High St", "1.2.3 s", "3a4b"]
)
def test_a_name_that_starts_with_digits_stays_text(read_rows, cell):
    assert [row[2]["x"] for row in read_rows(format_column([cell] * 40))] == [make_text_cell(cell)] * 40


def test_a_custom_unit_is_removed(read_rows):
    assert [row[2]["x"] for row in read_rows(format_column(f"{n} orders" for n in range(40)))] == list(range(40))


def test_first_row_with_units_is_data_in_a_file_without_header(read_rows):
    assert [row[2]["x0"] for row in read_rows("1 kW,2 V\n3 kW,4 V\n5 kW,6 V\n")] == [1000, 3000, 5000]


@pytest.mark.parametrize("field_count", [1, 3, 6, 10])
def test_data_logger_columns_are_named_by_the_header_row(read_rows, field_count):
    names = [f"T{index}" for index in range(field_count)]
    lines = [
        ["TIMESTAMP", "RECORD", *names],
        ["TS", "RN", *["Deg C"] * field_count],
        ["", "", *["Avg"] * field_count],
        *([f"2024-01-13 10:0{row}:00", str(row), *["2.5"] * field_count] for row in range(5)),
    ]
    content = LOGGER_METADATA + "".join(",".join(line) + "\n" for line in lines)
    expected = [
        ("", make_utc_time(2024, 1, 13, 10, row), {"RECORD": row} | dict.fromkeys(names, 2.5)) for row in range(5)
    ]
    assert read_rows(content, "station.dat") == expected


@pytest.mark.parametrize(
    "header",
    ["Site,North\nLogger,Roof\nTime,level\nUTC,m\n", "Logger,Roof,North,v2\nseen,level\n", "Serial,A,7\nseen,level\n"],
)
def test_metadata_above_the_header_does_not_name_columns(read_rows, header):
    assert [row[2] for row in read_rows(header + "2024-01-13 10:00,1\n" * 9)] == [{"level": 1}] * 9


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16le", "utf-16be", "utf-32"])
@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", "cpu,x\n" + "1,2\n" * 9), ("a.jsonl", '{"cpu":1,"x":2}\n' * 9)]
)
def test_utf16_or_utf32_file_reports_only_its_encoding(read_rows, caplog, name, content, encoding):
    with pytest.raises(InputError, match=f"set encoding to {encoding}$"):
        read_rows(content.encode(encoding), name)
    assert read_rows(content.encode(encoding), name, encoding=encoding)[0][2] == {"cpu": 1, "x": 2}
    assert caplog.messages == []
