"""Settings that decide verdicts."""

import hashlib
import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from windthrow.settings.base import Zone
from windthrow.settings.plugins import MethodSettings
from windthrow.settings.rules import Rule
from windthrow.settings.spans import Span

Context = Literal["daily", "weekly", "forecast", "averages", "volatility", "frozen"]
ErrorControl = Literal["alpha", "bh", "lord"]
Probability = Annotated[float, Field(gt=0, lt=1)]

MAX_WINDOW = 16_384
MAX_SHINGLE = 16


class DetectorSettings(MethodSettings):
    seed: int = Field(0, ge=0, lt=2**63)
    """Mixed with each key's hash to seed its random choices."""

    window: int = Field(1024, ge=64, le=MAX_WINDOW)
    """How many of a key's latest records its forest is grown on."""
    stride: Span = 1024
    """The span between rebuilds of a key's model: records, or a duration. A new key rebuilds more often."""
    memory: Span = 32_768
    """The span over which a key keeps its long mean, its range and a sample of its rows: records, or a duration."""
    trees: int = Field(32, ge=1, le=1024)
    """Trees in a key's forest."""
    sample_size: int = Field(128, ge=4, le=512)
    """Rows that each tree is grown on."""
    extension_level: int = Field(0, ge=0, le=63)
    """0 cuts along the axes; k cuts along hyperplanes through k + 1 fields, or all that the key has."""
    combine: Literal["blend", "maximum", "mean", "median", "percentile", "top_mean"] = "blend"
    """How the members' scores become one."""
    combine_percentile: float = Field(75, ge=0, le=100)
    """For the `percentile` rule."""
    combine_top: int = Field(2, ge=1)
    """How many of the highest members the `top_mean` rule takes."""

    context: tuple[Context, ...] = ("daily", "weekly", "forecast", "averages", "volatility", "frozen")
    """The ways in which a field is compared with its own past, besides its range. Empty for independent records."""
    shingle: int = Field(1, ge=1, le=MAX_SHINGLE)
    """How many consecutive values of each field the model sees at once."""
    smoothing: Literal["auto", "on", "off"] = "auto"
    """Whether the score carries over from record to record. `auto`: for keys whose records depend on earlier ones."""
    timezone: Zone = "UTC"
    """The zone of times that state none, and of daily and weekly seasons."""

    alpha: Probability = 0.01
    """A record is a candidate when its p-value is at most this."""
    calibration_size: int = Field(2048, ge=16, le=1_000_000)
    """How many scores a key's p-values are ranked among."""
    calibration: Literal["rolling", "split"] = "rolling"
    """`split` holds out every other record and rescores those after each rebuild, for exact p-values."""
    calibration_risk: float = Field(0.1, ge=0, lt=1)
    """With `split`: the chance of a calibration set for which the p-values fail. 0 gives marginal p-values."""
    error_control: ErrorControl = "alpha"
    """What makes a candidate: `alpha` for each record, or `fdr` by Benjamini-Hochberg or memory-decay LORD."""
    fdr: Probability = 0.1
    """The false discovery rate that `bh` and `lord` hold."""
    fdr_block: int = Field(200, ge=1)
    """`bh` holds its rate over each block of this many records of a key."""
    fdr_decay: Probability = 0.99
    """`lord` forgets discoveries by this factor a record."""
    alert_budget: int | None = Field(None, ge=1)
    """The most alerts for a key in a day. It also lowers alpha until a day's false candidates fit in it."""

    false_incidents_per_week: float = Field(0.02, ge=1e-6, le=1000)
    """The rate of incidents per healthy key that the limits aim at. Higher is more sensitive."""
    gap: float = Field(0.25, ge=0, le=10)
    """Scales how far beyond the trusted values a value must lie to be verified. Lower is more sensitive."""
    min_density_ratio: float = Field(1.5, ge=0)
    """A record whose fields are each in range must be this many times as isolated as its trusted neighbours."""

    resolve_after: Span = "20m"
    """An incident resolves after this long back to normal: records, or a duration (32 records without event time)."""
    new_normal_after: Span = "1d"
    """A change that lasts this long becomes normal: records, or a duration (400 records without event time)."""
    rules: tuple[Rule, ...] = ()
    """What operators know about keys and fields. Later rules override earlier ones."""

    @model_validator(mode="after")
    def _check_calibration_size(self) -> Self:
        level, source = {
            "alpha": (self.alpha, f"alpha {self.alpha}"),
            "bh": (self.fdr / self.fdr_block, f"fdr {self.fdr} over {self.fdr_block} records"),
            # Half of LORD's rate is reserved as a floor for its threshold.
            "lord": (self.fdr * (1 - self.fdr_decay) / 2, f"fdr {self.fdr} with fdr_decay {self.fdr_decay}"),
        }[self.error_control]
        if self.calibration == "split" and self.calibration_risk:
            min_size = 2 * math.ceil(math.log(self.calibration_risk) / math.log1p(-level))
        else:
            min_size = math.ceil(round(1 / level, 6)) - 1
        if min_size > self.calibration_size:
            raise ValueError(f"{source} needs a calibration_size of at least {min_size}, not {self.calibration_size}")
        return self

    def compute_fingerprint(self) -> str:
        """A hash of all settings that affect verdicts."""
        text = self.model_dump_json(include=set(DetectorSettings.model_fields))
        return hashlib.sha256(text.encode()).hexdigest()[:16]
