"""Parses numbers as spreadsheets format them: 1.234,5 and (12.50) and $3 and 45% and 412 ms."""

from collections.abc import Callable

import polars as pl

from windthrow.errors import InputError
from windthrow.inputs.files.csv.quantities import UnitParser
from windthrow.inputs.text import quote_value

_CURRENCY = "[$€£¥₹]"
_FORMATTED = rf"^\(?[-+−]?{_CURRENCY}? ?[-−]?[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?\s?(?:%|{_CURRENCY})?[-)]?$"  # noqa: RUF001
_AFFIXES = r"^[-+−(\s$€£¥₹]+|[-)%\s$€£¥₹]+$"  # noqa: RUF001
_NEGATIVE = r"^[^\d]*[-−]|-$|^\(.*\)$"  # noqa: RUF001
_IP_ADDRESS = r"^(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(?:25[0-5]|2[0-4]\d|1?\d?\d)$"
# Each of these is keyed by the decimal mark.
_OTHER_MARK = {".": ",", ",": "."}
_GROUP_SEPARATORS = {mark: rf"[{other}'’ ]" for mark, other in _OTHER_MARK.items()}  # noqa: RUF001
_NUMBER_PATTERNS = {
    mark: rf"^(?:[1-9]\d{{0,2}}(?:{separator}\d{{2,3}})*{separator}\d{{3}}|\d*)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?$"
    for mark, separator in _GROUP_SEPARATORS.items()
}


class NumberParser:
    """Most cells are unambiguous. For 1,234 and 1.234, the file's other numbers determine the decimal mark."""

    def __init__(self, delimiter: str, decimal_mark: str | None) -> None:
        self._delimiter = delimiter
        self._decimal_mark = decimal_mark
        self._unformatted_columns: set[str] = set()
        self._unit_parser = UnitParser()

    def get_numeric_types(self) -> dict[str, pl.DataType]:
        """Return the columns whose last block had only unformatted numbers, with a type that rejects ambiguous ones."""
        return dict.fromkeys(self._unformatted_columns, pl.Float64() if self._decimal_mark == "." else pl.Int64())

    def parse_columns(self, columns: list[pl.Series], format_location: Callable[[int], str]) -> list[pl.Series]:
        """Cast each of the string `columns` to floats if all its cells are numbers, and else normalize its numbers."""
        quantities = {column.name: split for column in columns if (split := self._unit_parser.split_units(column))}
        columns = [quantities[column.name].numbers if column.name in quantities else column for column in columns]
        self._decimal_mark = self._decimal_mark or _detect_decimal_mark(columns)
        parsed = {column.name: self._parse_column(column, format_location) for column in columns}
        self._unformatted_columns -= quantities.keys()
        parsed |= {name: split.apply_factors(parsed[name]).alias(name) for name, split in quantities.items()}
        return list(parsed.values())

    def _parse_column(self, column: pl.Series, format_location: Callable[[int], str]) -> pl.Series:
        is_point_decimal = self._decimal_mark == "." or (self._decimal_mark is None and self._delimiter != ";")
        numbers = column.cast(pl.Float64, strict=False)
        if numbers.null_count() == column.null_count() and (is_point_decimal or not column.str.contains(r"\.").any()):
            self._unformatted_columns.add(column.name)
            return numbers
        self._unformatted_columns.discard(column.name)
        is_formatted = column.str.contains(_FORMATTED) & ~column.str.contains(_IP_ADDRESS)
        if is_point_decimal:
            is_formatted &= numbers.is_null()
        if (rows := is_formatted.arg_true()).is_empty():
            return column
        cells, mark = column.gather(rows), self._decimal_mark or "."
        digits = _strip_affixes(cells)
        parsed, alternative = _parse_digits(digits, mark), _parse_digits(digits, _OTHER_MARK[mark])
        if not self._decimal_mark and self._delimiter != "," and len(ambiguous := (parsed != alternative).arg_true()):
            cell = f"{format_location(rows[ambiguous[0]])}: {quote_value(cells[ambiguous[0]])}"
            hint = "could hold a decimal or a thousands mark; set decimal to '.' or ','"
            raise InputError(f"{cell} in {quote_value(column.name)} {hint}")
        parsed = parsed.fill_null(alternative.set(~digits.str.contains(f"[{_OTHER_MARK[mark]}]"), None))
        parsed = (-parsed).zip_with(cells.str.contains(_NEGATIVE), parsed)
        numbers = numbers.scatter(rows, parsed)
        if numbers.null_count() == column.null_count():
            return numbers
        return column.clone().scatter(rows, parsed.cast(pl.String).fill_null(cells))


def _detect_decimal_mark(columns: list[pl.Series]) -> str | None:
    candidates = pl.concat([column.filter(column.str.contains("[.,]")) for column in columns] or [pl.Series([""])])
    for cells in (candidates.gather_every(len(candidates) // 1_000 + 1), candidates):  # a sample usually suffices
        digits = _strip_affixes(cells.filter(cells.str.contains(_FORMATTED)))
        is_valid = {mark: digits.str.contains(pattern) for mark, pattern in _NUMBER_PATTERNS.items()}
        is_evidence = {mark: is_valid[mark] & ~is_valid[other] for mark, other in _OTHER_MARK.items()}
        counts = {mark: (mask & digits.str.contains(f"[{mark}]")).sum() for mark, mask in is_evidence.items()}
        if any(counts.values()):
            return max(counts, key=counts.__getitem__)
    return None


def _strip_affixes(cells: pl.Series) -> pl.Series:
    return cells.str.normalize("NFKC").str.replace_all(_AFFIXES, "")


def _parse_digits(digits: pl.Series, decimal_mark: str) -> pl.Series:
    normalized = digits.str.replace_all(_GROUP_SEPARATORS[decimal_mark], "").str.replace(",", ".", literal=True)
    return normalized.cast(pl.Float64, strict=False).set(~digits.str.contains(_NUMBER_PATTERNS[decimal_mark]), None)
