import pytest

from windthrow.errors import SettingsError
from windthrow.settings.loading import load_settings
from windthrow.settings.spans import SPAN_LIMITS, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("15m", 900), ("1.5h", 5400), ("1h30m", 5400), ("1 d 2 h", 93_600), ("2w", 1_209_600)],
)
def test_a_duration_is_parsed_to_microseconds(text, seconds):
    assert parse_duration(text) == seconds * 10**6


@pytest.mark.parametrize("name", SPAN_LIMITS)
@pytest.mark.parametrize(("value", "expected"), [(600, 600), (600.0, 600), ("600", 600), (" 36h ", "36h")])
def test_a_span_is_a_count_or_a_duration(name, value, expected):
    assert getattr(load_settings(**{name: value}), name) == expected


def test_spans_are_read_from_variables_and_files(monkeypatch, tmp_path):
    monkeypatch.setenv("WINDTHROW_RESOLVE_AFTER", "45m")
    monkeypatch.setenv("WINDTHROW_STRIDE", "256")
    (tmp_path / "windthrow.toml").write_text('memory = "4w"\nnew_normal_after = 500')

    settings = load_settings(tmp_path / "windthrow.toml")

    assert [getattr(settings, name) for name in SPAN_LIMITS] == [256, "4w", "45m", 500]


@pytest.mark.parametrize(
    "value",
    ["soon", "h", "0s", "-5m", "100ms", "1h30", "1,5h", "5M", "600w", "15", 15, -1, 20.5, float("inf"), 10**400, [20]],
    ids=lambda value: str(value)[:8],
)
def test_an_invalid_span_raises_an_error_that_names_the_setting_and_shows_a_duration(value):
    with pytest.raises(SettingsError, match=r'new_normal_after.*"15m"'):
        load_settings(new_normal_after=value)
