"""Splits CSV cells such as `412 ms` and `$1.2K` into a number and the factor of its unit."""

from dataclasses import dataclass

import polars as pl

from windthrow.inputs.files.csv.units import CURRENCY_PATTERN, DURATION_PATTERN, get_unit_factor, parse_duration

_QUANTITY = (
    rf"^(?P<sign>[-+\u2212]?)(?P<currency>(?:{CURRENCY_PATTERN})?)\s?"
    r"(?P<number>[.,]?[0-9](?:[0-9.,'\u2019\s]*[0-9])?(?:[eE][-+]?[0-9]+)?)"
    r"(?P<suffix>(?:\s?[^0-9\s.,()+-][^0-9]{0,20}[23]?)?)$"
)
_ANY_QUANTITY = f"{_QUANTITY}|{DURATION_PATTERN}"
# An unknown suffix is a unit once it follows this many different numbers. A status such as `200 OK` follows one.
_MIN_CUSTOM_UNIT_VALUES = 16
_SIGNIFICANT_DIGITS = 15  # removes the rounding error of multiplying by a factor such as 0.001


@dataclass(frozen=True, slots=True)
class Quantities:
    """A text column split into numbers and unit factors."""

    original: pl.Series
    numbers: pl.Series
    """`original`, without the units."""
    factors: pl.Series
    """Null for cells without a unit."""

    def apply_factors(self, parsed: pl.Series) -> pl.Series:
        """Scale `parsed`, the parsed form of `numbers`. A cell that is not a number keeps its original text."""
        scaled = (parsed.cast(pl.Float64, strict=False) * self.factors).round_sig_figs(_SIGNIFICANT_DIGITS)
        if parsed.dtype == pl.String:
            scaled = scaled.cast(pl.String).fill_null(self.original)
        return scaled.zip_with(self.factors.is_not_null(), parsed)


class UnitParser:
    """Finds the units in the columns of one file."""

    def __init__(self) -> None:
        self._custom_units: dict[str, str] = {}  # by column name

    def split_units(self, column: pl.Series) -> Quantities | None:
        """Return None if no cell of `column` has a unit."""
        texts = column.filter(column.cast(pl.Float64, strict=False).is_null()).drop_nulls()
        texts = texts.filter(texts.str.contains(_ANY_QUANTITY)).unique().alias("text")
        if texts.is_empty():
            return None
        parts = texts.str.extract_groups(_QUANTITY).struct.unnest().with_columns(texts)
        parts = parts.filter((pl.col("suffix") != "") | (pl.col("currency") != ""))
        quantities = pl.concat([self._parse_suffixes(column.name, parts), _parse_durations(texts)])
        if quantities.is_empty():
            return None
        cells = column.to_frame("text").join(quantities, "text", "left", maintain_order="left")
        return Quantities(column, cells["number"].fill_null(column).alias(column.name), cells["factor"])

    def _parse_suffixes(self, name: str, parts: pl.DataFrame) -> pl.DataFrame:
        units = parts.group_by("suffix", "currency").len()
        factors = [get_unit_factor(suffix, bool(currency)) for suffix, currency, _ in units.iter_rows()]
        units = units.with_columns(factor=pl.Series(factors, dtype=pl.Float64))
        unknown = units.filter(pl.col("factor").is_null())
        # Several unknown suffixes may differ by an unknown prefix, so a column may have only one.
        if len(unknown) == 1 and unknown["len"][0] >= _MIN_CUSTOM_UNIT_VALUES and unknown["suffix"][0][0].isspace():
            self._custom_units.setdefault(name, unknown["suffix"][0])
        custom_factor = pl.when(pl.col("suffix").eq_missing(self._custom_units.get(name))).then(1.0)
        units = units.with_columns(pl.col("factor").fill_null(custom_factor)).drop_nulls("factor")
        number = (pl.col("sign") + pl.col("number")).alias("number")
        return parts.join(units, ["suffix", "currency"]).select("text", number, "factor")


def _parse_durations(texts: pl.Series) -> pl.DataFrame:
    """Each duration is the number 1 with its seconds as the factor, which no decimal mark can change."""
    texts = texts.filter(texts.str.contains(DURATION_PATTERN))
    factors = pl.Series("factor", [parse_duration(text) for text in texts], pl.Float64)
    return pl.DataFrame([texts, factors]).select("text", pl.lit("1").alias("number"), "factor")
