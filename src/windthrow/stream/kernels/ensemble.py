"""A record's score: the member scores normalised and combined, with the evidence of its fields' residuals."""

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.scoring.combining import MAXIMUM, combine_scores
from windthrow.stream.kernels.config import BLEND, CORRELATION, DENSITY, FOREST, TAIL
from windthrow.stream.state.layout import FORECAST

_ACTIVE, _RUNNING = 0, 1
# A member's centre and spread are moving averages over this span, of scores clipped to this many spreads. The long span
# keeps calibration valid, and keeps a long incident from shifting the scale.
_SCALE_SPAN, _SCALE_CLIP = 16_384, 4.0
# A new model changes quickly, so the span is at most `scored_count` over this. A series must span its cycles.
_SPAN_DIVISOR, _SERIAL_SPAN_DIVISOR = 16, 2
# On discrete data most distances are 0. This floor, in the members' own units, keeps the spread positive.
_MIN_SPREAD = 0.02

# Scores saturate here, because distances detect anomalies well but rank them poorly.
_SATURATION = 4.0
# The forest ranks them better, so among independent records this share of its score above this threshold is added.
_FOREST_SHARE, _FOREST_THRESHOLD = 0.5, 3.0
# Plain distance is best for independent records, and whitened distance for series. The other is down-weighted.
_OTHER_DISTANCE_WEIGHT = 0.7
# A series' score is a moving average with this weight. Its anomalies tend to persist, so an exceeded limit raises the
# average to its cap.
_SMOOTHING_WEIGHT, _MAX_SMOOTHED_SCORE = 0.125, 100.0
# The fields' evidence is added with this weight, and saturates here. It rises at once, and decays by this share.
_EVIDENCE_WEIGHT, _MAX_EVIDENCE, _EVIDENCE_DECAY = 10.0, 100.0, 0.35
# Independent records get no boost if their key has had more recent bursts of outliers than this.
_MAX_BOOSTED_BURSTS = 3.0
# Outliers this many records apart are separate bursts, and their count halves over this many records.
_BURST_PAUSE, _BURST_SPAN = 16, 1024
# The weight of the ensemble's score in the ordering of boosted records.
_TIE_BREAK = 0.1


@no_alloc_kernel
def update_member_scales(key: np.void, config: np.void, scoring: np.void) -> None:
    key["scored_count"] += 1
    divisor = _SERIAL_SPAN_DIVISOR if key["is_serial"] else _SPAN_DIVISOR
    weight = 1 / min(1 + key["scored_count"] / divisor, _SCALE_SPAN)
    centres, spreads = key["member_centres"][_RUNNING], key["member_spreads"][_RUNNING]
    for member in range(config["member_count"]):
        score = scoring["member_scores"][member]
        if not np.isfinite(score):
            continue
        if spreads[member] == 0:
            centres[member], spreads[member] = score, max(abs(score) / 4, _MIN_SPREAD)
        limit = _SCALE_CLIP * max(spreads[member], _MIN_SPREAD)
        excess = min(max(score - centres[member], -limit), limit)
        centres[member] += weight * excess
        spreads[member] = max(spreads[member] + weight * (abs(excess) - spreads[member]), 1e-9)


@no_alloc_kernel
def apply_member_scales(key: np.void, config: np.void) -> None:
    for member in range(config["member_count"]):
        key["member_centres"][_ACTIVE, member] = key["member_centres"][_RUNNING, member]
        key["member_spreads"][_ACTIVE, member] = key["member_spreads"][_RUNNING, member]


@no_alloc_kernel
def _weight_members(key: np.void, config: np.void, scores: np.ndarray) -> float:
    """Weight `scores` in place for the default blend. Return the forest's bonus, which is added to their maximum."""
    excess = scores[FOREST] - _FOREST_THRESHOLD
    for member in range(len(scores)):
        scores[member] *= config["member_weights"][member]
    if key["varying_count"] > 1:
        scores[DENSITY if key["is_serial"] else CORRELATION] *= _OTHER_DISTANCE_WEIGHT
    return _FOREST_SHARE * excess if excess > 0 and key["varying_count"] > 1 and not key["is_serial"] else 0.0


