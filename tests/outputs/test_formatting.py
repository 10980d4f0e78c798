import pytest

from windthrow.outputs.formatting import format_explanation
from windthrow.outputs.records import FieldEvidence


@pytest.mark.parametrize(
    ("value", "low", "high", "reason", "expected"),
    [
        (1_000_000.5, 1_000_000.01, 1_000_000.02, "range", "x is 1,000,000.5, expected 1,000,000.01 to 1,000,000.02"),
        (3.0, 0.0, 0.0, "range", "x is 3, expected 0"),
        (101.0, None, 100.0, "bound", "x is 101, expected at most 100: past a bound set in the rules"),
        (float("inf"), None, None, "range", "x is inf: outside its usual range"),
        ("DELETE", None, None, "category", "x is DELETE: a value that is new or rare for this key"),
    ],
)
def test_an_explanation_gives_the_value_range_and_reason(value, low, high, reason, expected):
    evidence = FieldEvidence(name="x", value=value, expected_low=low, expected_high=high, rate=False, reason=reason)
    assert format_explanation([evidence]) == expected
