import json

import pytest

from tests.inputs.helpers import get_rows, make_counter_cell, make_utc_time
from windthrow.errors import InputError
from windthrow.inputs.files import stream
from windthrow.inputs.format_detection import detect_format
from windthrow.inputs.sources.reader import read_first_file_messages, read_source
from windthrow.settings.inputs import InputSettings

START = 1_704_067_200
SERIES = [
    {"metric": {"__name__": "jobs_total", "job": 'a"]'}, "values": [[START, "1"], [START + 15.5, "2"]]},
    {"metric": {"job": "b"}, "values": [[START, "0.5"], [START + 15, "NaN"], [START + 30, "+Inf"]]},
]
EXPECTED = [
    ('jobs_total{job="a\\"]"}', make_utc_time(2024, 1, 1), {"jobs_total": make_counter_cell(1)}),
    ('jobs_total{job="a\\"]"}', make_utc_time(2024, 1, 1, 0, 0, 15, 500_000), {"jobs_total": make_counter_cell(2)}),
    ('value{job="b"}', make_utc_time(2024, 1, 1), {"value": 0.5}),
    ('value{job="b"}', make_utc_time(2024, 1, 1, 0, 0, 30), {"value": float("inf")}),
]


def format_response(series, result_type="matrix", **options):
    response = {"status": "success", "data": {"resultType": result_type, "result": series}, "warnings": ["w"]}
    return json.dumps(response, **options)


@pytest.fixture
def read_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "_BLOCK_BYTES", 101)

    def write_and_read_rows(content, **settings):
        (tmp_path / "query.json").write_text(content)
        chunks = read_source(tmp_path / "query.json", InputSettings.from_mapping(settings))
        return [row for chunk in chunks for row in get_rows(chunk.decoded)]

    return write_and_read_rows


@pytest.mark.parametrize("settings", [{}, {"format": "prometheus"}])
@pytest.mark.parametrize("options", [{}, {"indent": 2, "sort_keys": True}, {"separators": (",", ":")}])
def test_a_range_query_gives_its_series(read_rows, tmp_path, options, settings):
    assert read_rows(format_response(SERIES, **options), **settings) == EXPECTED
    assert detect_format(read_first_file_messages(str(tmp_path / "query.json"), InputSettings())) == "prometheus"


def test_instant_queries_appended_to_one_file_give_a_series(read_rows):
    responses = [format_response([{"metric": {}, "value": [START + n, str(n)]}], "vector") for n in range(3)]
    assert read_rows("\n".join(responses)) == [
        ("value", make_utc_time(2024, 1, 1, 0, 0, n), {"value": n}) for n in range(3)
    ]


def test_an_empty_result_gives_no_record(read_rows):
    assert read_rows(format_response([])) == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (format_response(SERIES)[:-40], "truncated"),
        (format_response([{"metric": {}, "histograms": []}]), "series 1: .*native histograms"),
        ('{"status":"error","errorType":"bad_data","error":"invalid step"}', "error response: 'invalid step'"),
    ],
)
def test_an_unusable_response_is_an_error(read_rows, content, message):
    with pytest.raises(InputError, match=message):
        read_rows(content)
