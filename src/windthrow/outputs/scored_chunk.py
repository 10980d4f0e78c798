"""A chunk with its verdicts, as result rows and as alert evidence."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from windthrow.inputs.files.chunk import Chunk
from windthrow.outputs.builders import build_field_evidence
from windthrow.outputs.records import FieldEvidence
from windthrow.outputs.redaction import Redactor
from windthrow.stream.batch import Batch
from windthrow.stream.verdicts import Verdicts, format_incident_id, get_severity_level

RESULT_SCHEMA = pl.Schema(
    {
        "row": pl.Int64(),
        "key": pl.String(),
        "time": pl.Datetime("us", "UTC"),
        "score": pl.Float64(),
        "p_value": pl.Float64(),
        "alert": pl.Boolean(),
        "incident": pl.String(),
        "field": pl.String(),
        "severity": pl.String(),
        "density_ratio": pl.Float64(),
    }
)


@dataclass(frozen=True, slots=True)
class ScoredChunk:
    chunk: Chunk
    verdicts: Verdicts
    first_row: int
    redactor: Redactor

    @property
    def batch(self) -> Batch:
        return self.chunk.decoded.batch

    def get_dead_letters(self) -> list[tuple[int, str]]:
        """Return the index and reason of each message that has no scored row."""
        return self.chunk.decoded.get_dead_letters(self.verdicts.usable)

    def redact_reason(self, message_index: int, reason: str) -> str:
        """Return `reason` for a log line, without quotations of ignored fields."""
        return self.redactor.redact_reason(reason, self.chunk.get_raw_message(message_index)[1] or b"")

    def build_frame(self, only_alerts: bool = False) -> pl.DataFrame:
        batch, verdicts, row_numbers = self.batch, self.verdicts, self.chunk.get_row_numbers(self.first_row)
        alert_rows = np.flatnonzero(verdicts.alert)
        selection: Any = alert_rows if only_alerts else slice(None)
        row_count = len(alert_rows) if only_alerts else len(batch)

        def build_alert_column(texts: Iterable[str]) -> pl.Series:
            series = pl.Series(list(texts), dtype=pl.String)
            return series if only_alerts else series.clear(row_count).scatter(alert_rows, series)

        def build_number_column(numbers: NDArray[np.float64]) -> pl.Series:
            return pl.Series(np.where(verdicts.usable[selection], numbers[selection], np.nan), nan_to_null=True)

        columns = [
            pl.Series(row_numbers.records[selection]),
            pl.Series([key or None for key in batch.keys], dtype=pl.String).gather(batch.key_index[selection]),
            pl.Series(batch.times[selection].view("datetime64[us]")).cast(RESULT_SCHEMA["time"]),
            build_number_column(verdicts.score),
            build_number_column(verdicts.p_value),
            pl.Series(verdicts.alert[selection]),
            build_alert_column(map(cache(format_incident_id), verdicts.incident[alert_rows].tolist())),
            build_alert_column(verdicts.get_top_fields()),
            build_alert_column(map(get_severity_level, verdicts.severity[alert_rows].tolist())),
            pl.Series(verdicts.density_ratio[selection], nan_to_null=True),
        ]
        frame = pl.DataFrame(dict(zip(RESULT_SCHEMA, columns, strict=True)))
        if only_alerts or not self.chunk.decoded.rejected:
            return frame
        rejected = pl.DataFrame({"row": row_numbers.rejected, "alert": False})
        return pl.concat([frame, rejected], how="diagonal").sort("row")

    def get_evidence(self, row: int) -> list[FieldEvidence]:
        """Return the evidence of the alert in `row`, as the service publishes it."""
        return build_field_evidence(self.chunk.decoded, row, self.verdicts, row, self.redactor)

    def get_records(self, rows: NDArray[np.int64]) -> list[Any]:
        """Return the input records of `rows`, without their ignored fields."""
        keys = map(self.batch.get_key, rows.tolist())
        return list(map(self.redactor.redact_record, self.chunk.get_records(rows), keys, strict=True))
