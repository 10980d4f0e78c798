"""Writes the `rules` setting into a key's fields, where the kernels read it."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from windthrow.settings.rules import Rule
from windthrow.stream.state.layout import Role

_ROLES = {
    "auto": Role.UNDECIDED,
    "gauge": Role.GAUGE,
    "counter": Role.COUNTER,
    "category": Role.CATEGORY,
    "ignore": Role.IGNORED,
}
_DIRECTIONS = {"both": 0, "up": 1, "down": -1}


def apply_rules(rules: Sequence[Rule], key: str, fields: np.ndarray, field_names: Mapping[int, str]) -> None:
    """A field whose `kind` changes has its role assigned again. Other changes keep its learned state."""
    key_rules = [rule for rule in rules if fnmatchcase(key, rule.key)]
    for field in fields:
        options: dict[str, Any] = {}
        for rule in key_rules:
            if fnmatchcase(field_names[field["name_hash"]], rule.field):
                options |= rule.model_dump(exclude_none=True)
        role = _ROLES[options.get("kind", "auto")]
        if role not in (field["rule"]["role"], field["role"]):
            field["role"] = field["value_count"] = 0
        field["rule"] = (
            options.get("min_deviation", 0),
            options.get("min_relative_deviation", 0),
            options.get("lower_bound", -np.inf),
            options.get("upper_bound", np.inf),
            _DIRECTIONS[options.get("direction", "both")],
            options.get("mute", False),
            role,
        )
