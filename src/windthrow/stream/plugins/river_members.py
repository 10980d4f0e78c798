"""A river detector as a member. Each key has its own clone, which learns from every record that it scores."""

import math
from typing import Any

import numpy as np

from windthrow.errors import SettingsError
from windthrow.settings.plugins import RIVER_PREFIX, RiverObject

# HalfSpaceTrees requires a range. Rows are compressed, so this is about ten standard deviations.
_LIMITS = (-3.0, 3.0)


class RiverMember:
    def __init__(self, name: str, parameters: dict[str, Any]) -> None:
        try:
            from river import anomaly
        except ImportError:
            raise SettingsError(f"the member {name} needs river: install windthrow[river]") from None
        detector_class = getattr(anomaly, name.removeprefix(RIVER_PREFIX), None)
        if not isinstance(name, RiverObject) and not hasattr(detector_class, "score_one"):
            known_names = ", ".join(
                RIVER_PREFIX + other for other in anomaly.__all__ if hasattr(getattr(anomaly, other), "score_one")
            )
            raise SettingsError(f"there is no detector {name}; there are {known_names}")
        try:
            is_object = isinstance(name, RiverObject)
            self._template = name.detector.clone(parameters) if is_object else detector_class(**parameters)  # type: ignore
        except (TypeError, ValueError) as error:
            raise SettingsError(f"bad method_parameters for {name}: {error}") from None
        self._needs_limits = isinstance(self._template, anomaly.HalfSpaceTrees) and not self._template.limits

    def score_row(self, key_state: dict[int, KeyDetectors], index: int, seed: int, row: np.ndarray) -> float:
        """Score and learn `row` with the clones in `key_state[index]`, which are created from `seed` if necessary."""
        copies = key_state.get(index)
        if copies is None or copies.feature_count != row.size:
            changes: dict[str, Any] = {"limits": dict.fromkeys(range(row.size), _LIMITS)} if self._needs_limits else {}
            detector = _clone_with_seed(self._template.clone(changes), seed % 2**32)
            copies = key_state[index] = KeyDetectors(detector, row.size)
        return copies.score_and_learn(dict(enumerate(row.tolist())))


class KeyDetectors:
    """One key's clones. A supervised detector has one per feature, given the others, and the highest score counts."""

    def __init__(self, detector: Any, feature_count: int) -> None:
        self.feature_count, self._supervised, self._is_warm = feature_count, detector._supervised, False
        self._detectors = [detector.clone() for _ in range(feature_count if self._supervised else 1)]

    def score_and_learn(self, row: dict[int, float]) -> float:
        scores = []
        for target, detector in enumerate(self._detectors):
            arguments = (
                ({name: value for name, value in row.items() if name != target}, row[target])
                if self._supervised
                else (row,)
            )
            scores.append(detector.score_one(*arguments))
            detector.learn_one(*arguments)
        # river returns 0 during warm-up, which is not a score.
        self._is_warm = self._is_warm or any(scores)
        return max(scores) if self._is_warm else math.nan


def _clone_with_seed(detector: Any, seed: int) -> Any:
    """Clone `detector` with `seed` in place of every unset seed, including those in pipelines and wrappers."""
    if hasattr(detector, "steps"):
        return type(detector)(*((name, _clone_with_seed(step, seed)) for name, step in detector.steps.items()))
    changes = {
        name: _clone_with_seed(part, seed)
        for name, part in vars(detector).items()
        if hasattr(part, "clone") and name in detector._get_params()
    }
    if detector._get_params().get("seed", 0) is None:
        changes["seed"] = seed
    return detector.clone(changes)
