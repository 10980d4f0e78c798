"""Compares the batch methods on one table, and selects the best ensemble of them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from windthrow.methods.adapter import DetectorAdapter
from windthrow.methods.ensemble.detector import Ensemble
from windthrow.methods.metrics import METRIC_NAMES, compute_metrics
from windthrow.methods.registry import METHODS, create_novelty_detector
from windthrow.settings.plugins import NOVELTY_METHODS


class Comparison(NamedTuple):
    flagged: dict[str, np.ndarray]
    """Each method's outlier mask. The selected ensemble is last."""
    metrics: dict[str, dict[str, float]]
    """Each method's `METRIC_NAMES` on the labelled rows. Empty without labels."""
    ensemble: Ensemble | None

    def compute_overlap(self) -> np.ndarray:
        """Return the Jaccard index of each pair of methods' outliers; NaN where neither has any."""
        masks = np.array(list(self.flagged.values()), float)
        intersections, counts = masks @ masks.T, masks.sum(axis=1)
        with np.errstate(invalid="ignore"):
            return intersections / (counts[:, None] + counts - intersections)


def compare_methods(
    data: np.ndarray, truth: np.ndarray | None, names: Sequence[str], seed: int, on_step: Callable, **options: Any
) -> Comparison:
    """`truth` is 1, 0 or NaN for each row. `options` are passed to `Ensemble`, whose members support streaming."""
    decisions, metrics, ensemble = {}, {}, None
    for name in names:
        decisions[name] = DetectorAdapter.fit(METHODS[name](), data, seed).detector.decision_function(data)
        on_step()
    if members := {name: create_novelty_detector(name) for name in names if name in NOVELTY_METHODS}:
        ensemble = Ensemble(members, random_state=seed, **options).fit(data, truth)
        decisions["ensemble"] = ensemble.decision_function(data)
    if truth is not None:
        is_labelled = ~np.isnan(truth)
        for name, decision in decisions.items():
            values = compute_metrics(truth[is_labelled] == 1, -decision[is_labelled])
            metrics[name] = dict(zip(METRIC_NAMES, values, strict=True))
    return Comparison({name: decision < 0 for name, decision in decisions.items()}, metrics, ensemble)
