"""Per-key and per-field overrides of how values are read and when they alert."""

from typing import Literal, Self

from pydantic import Field, model_validator

from windthrow.settings.base import SettingsModel


class Rule(SettingsModel):
    key: str = "*"
    """The keys that the rule applies to, as a shell-style pattern."""
    field: str = "*"
    """The fields that the rule applies to, as a shell-style pattern."""
    kind: Literal["auto", "gauge", "counter", "category", "ignore"] | None = None
    """How to read the field, overriding the kind inferred from its name and values."""
    direction: Literal["up", "down", "both"] | None = None
    """Alert only on values above, or below, the expected ones."""
    min_deviation: float | None = Field(None, ge=0)
    """Alert only this far from the midpoint of the expected range, in the field's units."""
    min_relative_deviation: float | None = Field(None, ge=0)
    """The same, as a fraction of that midpoint."""
    lower_bound: float | None = Field(None, allow_inf_nan=False)
    """A value below this always alerts. For a counter it bounds the rate."""
    upper_bound: float | None = Field(None, allow_inf_nan=False)
    """A value above this always alerts."""
    mute: bool | None = None
    """Score and learn, but never alert."""

    @model_validator(mode="after")
    def _check_bound_order(self) -> Self:
        if self.lower_bound is not None and self.upper_bound is not None and self.lower_bound > self.upper_bound:
            raise ValueError(f"lower_bound is above upper_bound: {self.lower_bound} > {self.upper_bound}")
        return self
