"""Settings that select the method for each stage of the detector."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, JsonValue, PlainSerializer, PlainValidator, WithJsonSchema, model_validator

from windthrow.errors import SettingsError
from windthrow.settings.base import SettingsModel

COMPILED_MEMBERS = ("forest", "tail", "density", "correlation")

# Batch methods that can score a new row against clean training rows.
NoveltyMethod = Literal[
    "isolation_forest",
    "pca_extended_forest",
    "local_outlier_factor",
    "neighbour_distance",
    "vd_lod",
    "polynomial_band",
    "conformal_majority",
    "one_class_pairs",
    "one_class_majority",
    "median_deviation",
    "quartile_fences",
]
# Batch methods that only split contaminated rows into inliers and outliers.
SplittingMethod = Literal[
    "smaller_cluster", "conformal_majority_fdr", "gaussian_mixture", "logistic_relabel", "kernel_mixture"
]

NOVELTY_METHODS: tuple[str, ...] = get_args(NoveltyMethod)
BATCH_METHODS: tuple[str, ...] = NOVELTY_METHODS + get_args(SplittingMethod)
_MEMBERS = COMPILED_MEMBERS + NOVELTY_METHODS
RIVER_PREFIX = "river."
_RIVER_NAME = r"^river\.[A-Z]\w*$"


class RiverObject(str):
    """The name of a river detector that was passed as an object. The string holds only its class name."""

    detector: Any


def _validate_member(value: Any) -> str:
    if hasattr(value, "score_one") and hasattr(value, "learn_one"):
        member = RiverObject(RIVER_PREFIX + type(value).__name__)
        member.detector = value
        return member
    if isinstance(value, RiverObject) or value in _MEMBERS or re.match(_RIVER_NAME, str(value)):
        return value
    raise ValueError(f"a member is one of {', '.join(_MEMBERS)}, or river.NAME for a river detector")


Member = Annotated[
    str,
    PlainValidator(_validate_member),
    PlainSerializer(str, return_type=str),
    WithJsonSchema({"type": "string", "anyOf": [{"enum": [*_MEMBERS]}, {"pattern": _RIVER_NAME}]}),
]


class MethodSettings(SettingsModel):
    members: tuple[Member, ...] = Field(COMPILED_MEMBERS, min_length=1)
    """The scores that make up the ensemble. Those beyond the default four run in Python, and are far slower."""
    labeller: Literal["trim", "two_means", NoveltyMethod, SplittingMethod] = "trim"
    """How the window is pseudo-labelled. `two_means` is for streams with a steady 5-10% of outliers."""
    verification: Literal["density", "none", NoveltyMethod] = "density"
    """`none` makes every candidate an alert. A batch method has to agree as well as the density test."""
    step: Literal["none", "pca", "low_rank"] = "none"
    """Reduces the rows before any batch method among the members, labeller and verification sees them."""
    method_parameters: dict[str, dict[str, JsonValue]] = Field(default_factory=dict)
    """Parameters for the batch methods, river detectors and step in use, by their names."""

    @property
    def python_members(self) -> list[str]:
        return [member for member in self.members if member not in COMPILED_MEMBERS]

    def require_saveable(self) -> None:
        """Raise `SettingsError` if the state of a member cannot be saved."""
        if member := next((member for member in self.members if member.startswith(RIVER_PREFIX)), None):
            raise SettingsError(f"the state of the member {member} cannot be saved, so it works only in a plain scan")

    @model_validator(mode="after")
    def _reject_unused_options(self) -> Self:
        methods_in_use = {*self.python_members, *{self.labeller, self.verification}.intersection(BATCH_METHODS)}
        if self.step != "none" and methods_in_use.isdisjoint(BATCH_METHODS):
            raise ValueError(
                f"step '{self.step}' comes before a batch method; add one, such as isolation_forest, to members"
            )
        for name in self.method_parameters.keys() - methods_in_use - ({self.step} - {"none"}):
            raise ValueError(
                f"method_parameters names {name!r}, which is not a batch method, river detector or step in use"
            )
        return self
