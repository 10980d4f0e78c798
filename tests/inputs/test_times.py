import pytest

from tests.inputs.helpers import decode_messages, get_rows, make_text_cell, make_utc_time
from windthrow.errors import SettingsError

EVENT_TIME = make_utc_time(2024, 3, 2, 15, 4, 5)


def parse_event_time(value, name="timestamp", **settings):
    return get_rows(decode_messages({name: value, "x": 1}, **settings))[0][1]


@pytest.mark.parametrize(
    "value",
    [
        *(1709391845 * 1000**power for power in range(4)),
        "1709391845",
        1709391845.0,
        "2024-03-02T15:04:05Z",
        "2024-03-02 15:04:05",
        "2024-03-02T16:04:05.000000000+01:00",
        "2024-03-02 15:04:05 UTC",
        "2024-03-02 10:04:05 -0500",
        "2024/3/2 15:04:05",
        "02.03.2024 15:04:05",
        "2 Mar 2024 15:04:05",
        "02-Mar-24 3:04:05 PM",
        "March 2nd, 2024, 3:04:05 pm",
        "Sat, 02 Mar 2024 15:04:05 GMT",
        "02/Mar/2024:11:34:05 -0330",
    ],
)
def test_common_time_formats_are_parsed(value):
    assert parse_event_time(value) == EVENT_TIME


def test_date_with_slashes_requires_date_order():
    assert parse_event_time("02/03/2024 15:04:05", date_order="dmy") == EVENT_TIME
    assert parse_event_time("3/2/24 3:04:05 PM", date_order="mdy") == EVENT_TIME
    assert "date_order" in decode_messages({"ts": "02/03/2024", "x": 1}).rejected[0][1]


def test_naive_time_uses_the_timezone_setting():
    for value in ("2024-03-02 16:04:05", "2.3.2024 16:04:05", "2024-03-02T15:04:05Z"):
        assert parse_event_time(value, timezone="Europe/Berlin") == EVENT_TIME


def test_time_format_and_time_unit_override_detection():
    assert parse_event_time(20240302150405, time_format="%Y%m%d%H%M%S") == EVENT_TIME
    assert parse_event_time(1500, time_unit="ms") == make_utc_time(1970, 1, 1, 0, 0, 1, 500_000)


def test_time_field_is_selected_by_name_then_by_type():
    assert parse_event_time(1709391845, name="Event Time") == EVENT_TIME
    assert parse_event_time("2024-03-02T15:04:05Z", name="seen") == EVENT_TIME
    assert get_rows(decode_messages({"born": "1990-01-01", "ts": 1709391845, "x": 1})) == [("", EVENT_TIME, {"x": 1})]


def test_small_number_named_time_is_scored_unless_time_is_set():
    assert get_rows(decode_messages({"time": 0.25})) == [("", None, {"time": 0.25})]
    assert parse_event_time(60, name="time", time="time") == make_utc_time(1970, 1, 1, 0, 1)


def test_unparsable_time_warns_and_keeps_the_record():
    decoded = decode_messages({"ts": 1709391845, "x": 1}, {"ts": "noon", "x": 2})
    assert get_rows(decoded)[1] == ("", None, {"ts": make_text_cell("noon"), "x": 2})
    assert decoded.warnings[0][0] == 1
    assert "'noon'" in decoded.warnings[0][1]


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("%b %d %H:%M:%S", "no year"), ("%e/%m %T", "no year"), ("%Y-%Q", "bad directive"), ("%Y %d %d", "strptime")],
)
def test_invalid_time_format_is_rejected_with_the_cause(pattern, cause):
    with pytest.raises(SettingsError, match=f"time_format.*{cause}"):
        parse_event_time("Mar 02 15:04:05", time_format=pattern)
