"""Counts every record of a scan, and logs the cause for those that were not scored."""

import logging
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from windthrow.errors import InputError
from windthrow.inputs.decoded import NO_USABLE_FIELD
from windthrow.inputs.text import quote_value
from windthrow.outputs.counts import VerdictCounts
from windthrow.outputs.scored_chunk import ScoredChunk
from windthrow.stream.batch import Kind
from windthrow.stream.detector import Detector
from windthrow.stream.state.layout import WARM_UP_RECORDS

_MAX_WARNINGS = 10  # of each kind; the summary counts the rest
_MAX_DEAD_LETTER_SHARE = 0.9  # above this, the cause is the settings or the file, not individual records
_MAX_STRAY_RATIO = 0.1  # of text cells to numeric cells; above this, the column is categorical

log = logging.getLogger("windthrow.scan")


@dataclass
class ScanCounts(VerdictCounts):
    input_rows: int = 0
    """Decoded records and rejected messages."""
    dead_letters: int = 0
    skipped: int = 0
    _first_error: str = ""
    _has_signal: bool = False
    _empty_count: int = 0
    _first_empty_location: str = ""
    _warning_counts: Counter[str] = field(default_factory=Counter)

    def add_chunk(self, scored: ScoredChunk) -> None:
        decoded, format_location = scored.chunk.decoded, scored.chunk.format_location
        dead_letters = scored.get_dead_letters()
        self.add_verdicts(scored.verdicts)
        self.input_rows += len(decoded.batch) + len(decoded.rejected)
        self.dead_letters += len(dead_letters)
        self.skipped += decoded.skipped_count
        # A record with no scored field has the p-value 1.
        self._has_signal = self._has_signal or bool((scored.verdicts.p_value < 1).any() or self.alerts)
        if dead_letters and not self._first_error:
            self._first_error = f"{format_location(dead_letters[0][0])}: {scored.redact_reason(*dead_letters[0])}"
        if empty_messages := [message for message, reason in dead_letters if reason == NO_USABLE_FIELD]:
            self._empty_count += len(empty_messages)
            self._first_empty_location = self._first_empty_location or format_location(empty_messages[0])
        for message, reason in decoded.rejected[:_MAX_WARNINGS]:
            text = f"not scored: {scored.redact_reason(message, reason)}"
            self._log_warning("rejected", format_location(message), text)
        for message, text in decoded.warnings:
            self._log_warning("decoder", format_location(message), text)
        for row, name in _find_stray_texts(scored) if self._warning_counts["stray"] < _MAX_WARNINGS else ():
            cell = f"{quote_value(decoded.get_field_value(row, name))} in {quote_value(name)}"
            location = format_location(decoded.message_index[row])
            self._log_warning("stray", location, f"{cell} is not a number, and counts as missing")

    def check_dead_letter_share(self) -> None:
        if self.dead_letters > _MAX_DEAD_LETTER_SHARE * self.input_rows:
            share = f"{self.dead_letters:,} of {self.input_rows:,}"
            raise InputError(f"{share} records could not be scored; {self._first_error}")

    def check_outcome(self, detector: Detector) -> None:
        """Call after the last chunk. Raises `InputError` if an absence of alerts would be meaningless."""
        self.check_dead_letter_share()
        if self.skipped and not self.input_rows:
            raise InputError(self.describe_no_verdicts())
        if self.scored and not self._has_signal:
            _require_numeric_field(detector)
        if self._empty_count:
            count, location = f"{self._empty_count:,}", self._first_empty_location
            log.warning("records not scored because they have no value: %s (the first is %s)", count, location)

    def describe_no_verdicts(self) -> str:
        """Return the reason why no record has a p-value."""
        if self.input_rows:
            return f"nothing was scored, because no key has the {WARM_UP_RECORDS} records that its warm-up needs"
        skipped = f", except {self.skipped:,} that are empty or excluded by the settings" if self.skipped else ""
        return f"the input holds no records{skipped}"

    def _log_warning(self, kind: str, location: str, text: str) -> None:
        self._warning_counts[kind] += 1
        if self._warning_counts[kind] <= _MAX_WARNINGS:
            log.warning("%s: %s", location, text)


def _require_numeric_field(detector: Detector) -> None:
    """A short scan that continues a model can lack signals by chance, as on a counter's reset."""
    names: dict[str, None] = {}
    for status in map(detector.get_status, detector.keys()):
        if any(field_status.kind in ("gauge", "counter") for field_status in status.fields):
            return
        names |= dict.fromkeys(field_status.name for field_status in status.fields)
    raise InputError(
        f"no field was scored: each of {quote_value(', '.join(names), 200)} is an identifier, a timestamp, free text "
        "or ignored by a rule; check format, fields and ignore, and the number format"
    )


def _find_stray_texts(scored: ScoredChunk) -> list[tuple[int, str]]:
    """Return the row and name of texts in numeric fields. The detector reports only those after the first number."""
    batch, verdicts = scored.batch, scored.verdicts
    strays = set()
    if any(notice.kind == "stray" for notice in verdicts.get_distinct_notices()):
        strays = {(notice.row, notice.field) for notice in verdicts.notices if notice.kind == "stray"}
    numeric_indices = {column.name: index for index, column in enumerate(batch.columns) if column.kind != Kind.TEXT}
    for text_index, (name, kind) in enumerate(batch.columns):
        if kind == Kind.TEXT and scored.first_row == 0:
            is_present = ~np.isnan(batch.cell_values)
            text_rows, number_rows = (
                np.searchsorted(batch.starts, np.flatnonzero(is_present & (batch.cell_columns == index)), "right") - 1
                for index in (text_index, numeric_indices.get(name, -1))
            )
            if len(text_rows) < _MAX_STRAY_RATIO * len(number_rows):
                stray_rows = text_rows[np.isin(verdicts.slot[text_rows], verdicts.slot[number_rows])]
                strays |= {(row, name) for row in stray_rows.tolist()}
    return sorted(strays)[:_MAX_WARNINGS]
