"""The papers' batch methods as a key's labeller, verifier and members."""

import logging
from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from windthrow.errors import SettingsError
from windthrow.methods.adapter import DetectorAdapter
from windthrow.methods.reduction import LowRankModel, PrincipalComponents
from windthrow.methods.registry import METHODS, create_novelty_detector
from windthrow.settings.detector import DetectorSettings
from windthrow.settings.plugins import BATCH_METHODS, NOVELTY_METHODS, RIVER_PREFIX
from windthrow.stream.plugins.host import KeyModel
from windthrow.stream.plugins.river_members import KeyDetectors, RiverMember

log = logging.getLogger(__name__)

_STEPS = {"pca": PrincipalComponents, "low_rank": LowRankModel}
# A fit takes 10 to 400 KB. Past this many keys the least recently used is evicted, and refitted on demand.
_MAX_CACHED_KEYS = 4096
# Methods with parameters are first fitted to this many rows and features, so that a bad one fails at start-up.
_TRIAL_SIZE = 64


class _FittedMethods:
    """Methods fitted to `rows`, each on first use."""

    def __init__(self, rows: np.ndarray, step: Any, seed: int) -> None:
        self.step = step and clone(step).fit(rows)
        self.rows, self.seed = self.reduce_rows(rows), seed % 2**32
        self.detectors: dict[int, Any] = {}

    def reduce_rows(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.step is None else self.step.transform(rows)

    def get_detector(self, template: Any) -> Any:
        if id(template) not in self.detectors:
            self.detectors[id(template)] = DetectorAdapter.fit(template, self.rows, self.seed).detector
        return self.detectors[id(template)]


class _CacheEntry(NamedTuple):
    generation: int
    fits: _FittedMethods


class PythonMethods:
    """Members and the verifier are fitted to a key's saved inliers, so a restart changes no verdict."""

    def __init__(self, settings: DetectorSettings) -> None:
        self._parameters = settings.method_parameters
        self._step = self._configure_method(settings.step, _STEPS[settings.step]()) if settings.step in _STEPS else None
        names = [name for name in (*settings.members, settings.verification) if name in NOVELTY_METHODS]
        detectors = {name: self._configure_method(name, create_novelty_detector(name)) for name in names}
        self._members = [
            RiverMember(name, self._parameters.get(name, {})) if name.startswith(RIVER_PREFIX) else detectors[name]
            for name in settings.python_members
        ]
        self._river_members = [member for member in self._members if isinstance(member, RiverMember)]
        if self._river_members and (settings.calibration == "split"):
            raise SettingsError("a river member learns from each record it scores, so calibration cannot be 'split'")
        self._verifier: Any = detectors.get(settings.verification)
        self._labeller = None
        if settings.labeller in BATCH_METHODS:
            self._labeller = self._configure_method(settings.labeller, METHODS[settings.labeller]())
        self.member_count = len(self._members)
        self.has_labeller, self.has_verifier = self._labeller is not None, self._verifier is not None
        self.online_state: dict[int, dict[int, KeyDetectors]] = {}
        """The river detectors, by key seed and member index."""
        self._cache: OrderedDict[int, _CacheEntry] = OrderedDict()
        self._has_warned = False

    def label_rows(self, model: KeyModel, rows: np.ndarray) -> np.ndarray:
        fits = _FittedMethods(rows, self._step, model.seed + model.generation)
        decisions = fits.get_detector(self._labeller).decision_function(fits.rows)
        # Whatever the method decides, the less anomalous half of the window stays trusted.
        return decisions < min(np.median(decisions), 0)

    def score_row(self, model: KeyModel, row: np.ndarray) -> list[float]:
        fits = self._get_fits(model) if len(self._river_members) < self.member_count else None
        reduced_row = fits and fits.reduce_rows(row[None])
        return [
            member.score_row(self.online_state.setdefault(model.seed, {}), index, model.seed, row)
            if fits is None or isinstance(member, RiverMember)
            else -fits.get_detector(member).score_samples(reduced_row)[0]
            for index, member in enumerate(self._members)
        ]

    def verify_row(self, model: KeyModel, row: np.ndarray) -> bool:
        fits = self._get_fits(model)
        return bool(fits.get_detector(self._verifier).decision_function(fits.reduce_rows(row[None]))[0] < 0)

    def drop_key(self, seed: int) -> None:
        self._cache.pop(seed, None)
        self.online_state.pop(seed, None)

    def _get_fits(self, model: KeyModel) -> _FittedMethods:
        cached = self._cache.pop(model.seed, None)
        if cached is None or cached.generation != model.generation:
            fits = _FittedMethods(model.copy_inliers(), self._step, model.seed + model.generation)
            cached = _CacheEntry(model.generation, fits)
        self._cache[model.seed] = cached
        if len(self._cache) > _MAX_CACHED_KEYS:
            self._cache.popitem(last=False)
            if not self._has_warned:
                self._has_warned = True
                log.warning("fitted batch methods are cached for %d keys; further keys cause refits", _MAX_CACHED_KEYS)
        return cached.fits

    def _configure_method(self, name: str, method: Any) -> Any:
        if name in self._parameters:
            try:
                method.set_params(**self._parameters[name])
                clone(method).fit(np.random.default_rng(0).normal(size=(_TRIAL_SIZE, _TRIAL_SIZE)))
            except (TypeError, ValueError) as error:
                raise SettingsError(f"bad method_parameters for {name}: {error}") from None
        return method
