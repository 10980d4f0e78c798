"""The streaming detector's public interface."""

import logging
from collections.abc import Iterable, Sequence
from copy import deepcopy
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from windthrow.errors import InputError, SettingsError
from windthrow.jit.decorators import is_cached
from windthrow.settings.detector import DetectorSettings
from windthrow.stream.arrays import create_batch
from windthrow.stream.batch import NO_TIME, Batch
from windthrow.stream.engine import Engine
from windthrow.stream.kernels.batch_loop import process_runs
from windthrow.stream.state import snapshot
from windthrow.stream.state.layout import WARM_UP_RECORDS
from windthrow.stream.state.views import view_fields, view_header
from windthrow.stream.status import KeyCounts, KeyStatus, count_key_states, read_key_status
from windthrow.stream.verdicts import Incident, Verdicts

log = logging.getLogger(__name__)

_WARNING_KINDS = ("stray", "late", "excess")
# Further notices are not logged, and appear only in `Verdicts.notices`.
_MAX_LOGGED_NOTICES = 1000


class ImportResult(NamedTuple):
    key: str
    relearned: bool
    """Whether the saved model had a different shape, and was rebuilt from its saved rows."""


class Detector:
    """Scores records per key. A verdict depends only on the settings and on its key's records up to that one.

    Calls from several threads are serialised. `copy.copy`, `copy.deepcopy` and `pickle` give independent detectors.

    Parameters
    ----------
    **settings
        Any detector setting of docs/settings.md, such as `alpha`, `window` or `rules`.

    Examples
    --------
    >>> values = np.random.default_rng(0).normal(size=(1000, 2))
    >>> values[900, 1] = 12
    >>> np.flatnonzero(Detector(alpha=0.005).process(values).alert).tolist()
    [900]
    """

    def __init__(self, **settings: Any) -> None:
        self.settings = DetectorSettings.from_mapping(settings)
        self._engine = Engine(self.settings)
        self._logged_notices: set[tuple[str, str]] = set()

    @classmethod
    def from_settings(cls, settings: DetectorSettings) -> Self:
        return cls(**{name: getattr(settings, name) for name in DetectorSettings.model_fields})

    @property
    def threads(self) -> int:
        """The number of threads that share the keys of a large batch. Defaults to 1, and changes no verdict."""
        return self._engine.thread_count

    @threads.setter
    def threads(self, count: int) -> None:
        self._engine.thread_count = count

    def process(
        self,
        values: ArrayLike,
        keys: ArrayLike | None = None,
        times: ArrayLike | None = None,
        fields: Sequence[str] | None = None,
    ) -> Verdicts:
        """Score each record, and then learn from it.

        Parameters
        ----------
        values
            Numbers of shape (records, fields) or (records,). NaN is a missing value.
        keys
            A string for each record, or one for all. Each key has its own model.
        times
            A `datetime64` in UTC for each record.
        fields
            The column names. Defaults to `values.columns`, or else `x0`, `x1` and so on.

        Returns
        -------
        Verdicts
            One entry for each record, in the same order.

        Examples
        --------
        >>> Detector().process([[1.0], [2.0]], keys=["web", "db"], fields=["cpu"])
        <Verdicts: 2 rows, 0 alerts>
        """
        return self._process_dense_batch(create_batch(values, keys, times, fields))

    def _process_dense_batch(self, batch: Batch) -> Verdicts:
        return self._log_notices(self._engine.process_batch(batch, False, is_internal=True))

    def process_batch(self, batch: Batch, *, bands: bool = False) -> Verdicts:
        """`process` for a `Batch`. Notices are logged once per field and kind, with the attribute `notice_kind`."""
        return self._log_notices(self._engine.process_batch(batch, bands))

    def _log_notices(self, verdicts: Verdicts) -> Verdicts:
        logged = self._logged_notices
        for notice in verdicts.get_distinct_notices():
            if (notice.field, notice.kind) not in logged and len(logged) < _MAX_LOGGED_NOTICES:
                logged.add((notice.field, notice.kind))
                level = logging.WARNING if notice.kind in _WARNING_KINDS else logging.INFO
                suffix = f" (first for key {notice.key!r})" if notice.key else ""
                log.log(level, "%s%s", notice.message, suffix, extra={"notice_kind": notice.kind})
        return verdicts

    def set_baseline(self, batches: Iterable[Batch]) -> None:
        """Train on clean records, and score all later records against that model without updating it.

        Parameters
        ----------
        batches
            At least 64 records for each key. Those without a key serve all keys that have none of their own.

        Examples
        --------
        >>> detector = Detector()
        >>> detector.set_baseline([create_batch(np.random.default_rng(0).normal(size=1000))])
        >>> detector.process([0.5, 40.0], keys="web").alert.tolist()
        [False, True]
        """
        trainer, digest, templates = Engine(self.settings), sha256(), {}
        for batch in batches:
            trainer.process_batch(batch)
        if not trainer.table.slot_by_key:
            raise InputError("the baseline holds no records")
        for key in sorted(trainer.table.slot_by_key):
            templates[key] = block = trainer.copy_block(key)
            header, fields = view_header(block), view_fields(block)
            if (count := header["record_count"]) < WARM_UP_RECORDS:
                suffix = f" for key {key!r}" if key else ""
                raise InputError(f"the baseline has {count} records{suffix}, and needs at least {WARM_UP_RECORDS}")
            header["is_baseline"] = fields["is_baseline"] = True
            header["incident"]["id"] = header["disturbance"] = header["last_activity"] = fields["alert_count"] = 0
            header["clock"]["previous_time"] = header["clock"]["watermark"] = NO_TIME
            fields["is_anchored"] = fields["is_deviating"] = False
            digest.update(f"{key} {count} {fields['fill_value'].tolist()}".encode())
        self._engine.set_templates(templates, trainer.field_names.values(), digest.hexdigest())

    def share_baseline(self, other: Detector) -> None:
        """Adopt the trained baseline of `other`, if it has one, without retraining. The settings must be equal."""
        if other.settings != self.settings:
            raise SettingsError("share_baseline requires a detector with equal settings")
        with (source := other._engine).lock:
            templates, names, digest = source.templates, list(source.field_names.values()), source.shape.get("baseline")
        if digest:
            self._engine.set_templates(templates, names, digest)

    @staticmethod
    def are_kernels_cached() -> bool:
        """False if the first batch will have to wait for compilation."""
        return is_cached(process_runs)

    @staticmethod
    def warm_up_kernels() -> None:
        """Compile, or load from the cache, every kernel that scoring and restoring keys can call."""
        detector = Detector()
        detector.process_batch(create_batch(np.zeros(WARM_UP_RECORDS)))
        Detector(trees=1).import_key(detector.export_key(""))
        detector.count_keys()

    def __len__(self) -> int:
        return len(self._engine.table.slot_by_key)

    def keys(self) -> list[str]:
        return list(self._engine.table.slot_by_key)

    def find_slots(self, keys: Sequence[str]) -> NDArray[np.int32]:
        """The slot of each key, or -1 if it is unknown. A slot is a small integer, reused after its key is dropped."""
        return self._engine.table.find_slots(keys)

    def get_key(self, slot: int) -> str:
        return self._engine.table.key_by_slot[slot]

    def count_keys(self) -> KeyCounts:
        with (engine := self._engine).lock:
            return KeyCounts(*count_key_states(engine.table.addresses), int(engine.table.sizes.sum()))

    def get_status(self, key: str) -> KeyStatus:
        with (engine := self._engine).lock:
            return read_key_status(engine.table.get_block(key), engine.config, engine.field_names)

    def get_open_incident(self, key: str) -> Incident | None:
        with (engine := self._engine).lock:
            if key not in engine.table.slot_by_key:
                return None
            incident = view_header(engine.table.get_block(key))["incident"]
            return Incident.from_record(incident, engine.field_names) if incident["id"] else None

    def drop_keys(self, keys: Iterable[str]) -> None:
        self._engine.drop_keys(list(keys))

    def export_key(self, key: str) -> bytes:
        with (engine := self._engine).lock:
            return engine.encode_block(key, engine.table.get_block(key))

    def import_key(self, data: bytes) -> ImportResult:
        """Add or replace a key from the result of `export_key`. A model of a different shape is rebuilt."""
        saved = snapshot.decode_key(data)
        return ImportResult(saved.key, self._engine.import_key(saved))

    def save(self, path: str | Path) -> None:
        """Write the settings, the baseline and all keys to a file, atomically.

        Parameters
        ----------
        path
            The file to create or replace. See `load` for an example.
        """
        self.settings.require_saveable()
        with self._engine.lock:
            settings, templates = self.settings.model_dump(mode="json"), self._engine.export_templates()
            snapshot.write_model(Path(path), settings, templates, len(self), map(self.export_key, self.keys()))

    @classmethod
    def load(cls, path: str | Path, **settings: Any) -> Self:
        """Read a saved detector. Raises `StateError` if the file is damaged or has a later format version.

        Parameters
        ----------
        path
            A file written by `save`.
        **settings
            Overrides of the saved settings.

        Returns
        -------
        Detector
            It gives the verdicts that the saved detector would have given.

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as directory:
        ...     Detector(trees=8).save(f"{directory}/model.wt")
        ...     Detector.load(f"{directory}/model.wt", alpha=0.02).settings.trees
        8
        """
        saved_settings, templates, keys = snapshot.read_model(Path(path))
        detector = cls(**saved_settings | settings)
        if relearned_count := detector._import_state(templates, keys):
            log.warning("the model's shape has changed, so %d keys were relearned from saved rows", relearned_count)
        return detector

    def _import_state(self, templates: list[bytes], keys: Iterable[bytes]) -> int:
        """Return the number of keys that were relearned."""
        for template in templates:
            self._engine.import_template(snapshot.decode_key(template))
        return sum(self.import_key(data).relearned for data in keys)

    def __getstate__(self) -> tuple[Any, ...]:
        """The engine holds raw addresses, so its state is copied through the stored format."""
        with (engine := self._engine).lock:
            attributes = {name: value for name, value in vars(self).items() if value is not engine}
            attributes["_logged_notices"] = set(self._logged_notices)
            online_state = engine.host and deepcopy(engine.host.plugins.online_state)
            keys = list(map(self.export_key, self.keys()))
            return attributes, engine.thread_count, engine.export_templates(), keys, online_state

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        attributes, thread_count, templates, keys, online_state = state
        vars(self).update(attributes)
        self._engine = Engine(self.settings)
        self.threads = thread_count
        self._import_state(templates, keys)
        if self._engine.host:
            self._engine.host.plugins.online_state = online_state