@no_alloc_kernel
def combine_members(key: np.void, config: np.void, scoring: np.void) -> float:
    """The combined score: 0 for a typical record, and 1 for a record about one spread above that."""
    scores = scoring["weighted_scores"][: config["member_count"]]
    for member in range(len(scores)):
        spread = key["member_spreads"][_ACTIVE, member]
        excess = scoring["member_scores"][member] - key["member_centres"][_ACTIVE, member]
        scores[member] = excess / max(spread, _MIN_SPREAD) if config["member_weights"][member] and spread else np.nan
    is_blend = config["combine"] == BLEND
    bonus = _weight_members(key, config, scores) if is_blend else 0.0
    rule = MAXIMUM if is_blend else config["combine"]
    score = combine_scores(scores, rule, config["combine_percentile"], config["combine_top"])
    score = 0.0 if np.isnan(score) else min(max(score, -1e30), 1e30)
    if key["is_serial"]:
        score = key["smoothed_score"] + _SMOOTHING_WEIGHT * (score - key["smoothed_score"])
        key["smoothed_score"] = min(score, _MAX_SMOOTHED_SCORE)
    return score / (1 + max(score, 0.0) / _SATURATION) + bonus


@no_alloc_kernel
def _count_recent_bursts(key: np.void) -> float:
    return key["burst_count"] / (1 + (key["record_count"] - key["last_outlier"]) / _BURST_SPAN)


@no_alloc_kernel
def count_outlier(key: np.void) -> bool:
    """Return whether the current record, an outlier, starts a burst."""
    starts_burst = key["record_count"] - key["last_outlier"] >= _BURST_PAUSE
    if starts_burst:
        key["burst_count"] = 1 + _count_recent_bursts(key)
    key["last_outlier"] = key["record_count"]
    return starts_burst


@no_alloc_kernel
def _add_field_evidence(key: np.void, reading: np.void, score: float) -> float:
    evidence = max(reading["max_evidence"], min(reading["max_ratio"], 1.0))
    if key["varying_count"] < 2:
        evidence = evidence / (1 + evidence / _MAX_EVIDENCE)
    else:  # among several fields one often deviates alone, so the greatest saturates early and the breadth counts
        evidence = evidence / (1 + evidence) / 2 + 2 * reading["breadth"]
    key["held_evidence"] = max(evidence, key["held_evidence"] + _EVIDENCE_DECAY * (evidence - key["held_evidence"]))
    if reading["max_ratio"]:
        key["smoothed_score"] = _MAX_SMOOTHED_SCORE
    return score + _EVIDENCE_WEIGHT * key["held_evidence"]


@no_alloc_kernel
def add_tail_evidence(key: np.void, config: np.void, workspace: np.void, score: float) -> float:
    """Add the fields' residuals to the `score` of a series. Raise a record that exceeds a limit to candidate level."""
    reading, scoring, ratio = workspace["reading"], workspace["scoring"], workspace["reading"]["max_ratio"]
    if not config["member_weights"][TAIL]:
        return score
    is_univariate = key["varying_count"] < 2
    if key["is_serial"] or (is_univariate and workspace["moment"]["is_timed"] and config["contexts"][FORECAST]):
        score = _add_field_evidence(key, reading, score)
    # A series passes through the gaps between its modes too often for that to count.
    joint_ratio = max(scoring["joint_ratio"], 1.0 if scoring["gap_feature"] >= 0 and not key["is_serial"] else 0.0)
    if not (ratio or joint_ratio):
        return score
    order = 1 - 1 / max(ratio, joint_ratio) + _TIE_BREAK * min(max(score, 0.0), _SATURATION)
    if is_univariate:
        score = max(score, _SATURATION + order)
    elif not key["is_serial"]:
        # With many independent fields, normal records often exceed some limit, so the boost is minimal.
        score += np.log(max(reading["max_varying_ratio"], joint_ratio, 1.0))
        if _count_recent_bursts(key) > _MAX_BOOSTED_BURSTS:
            return score
    return max(score, key["candidate_score"] + _TIE_BREAK * order)
