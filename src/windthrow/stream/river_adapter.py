"""The detector as a river `AnomalyDetector`. Requires the `river` extra."""

from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from river.base import AnomalyDetector

from windthrow.stream.batch import NO_TIME, Batch, Column, Kind, encode_texts
from windthrow.stream.detector import Detector
from windthrow.stream.verdicts import Verdicts

_KEY = ""
_KEYS, _KEY_INDEX, _TIMES = (_KEY,), np.zeros(1, np.int32), np.array([NO_TIME])
# A checkpoint costs as much as several records, so without rollbacks one is taken only once per this many records.
_CHECKPOINT_INTERVAL = 64


class _Record(NamedTuple):
    columns: tuple[Column, ...]
    values: list[float]


class RiverDetector(AnomalyDetector):
    """A `Detector` with river's interface. Each method takes a dict `x` of numbers and strings by field name.

    Parameters
    ----------
    **settings
        As for `Detector`.

    Examples
    --------
    >>> from river import compose
    >>> model = compose.Discard("id") | RiverDetector()
    >>> for number, cpu in enumerate(np.random.default_rng(0).normal(40, 2, 500)):
    ...     model.learn_one({"id": number, "cpu": cpu})
    >>> model.score_one({"id": 500, "cpu": 95.0}) > 0.99
    True
    """

    # `Detector` scores and learns in one step, so a scored record stays pending: `learn_one` usually commits it next.
    # Otherwise it is rolled back, by restoring the last checkpoint and replaying the records learned since.

    def __init__(self, **settings: Any) -> None:
        self.settings = settings
        self._detector = Detector(**settings)
        self._detector.settings.require_saveable()
        self._checkpoint: np.ndarray | None = None
        self._replay_log: list[_Record] = []
        self._pending: _Record | None = None
        self._always_checkpoints = bool(self._detector._engine.host)

    def learn_one(self, x: dict[Any, Any]) -> None:
        """Update the model with the record `x`."""
        record = _parse_record(x)
        if record == self._pending:
            # A checkpoint does not include the state of plug-ins, so records must not be replayed to them.
            self._pending, self._always_checkpoints = None, bool(self._detector._engine.host)
        else:
            self._roll_back_pending()
            self._process_record(record)
        self._replay_log.append(record)
        if len(self._replay_log) == _CHECKPOINT_INTERVAL:
            self._save_checkpoint()

    def score_one(self, x: dict[Any, Any]) -> float:
        """Return 1 - p for the record `x`, without learning from it. As elsewhere in river, it is 0 during warm-up."""
        p_value = self.verdict_one(x).p_value.item()
        return 1 - p_value if p_value == p_value else 0.0

    def verdict_one(self, x: dict[Any, Any]) -> Verdicts:
        """Return the one-row `Verdicts` of the record `x`, without learning from it."""
        record = _parse_record(x)
        self._roll_back_pending()
        if self._always_checkpoints and self._replay_log:
            self._save_checkpoint()
        verdicts, self._pending = self._process_record(record), record
        return verdicts

    def _process_record(self, record: _Record) -> Verdicts:
        values = np.array([record.values], float)
        batch = Batch.from_matrix(values, record.columns, _KEYS, _KEY_INDEX, _TIMES)
        return self._detector._process_dense_batch(batch)

    def _save_checkpoint(self) -> None:
        self._checkpoint, self._replay_log = self._detector._engine.copy_block(_KEY), []

    def _roll_back_pending(self) -> None:
        if self._pending is None:
            return
        self._pending, self._always_checkpoints = None, True
        if self._checkpoint is None:
            self._detector.drop_keys(_KEYS)
        else:
            self._detector._engine.restore_block(_KEY, self._checkpoint)
        for record in self._replay_log:
            self._process_record(record)

    def __getstate__(self) -> tuple[dict[str, Any], list[bytes]]:
        self._roll_back_pending()
        return self.settings, list(map(self._detector.export_key, self._detector.keys()))

    def __setstate__(self, state: tuple[dict[str, Any], list[bytes]]) -> None:
        RiverDetector.__init__(self, **state[0])
        for data in state[1]:
            self._detector.import_key(data)
            self._save_checkpoint()


@lru_cache(maxsize=256)
def _create_numeric_columns(names: tuple[str, ...]) -> tuple[Column, ...]:
    return tuple(map(Column, names))


def _parse_record(x: dict[Any, Any]) -> _Record:
    names, values = tuple(map(str, x)), list(x.values())
    if set(map(type, values)) <= {float, int} and len(names) == len(values):
        return _Record(_create_numeric_columns(names), values)
    columns, values = [], []
    for name, value in x.items():
        if isinstance(value, str):
            columns.append(Column(str(name), Kind.TEXT))
            values.append(encode_texts([value])[0])
        elif isinstance(value, Real | np.bool_):
            columns.append(Column(str(name)))
            values.append(value)
    return _Record(tuple(columns), values)
