import csv
import gzip
import io
from itertools import product

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.inputs.helpers import decode_messages, get_rows, make_text_cell, make_utc_time
from windthrow.errors import InputError
from windthrow.inputs.files import stream
from windthrow.inputs.sources.reader import read_source
from windthrow.settings.inputs import InputSettings

CLEAN_CSV = (
    "time,host,load\n2024-01-13 10:00,a,-1234.5\n2024-01-14 10:00,b,2.25\n2024-01-15 10:00,a,\n2024-01-16 10:00,b,7\n"
)
EXPECTED_ROWS = [
    ("a", make_utc_time(2024, 1, 13, 10), {"load": -1234.5}),
    ("b", make_utc_time(2024, 1, 14, 10), {"load": 2.25}),
    ("a", make_utc_time(2024, 1, 15, 10), {}),
    ("b", make_utc_time(2024, 1, 16, 10), {"load": 7}),
]
SEMICOLON_CSV = CLEAN_CSV.replace(",", ";").replace(".", ",")
CSV_VARIANTS = {
    "clean": CLEAN_CSV,
    "windows": "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
    "old mac": CLEAN_CSV.replace("\n", "\r").rstrip(),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "bars": CLEAN_CSV.replace(",", "|"),
    "decimal commas": SEMICOLON_CSV,
    "thousands points": SEMICOLON_CSV.replace("1234", "1.234"),
    "thousands spaces": SEMICOLON_CSV.replace("1234", "1\u202f234"),
    "thousands commas": CLEAN_CSV.replace("-1234.5", '"-1,234.5"'),
    "accounting": CLEAN_CSV.replace("-1234.5", '"($1,234.50)"').replace("2.25", "2.25%"),
    "trailing minus": CLEAN_CSV.replace("-1234.5", "1234.5-"),
    "typographic minus": CLEAN_CSV.replace("-1234.5", "\u22121234.5"),
    "padded": CLEAN_CSV.replace(",", "  , "),
    "quoted": '"' + CLEAN_CSV.replace(",", '","').replace("\n", '"\n"')[:-1],
    "empty rows": CLEAN_CSV.replace("7\n", "7\n,,\n,,\n").replace(".5\n", ".5\n\n  \n"),
    "trailing separators": CLEAN_CSV.replace("\n", ",\n"),
    "title": "Load, by host\n\n" + CLEAN_CSV,
    "padded title": "Load report,,\nExported,2024-02-01,\n,,\n" + CLEAN_CSV,
    "comments": "# one, two, three\n# four\n" + CLEAN_CSV,
    "group row": "when,what,what\n" + CLEAN_CSV,
    "units row": CLEAN_CSV.replace("load\n", "load\nUTC,,kW\n"),
    "total row": CLEAN_CSV + "Total,,-1225.25\n",
    "row of dashes": CLEAN_CSV.replace("load\n", "load\n,,-\n"),
    "fenced": f"```csv\n{CLEAN_CSV}```\n",
    "separator hint": "sep=;\n" + SEMICOLON_CSV,
    "capital key": CLEAN_CSV.replace("host", "HOST"),
    "not available": CLEAN_CSV.replace("a,\n", "a,N/A\n"),
    "day first": CLEAN_CSV.replace("2024-01-", "").replace(" 10", "/01/2024 10"),
    "month first": CLEAN_CSV.replace("2024-01-", "1/").replace(" 10:00", "/24 10:00 AM"),
    "separate date and time": CLEAN_CSV.replace("time", "date,time").replace(" 10", ",10"),
}


