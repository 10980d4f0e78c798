"""Settings that control how records are decoded."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from fnmatch import translate
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from windthrow.settings.base import URL_WITHOUT_CREDENTIALS, SettingsModel, Zone, wrap_string

Format = Literal[
    "json", "telegraf", "influx", "prometheus", "otlp", "connect", "debezium", "metricbeat", "schema-registry"
]


def _validate_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("not a text encoding such as cp1252 or utf-16") from None
    return name


def _validate_time_format(pattern: str) -> str:
    directives = set(re.findall(r"%[-_0^#]*[EO]?(.)", pattern))
    if directives & set("de") and not directives & set("YyGFDcx"):
        raise ValueError("has a day of the month but no year (%Y or %y), so it cannot give a date")
    try:
        datetime.strptime(datetime(2024, 3, 2, tzinfo=UTC).strftime(pattern), pattern)
    except (ValueError, re.error) as error:
        raise ValueError(f"not a valid strptime pattern: {error}") from None
    return pattern


FieldName = Annotated[str, Field(min_length=1)]
FieldNames = Annotated[tuple[FieldName, ...], BeforeValidator(lambda v: () if v is None else wrap_string(v))]


class InputSettings(SettingsModel):
    format: Format = "json"
    """The layout of each message, or of each line of a file. CSV and Parquet files are detected automatically."""
    key: FieldNames = ()
    """The fields that name a record's series. Unset: the format's own key, else the message key, else one series."""
    time: FieldName | None = None
    """The field that holds event time. Unset: a field with a usual name, else one that holds a timestamp."""
    fields: FieldNames = ()
    """Score only these fields: names, patterns such as `cpu.*`, or objects. Unset: all but key and time."""
    ignore: FieldNames = ()
    """Never read these fields: names, patterns or objects."""
    unnest: FieldName | None = None
    """An array in each JSON record whose items are records of their own. They share the fields around it."""
    baseline: Path | None = None
    """A file of clean records, read like the input, that the detector uses as normal data instead of its window."""
    time_unit: Literal["s", "ms", "us", "ns", "spreadsheet"] | None = None
    """The unit of times given as numbers. Unset: since 1970, in the unit that each number's magnitude implies."""
    time_format: Annotated[str, AfterValidator(_validate_time_format)] | None = Field(None, min_length=1)
    """A `strptime` pattern, for times in a format that is not detected."""
    date_order: Literal["dmy", "mdy"] | None = None
    """How to read 01/02/2024. Unset: a file must contain a day after the 12th, which determines it."""
    timezone: Zone = "UTC"
    """The zone of times that state none, and of daily and weekly seasons."""
    record_order: Literal["arrival", "time"] | None = None
    """The order in which a file, pipe or frame is scored. Unset: by time if it is mostly out of order, else arrival."""
    delimiter: str | None = Field(None, pattern=r"^[\t -!#-~]$")
    """The delimiter of a CSV file. Unset: a comma, semicolon, tab or bar, detected from the first lines."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of a CSV file, which determines what 1,234 means. Unset: detected from other numbers."""
    encoding: Annotated[str, AfterValidator(_validate_encoding)] = "utf-8-sig"
    """The encoding of text files, such as `cp1252` or `utf-16`."""
    schema_registry: str | None = Field(None, pattern=URL_WITHOUT_CREDENTIALS)
    """The Schema Registry's URL, for the formats `schema-registry` and `debezium`. It contains no credentials."""
    schema_registry_username: str | None = None
    """The user, or API key, to log in to the registry as."""
    schema_registry_password: SecretStr | None = None
    """That user's password."""
    schema_registry_password_file: Path | None = None
    """A file that contains `schema_registry_password`."""
    schema_registry_ca_file: Path | None = None
    """The CA certificates (PEM) that verify the registry."""


def compile_field_patterns(patterns: Sequence[str]) -> Callable[[str], Any]:
    """Return a name predicate for `fields` or `ignore`. A pattern matches literally, as a glob, or as a parent path."""
    alternatives = (f"{re.escape(pattern)}(?:\\Z|\\.)|{translate(pattern)}" for pattern in patterns)
    return re.compile("|".join(alternatives) or "(?!)").match
