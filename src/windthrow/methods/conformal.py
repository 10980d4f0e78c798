"""Conformal p-values and false discovery rate control for any detector.

If a normal row is exchangeable with the calibration rows, its p-value is at most `a` with probability at most `a`.
This guarantee does not cover recall, and does not hold under drift or dependence between rows.
"""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from windthrow.errors import InputError, SettingsError
from windthrow.inference.conformal import compute_conditional_p_value
from windthrow.inference.fdr import apply_benjamini_hochberg, apply_storey, compute_lord_level
from windthrow.methods.adapter import DetectorAdapter
from windthrow.methods.base import OutlierDetector
from windthrow.methods.validation import Seed, check_choice, check_positive, resolve_seed

Ties = Literal["conservative", "randomised"]
Rule = Literal["benjamini_hochberg", "storey", "lord"]

# LORD drops a discovery once its weight has decayed to this, which keeps the time linear in the number of tests.
_MIN_WEIGHT = 1e-12


def p_values(
    calibration: ArrayLike,
    scores: ArrayLike,
    ties: Ties = "conservative",
    risk: float | None = None,
    random_state: Seed = None,
) -> np.ndarray:
    """Return the conformal p-value `(1 + #{calibration >= score}) / (n + 1)` of each score.

    Args:
        calibration, scores: The anomaly scores of `n` normal rows, and of the rows to test. Higher is more anomalous.
        ties: "randomised" breaks ties at random, which makes the p-values of normal rows exactly uniform.
        risk: Makes the p-values valid conditionally on `calibration`, with probability 1 - `risk` (Bates et al. 2023).
            By default they are valid on average over calibration sets.
        random_state: The seed for randomised ties.

    >>> p_values([1, 2, 3], [0, 3, 4])
    array([1.  , 0.5 , 0.25])
    """
    calibration, scores = np.sort(np.asarray(calibration, float).ravel()), np.asarray(scores, float).ravel()
    if np.isnan(calibration).any() or np.isnan(scores).any():
        raise InputError("calibration and scores must not contain NaN")
    if ties not in get_args(Ties):
        raise SettingsError(f"ties must be one of {get_args(Ties)}, not {ties!r}")
    if risk is not None and not 0 < risk < 1:
        raise SettingsError(f"risk must be between 0 and 1, not {risk!r}")
    ranks: Any = 1.0 + calibration.size - np.searchsorted(calibration, scores, "left")
    if ties == "randomised":
        higher_count = calibration.size - np.searchsorted(calibration, scores, "right")
        ranks -= (ranks - higher_count) * np.random.default_rng(resolve_seed(random_state)).random(scores.size)
    if risk is None:
        return ranks / (calibration.size + 1)
    unique_ranks, indices = np.unique(np.ceil(ranks).astype(int), return_inverse=True)
    return np.array([compute_conditional_p_value(rank, calibration.size, risk) for rank in unique_ranks])[indices]


def compute_conformal_threshold(calibration: np.ndarray, alpha: float, risk: float | None = None) -> float:
    """Return the score above which the p-value is at most `alpha`; infinity if `calibration` is too small for that."""
    is_significant = p_values(calibration, np.nextafter(calibration, np.inf), risk=risk) <= alpha
    return float(calibration[is_significant].min(initial=np.inf))


def discoveries(values: ArrayLike, rate: float, rule: Rule = "benjamini_hochberg", decay: float = 0.99) -> np.ndarray:
    """Return a boolean mask of the p-values that are discoveries.

    Args:
        values: The p-values.
        rate: The false discovery rate to control: the expected fraction of discoveries that are false.
        rule: "benjamini_hochberg" and "storey" test all values together; Storey's has more power when anomalies are
            common. "lord" tests them in sequence, using only earlier decisions.
        decay: For "lord", the factor by which earlier decisions are discounted at each test.

    >>> discoveries([0.001, 0.04, 0.3, 0.8], rate=0.1)
    array([ True,  True, False, False])
    """
    values = np.asarray(values, float).ravel()
    if not ((values >= 0) & (values <= 1)).all():
        raise InputError("p-values must be between 0 and 1")
    if not (0 < rate < 1 and 0 < decay < 1):
        raise SettingsError(f"rate and decay must be between 0 and 1, not {rate!r} and {decay!r}")
    if rule not in get_args(Rule):
        raise SettingsError(f"rule must be one of {get_args(Rule)}, not {rule!r}")
    if rule == "lord":
        return _apply_lord(values, rate, decay)
    return apply_storey(values, rate) if rule == "storey" else apply_benjamini_hochberg(values, rate)