@pytest.fixture(params=[2**21, 256], ids=["one block", "many blocks"])
def read_chunks(request, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "_BLOCK_BYTES", request.param)

    def write_and_read(content, name="input.csv", **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        monkeypatch.chdir(tmp_path)
        return list(read_source(name, InputSettings.from_mapping(settings)))

    return write_and_read


def collect_rows(chunks):
    return [row for chunk in chunks for row in get_rows(chunk.decoded)]


def collect_fields(chunks):
    return [row[2] for row in collect_rows(chunks)]


def collect_rejections(chunks):
    return [(chunk.format_location(message), reason) for chunk in chunks for message, reason in chunk.decoded.rejected]


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_gives_the_same_rows_as_the_clean_file(read_chunks, variant):
    chunks = read_chunks(CSV_VARIANTS[variant], key="host")
    assert collect_rows(chunks) == EXPECTED_ROWS
    assert not collect_rejections(chunks)


def test_compression_and_file_type_are_detected_from_content(read_chunks):
    assert collect_rows(read_chunks(gzip.compress(CLEAN_CSV.encode()), "export", key="host")) == EXPECTED_ROWS


def test_truncated_gzip_file_raises_input_error(read_chunks):
    with pytest.raises(InputError, match=r"cannot read input\.csv"):
        read_chunks(gzip.compress(CLEAN_CSV.encode())[:-12])


def test_non_utf8_file_is_reported_and_read_with_encoding(read_chunks):
    content = CLEAN_CSV.replace(",b,", ",é,").encode("cp1252")
    with pytest.raises(InputError, match="line 3: this is not UTF-8"):
        read_chunks(content)
    assert collect_rows(read_chunks(content, encoding="cp1252", key="host"))[1][0] == "é"


@pytest.mark.parametrize("read_chunks", [2**17], indirect=True)
def test_decimal_after_many_integers_is_parsed(read_chunks):
    assert collect_fields(read_chunks("n\n" + "1\n" * 100_000 + "2.5\n"))[-2:] == [{"n": 1}, {"n": 2.5}]


def test_text_in_a_numeric_column_affects_only_its_cell(read_chunks):
    assert collect_fields(read_chunks("a,b\n1,oops\n2,5\n3,6\n4,7\n"))[:2] == [
        {"a": 1, "b": make_text_cell("oops")},
        {"a": 2, "b": 5},
    ]


def test_file_without_header_keeps_its_first_row(read_chunks):
    assert collect_fields(read_chunks("1,2\n3,4\n")) == [{"x0": 1, "x1": 2}, {"x0": 3, "x1": 4}]


def test_mostly_numeric_header_is_detected(read_chunks):
    assert collect_fields(read_chunks("n,50,99\n1,2,3\n4,5,6\n"))[0] == {"n": 1, "50": 2, "99": 3}


CELLS = st.none() | st.integers() | st.floats(allow_nan=False) | st.booleans() | st.text('ab,;" \né', max_size=5)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(st.sampled_from("xy"), st.integers(0, 9), CELLS), min_size=1, max_size=60),
    st.sampled_from(",;\t"),
)
def test_csv_and_json_records_give_the_same_rows(read_chunks, records, delimiter):
    output, names = io.StringIO(), ("k", "n", "cell")
    csv.writer(output, delimiter=delimiter).writerows([names, *records])
    from_json = decode_messages(*(dict(zip(names, record, strict=True)) for record in records), key="k")
    assert collect_rows(read_chunks(output.getvalue(), key="k", decimal=".")) == get_rows(from_json)


UNUSUAL_NUMBERS = [
    "+5",
    "5.",
    ".5",
    "1e3",
    "1e",
    "0x10",
    "1_0",
    "1.5x",
    " 7 ",
    "7 8",
    "-",
    "inf",
    "NaN",
    '" 8"',
    '""',
    "9" * 30,
]
UNUSUAL_TIMES = ["2024-02-30 10:00:00", "2024-01-13 23:59:60", "2024-01-13 24:00:00", "2024-01-13 10:00:00.1234567"]
TIME_SUFFIXES = ["", "Z", "+05:30", "-00:00", ".25", ".000001Z"]


