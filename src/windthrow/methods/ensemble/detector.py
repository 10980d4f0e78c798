"""Ensembles: the members' scores are aligned in direction and scale, optionally selected, and combined."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from windthrow.errors import InputError
from windthrow.methods import validation
from windthrow.methods.adapter import DetectorAdapter
from windthrow.methods.base import OutlierDetector, compute_threshold
from windthrow.methods.categorical import is_missing
from windthrow.methods.ensemble.members import diverse_members
from windthrow.methods.ensemble.selection import SELECTION_METRICS, generate_anomalies, select_members
from windthrow.methods.metrics import sum_rank_bounds
from windthrow.methods.scaling import RobustScaler
from windthrow.scoring.combining import COMBINE_RULES, combine_rows

# Enough synthetic anomalies to resolve AUROC differences of about 0.02 between members.
_SYNTHETIC_COUNT = 300


@dataclass(eq=False, repr=False)
class Ensemble(OutlierDetector):
    """Combines the scores of several detectors.

    Args:
        members: A list or dict of Windthrow, scikit-learn or PyOD detectors, or pipelines; by default
            `diverse_members()`.
        scaling: "robust" (median and interquartile range), "rank" (among the training scores), or None for no scaling.
        rule: "mean", "maximum", "median", "percentile" or "top_mean".
        percentile: The percentile of the rule "percentile", from 0 to 100.
        top: The number of highest scores that the rule "top_mean" averages.
        select: Keep only the members that best detect the anomalies in `y` ("labels": 1 for an anomaly, 0 for a
            normal row, NaN if unknown), synthetic anomalies ("planted"), or the rows with the highest mean rank
            ("consensus"). By default all members are kept.
        metric: The selection metric: "auroc" or "precision_at_k".
        max_members: The maximum number of selected members.
        contamination: The fraction of training rows to classify as outliers.
        random_state: Gives a different seed to each member that has none.

    Attributes:
        members_: The names of the members in use.
        quality_: With `select`, the metric on the selection data, which is optimistically biased.

    >>> rows = np.random.default_rng(0).normal(size=(200, 3))
    >>> Ensemble(select="planted", random_state=0).fit(rows).predict([[0.0, 0.0, 0.0], [0.0, 9.0, 0.0]])
    array([ 1, -1])
    """

    members: Sequence[Any] | Mapping[str, Any] | None = None
    _: KW_ONLY
    scaling: Literal["robust", "rank"] | None = "robust"
    rule: str = "mean"
    percentile: float = 75.0
    top: int = 2
    select: Literal["labels", "planted", "consensus"] | None = None
    metric: Literal["auroc", "precision_at_k"] = "auroc"
    max_members: int = 3
    contamination: float = 0.1
    random_state: validation.Seed = None

    def _fit_model(self, data: np.ndarray, y: Any) -> float:
        self._check_parameters()
        self._scaling = self.scaling
        self._rule_arguments = COMBINE_RULES.index(self.rule), float(self.percentile), int(self.top)
        members, seed = (
            diverse_members() if self.members is None else self.members,
            validation.resolve_seed(self.random_state),
        )
        if not isinstance(members, Mapping):
            members = {f"{type(member).__name__}_{index}": member for index, member in enumerate(members)}
        adapters = [DetectorAdapter.fit(member, data, (seed + i) % 2**32) for i, member in enumerate(members.values())]
        scores = np.column_stack([adapter.score_rows(data) for adapter in adapters])
        self._set_members(list(members), adapters, scores)
        if self.select is not None:
            scaled, truth = self._build_selection_data(data, scores, y)
            if truth.any() and not truth.all():  # otherwise the members give all rows the same rank
                kept, self.quality_ = select_members(scaled, truth, self._combine_scores, self.metric, self.max_members)
                scores = scores[:, kept]
                self._set_members([self.members_[i] for i in kept], [adapters[i] for i in kept], scores)
        return compute_threshold(self._combine_scores(self._scale_scores(scores, self.scaling)), self.contamination)

    def member_scores(self, X: Any) -> np.ndarray:
        """Return the scaled scores of `X` as a (rows, members) matrix, in the order of `members_`."""
        return self._score_members(self._convert_input(X))

    def _set_members(self, names: list[str], adapters: list[DetectorAdapter], scores: np.ndarray) -> None:
        self.members_, self.adapters_ = names, adapters
        self.score_scaler_, self.sorted_scores_ = RobustScaler.fit(scores), np.sort(scores.T, axis=1)

    def _build_selection_data(self, data: np.ndarray, scores: np.ndarray, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the scaled scores to select on, and the mask of their anomalous rows."""
        scaled = self._scale_scores(scores, self.scaling)
        if self.select == "planted":
            synthetic = self._score_members(
                generate_anomalies(data, _SYNTHETIC_COUNT, validation.resolve_seed(self.random_state))
            )
            return np.vstack([scaled, synthetic]), np.arange(len(data) + _SYNTHETIC_COUNT) >= len(data)
        if self.select == "consensus":
            mean_ranks = self._scale_scores(scores, "rank").mean(axis=1)
            return scaled, mean_ranks > compute_threshold(mean_ranks, self.contamination)
        labels = np.full(len(data), np.nan) if y is None else validation.check_labels(y, len(data))
        labelled = (labels == 0) | (labels == 1)
        if len(set(labels[labelled])) < 2 or not all(map(is_missing, labels[~labelled].tolist())):
            raise InputError("select='labels' requires fit(X, y) with both labels: 1 for anomalies, 0 for normal rows")
        return scaled[labelled], labels[labelled] == 1

    def _score_rows(self, data: np.ndarray) -> np.ndarray:
        return self._combine_scores(self._score_members(data))

    def _score_members(self, data: np.ndarray) -> np.ndarray:
        scores = np.column_stack([adapter.score_rows(data) for adapter in self.adapters_])
        return self._scale_scores(scores, self._scaling)

    def _scale_scores(self, scores: np.ndarray, scaling: str | None) -> np.ndarray:
        if scaling != "rank":
            return self.score_scaler_.transform(scores) if scaling else scores
        ranks = list(map(sum_rank_bounds, self.sorted_scores_, scores.T, strict=True))
        return np.column_stack(ranks) / (2 * self.sorted_scores_.shape[1])

    def _combine_scores(self, scaled: np.ndarray) -> np.ndarray:
        combine_rows(np.array(scaled, order="C"), *self._rule_arguments, combined := np.empty(len(scaled)))
        return combined

    def _check_parameters(self) -> None:
        validation.check_parameter(
            self, "members", self.members is None or len(self.members) > 0, "at least one detector"
        )
        validation.check_choice(self, "scaling", ("robust", "rank", None))
        validation.check_choice(self, "rule", COMBINE_RULES)
        validation.check_choice(self, "select", ("labels", "planted", "consensus", None))
        validation.check_choice(self, "metric", list(SELECTION_METRICS))
        validation.check_parameter(self, "percentile", 0 <= self.percentile <= 100, "from 0 to 100")
        validation.check_integer(self, "top", "max_members")
        validation.check_positive(self, "contamination", maximum=0.5)
