"""Categorical fields: the signal is a value's rarity, and an unseen value is evidence if the value set is stable."""

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.stream.kernels.results import IS_CATEGORY, IS_IDENTIFIER, add_notice
from windthrow.stream.state.layout import CATEGORY, MAX_CATEGORIES

# A field with a greater share of unseen values is an identifier.
_IDENTIFIER_SHARE = 0.2
# The value set is stable below this share of unseen values, after enough values to include the common ones.
_STABLE_SHARE = 0.004
_STABLE_COUNT = 128
_UNSEEN_SPAN = 1024
# Counts are halved at this total, so that shares track slow drift and float32 increments stay exact.
_MAX_TOTAL_COUNT = 16_384
_UNSEEN_RATIO = 4.0


@no_alloc_kernel
def count_category(field: np.void, code: float) -> float:
    """Increment the count of `code`, and return its previous count. A full table evicts its rarest value."""
    codes, counts = field["table_values"], field["table_weights"]
    if field["category_total"] >= _MAX_TOTAL_COUNT:
        field["category_total"] //= 2
        for index in range(MAX_CATEGORIES):
            counts[index] = np.ceil(counts[index] / 2)
    field["category_total"] += 1
    rarest_index = 0
    for index in range(MAX_CATEGORIES):
        if counts[index] < counts[rarest_index]:
            rarest_index = index
        if counts[index] == 0:
            break
        if codes[index] == code:
            counts[index] += 1
            return counts[index] - 1
    codes[rarest_index], counts[rarest_index] = code, 1
    return 0.0


@no_alloc_kernel
def compute_rarity(field: np.void, count: float) -> float:
    return 1 - np.sqrt(count / field["category_total"])


@no_alloc_kernel
def read_category(field: np.void, workspace: np.void) -> None:
    count = count_category(field, field["cell"])
    unseen_share = field["unseen_share"]
    field["unseen_share"] += ((count == 0) - unseen_share) / min(field["value_count"], _UNSEEN_SPAN)
    if unseen_share < _IDENTIFIER_SHARE:
        field["signal"] = compute_rarity(field, count)
    if field["value_count"] == _STABLE_COUNT:
        add_notice(workspace, field["name_hash"], IS_CATEGORY if unseen_share < _IDENTIFIER_SHARE else IS_IDENTIFIER)
    if count == 0 and unseen_share < _STABLE_SHARE and field["value_count"] > _STABLE_COUNT:
        field["reason"], field["deviation_ratio"] = CATEGORY, _UNSEEN_RATIO
        field["expected_low"] = field["expected_high"] = np.nan