@pytest.mark.parametrize("timezone", ["UTC", "Asia/Tokyo"])
@pytest.mark.parametrize(
    ("typical", "unusual"),
    [
        *product(["3", "2.5"], UNUSUAL_NUMBERS),
        *product(["2024-01-13 10:00:00"], UNUSUAL_TIMES),
        *(
            (f"2024-01-13T10:00:00{typical}", f"2024-06-13T10:00:00{unusual}")
            for typical, unusual in product(TIME_SUFFIXES[:3], TIME_SUFFIXES)
        ),
    ],
)
def test_vectorized_column_parsing_matches_per_cell_parsing(read_chunks, typical, unusual, timezone):
    cells = [typical] * 20 + [unusual, typical]
    from_json = decode_messages(*({"n": 1, "cell": cell.strip('"')} for cell in cells), timezone=timezone)
    assert collect_rows(
        read_chunks("n,cell\n" + "".join(f"1,{cell}\n" for cell in cells), timezone=timezone)
    ) == get_rows(from_json)


def test_first_row_of_a_text_table_is_the_header(read_chunks):
    assert collect_fields(read_chunks("a,b\nx,y\nx,z\n"))[1] == {"a": make_text_cell("x"), "b": make_text_cell("z")}


def test_invalid_row_after_multiline_cells_is_rejected_with_its_line_number(read_chunks):
    chunks = read_chunks("a,b\n" + '1,"two\nlines"\n' * 100 + '2,5" disk\n3,x,y\n4,z\n')
    assert collect_rejections(chunks) == [("input.csv, line 203", "the row has 3 cells, but the header has 2")]
    assert collect_fields(chunks)[99:] == [
        {"a": 1, "b": make_text_cell("two\nlines")},
        {"a": 2, "b": make_text_cell('5" disk')},
        {"a": 4, "b": make_text_cell("z")},
    ]


def test_unclosed_quote_raises_input_error(read_chunks):
    with pytest.raises(InputError, match="line 5: a quotation mark"):
        read_chunks('a,b\n1,x\n2,y\n3,z\n4,"w\n5,v\n')


def test_ambiguous_number_requires_the_decimal_setting(read_chunks):
    content = "a;b\n1;5\n2;1.234\n"
    with pytest.raises(InputError, match=r"line 3: '1.234' in 'b'.*set decimal"):
        read_chunks(content)
    assert collect_fields(read_chunks(content, decimal=","))[1]["b"] == 1234
    assert collect_fields(read_chunks(content, decimal="."))[1]["b"] == 1.234


def test_ip_address_is_not_parsed_as_a_number(read_chunks):
    assert collect_fields(read_chunks("a;b\n1,5;192.168.100.200\n"))[0] == {
        "a": 1.5,
        "b": make_text_cell("192.168.100.200"),
    }


def test_date_order_is_detected_from_any_row_or_required(read_chunks):
    content = "date,x\n" + "02/03/2024,1\n" * 100
    with pytest.raises(InputError, match=r"line 2: '02/03/2024'.*date_order"):
        read_chunks(content)
    times = [row[1] for row in collect_rows(read_chunks(content + "13/03/2024,1\n"))]
    assert times == [make_utc_time(2024, 3, 2)] * 100 + [make_utc_time(2024, 3, 13)]


@pytest.mark.parametrize("name", ["date", "time"])
def test_serial_dates_warn_and_are_parsed_with_time_unit(read_chunks, caplog, name):
    read_chunks(f"{name},x\n45304.5,1\n120,2\n")
    assert "time_unit" not in caplog.text
    read_chunks(f"{name},x\n45304.5,1\n")
    assert "time_unit" in caplog.text
    assert collect_rows(read_chunks(f"{name},x\n45304.5,1\n", time_unit="spreadsheet"))[0][1] == make_utc_time(
        2024, 1, 13, 12
    )


def test_series_named_total_is_not_a_footer(read_chunks):
    assert len(collect_rows(read_chunks("cpu,x\n" + "0,1\ntotal,2\n" * 50, key="cpu"))) == 100


def test_misspelled_key_column_raises_input_error(read_chunks):
    with pytest.raises(InputError, match=r"no column 'hots' \(did you mean 'host'"):
        read_chunks(CLEAN_CSV, key="hots")