def _apply_lord(values: np.ndarray, rate: float, decay: float) -> np.ndarray:
    mask, test_numbers, count = np.zeros(values.size, bool), np.empty(values.size, np.int64), 0
    history_size = math.ceil(math.log(_MIN_WEIGHT, decay))
    for test_number, value in enumerate(values.tolist(), 1):
        if value <= compute_lord_level(rate, decay, test_number, test_numbers[max(count - history_size, 0) : count]):
            mask[test_number - 1], test_numbers[count] = True, test_number
            count += 1
    return mask


@dataclass(eq=False, repr=False)
class ConformalDetector(OutlierDetector):
    """Fits a detector on part of the training rows, and calibrates its scores on the rest.

    Anomalies among the training rows do not void the guarantee, but they mask similar anomalies. No p-value is below
    1 / (calibration rows + 1), so with fewer than 1 / `alpha` calibration rows there are no outliers.

    Args:
        detector: Any scikit-learn or PyOD detector, or a pipeline that ends in one; by default the isolation forest.
        alpha: `predict` classifies a row as an outlier if its p-value, with conservative ties, is at most this.
        calibration_share: The fraction of the training rows that is held out for calibration.
        ties, risk: As for the function `p_values`.
        random_state: The seed of the split, of randomised ties, and of a `detector` without its own seed.

    >>> rows = np.random.default_rng(0).normal(size=(398, 2))
    >>> detector = ConformalDetector(random_state=0).fit(rows)
    >>> detector.p_values([[6.0, 6.0]])
    array([0.005])
    >>> detector.discoveries([[0.0, 0.0], [6.0, 6.0]], rate=0.1)
    array([False,  True])
    """

    detector: Any = None
    _: KW_ONLY
    alpha: float = 0.05
    calibration_share: float = 0.5
    ties: Ties = "conservative"
    risk: float | None = None
    random_state: Seed = None

    def _fit_model(self, data: np.ndarray, y: Any) -> float:
        check_positive(self, "alpha", "calibration_share", maximum=0.99)
        check_choice(self, "ties", get_args(Ties))
        if len(data) < 2:
            raise InputError("X has 1 sample, but training and calibration require at least 2")
        seed = resolve_seed(self.random_state)
        calibration_size = np.clip(round(self.calibration_share * len(data)), 1, len(data) - 1)
        calibration, training = np.split(np.random.default_rng(seed).permutation(data), [calibration_size])
        self.adapter_ = DetectorAdapter.fit(self.detector, training, seed)
        self.calibration_ = np.sort(self.adapter_.score_rows(calibration))
        return compute_conformal_threshold(self.calibration_, self.alpha, self.risk)

    def _score_rows(self, data: np.ndarray) -> np.ndarray:
        return self.adapter_.score_rows(data)

    def p_values(self, X: Any) -> np.ndarray:
        """Return the conformal p-value of each row of `X`."""
        scores = self.anomaly_score(X)  # first, since it checks that the detector is fitted
        return p_values(self.calibration_, scores, self.ties, self.risk, self.random_state)

    def discoveries(
        self, X: Any, rate: float = 0.1, rule: Rule = "benjamini_hochberg", decay: float = 0.99
    ) -> np.ndarray:
        """Return a mask of the anomalies in `X`. `rate`, `rule` and `decay` are as for the function `discoveries`."""
        return discoveries(self.p_values(X), rate, rule, decay)
