"""Unit suffixes as dashboards and loggers print them, each with its factor to the unprefixed unit.

Grafana picks a prefix or a time unit for each cell by its magnitude, so one column can hold `950 ms` and `1.20 s`.
"""

import re
from unicodedata import normalize

_CURRENCY_SYMBOLS = "$€£¥₹₽₴₩₺₪₲฿"
_CURRENCY_CODES = ("R$", "CHF", "PLN", "czk", "Rp", "RM", "PHP", "CFP", "USD", "EUR", "GBP", "mBTC", "μBTC")
CURRENCY_PATTERN = "|".join(map(re.escape, [*_CURRENCY_CODES, *_CURRENCY_SYMBOLS, "\N{MICRO SIGN}BTC"]))
_CURRENCY_SUFFIXES = (*_CURRENCY_SYMBOLS, *_CURRENCY_CODES, "kr", "đ")
_TIME_UNIT_NAMES = {
    "ns": 1e-9,
    "μs us": 1e-6,
    "ms msec millisecond milliseconds": 1e-3,
    "s sec secs second seconds": 1,
    "min mins minute minutes": 60,
    "h hr hrs hour hours": 3_600,
    "d day days": 86_400,
    "week weeks": 604_800,
    "month months": 2_592_000,
    "year years": 31_536_000,
}
_SECONDS = {name: seconds for names, seconds in _TIME_UNIT_NAMES.items() for name in names.split()}
_SECONDS_IN_DURATION = _SECONDS | {"m": 60}  # alone, `m` is metres
_SI_PREFIXES = {
    **{prefix: 1000.0**-power for power, prefix in enumerate("mμnpf", 1)},
    **{prefix: 1000.0**power for power, prefix in enumerate("kMGTPEZY", 1)},
    "": 1.0,
    "K": 1e3,
    "u": 1e-6,
}
_BINARY_PREFIXES = {f"{prefix}i": 1024.0**power for power, prefix in enumerate("KMGTPEZY", 1)}
_COUNT_SUFFIXES = {"K": 1e3, "k": 1e3, "M": 1e6, "B": 1e9, "T": 1e12}
_SHORT_SUFFIXES = {
    suffix: 1000.0**power for power, suffix in enumerate(("Mil", "Bil", "Tri", "Quadr", "Quint", "Sext", "Sept"), 2)
}
_SI_UNITS = "B b bit bps W Wh W-Min VA VAr var A Ah V J eV Ω F H Lm N Nm g m L l bar Pa Hz FLOPS Bq Ci Gy Sv rad rem R"
_SI_RATE_UNITS = "b p C mol req ops"  # only before a slash, as in `kp/s` for packets
_UNSCALED_UNITS = (
    "% %H ‰ ° °C °F C dB dBm px ppm ppb grad arcmin arcsec m2 ft2 mi2 ac ha gpm cms cfs cfm lux lx lb lbs in ft mi "
    '"Hg inHg mmHg psi rpm mph km/h kn m3 Nm3 dm3 gal bytes iops'
)
_FACTORS = {
    **{prefix + unit: factor for prefix, factor in _SI_PREFIXES.items() for unit in _SI_UNITS.split()},
    **{prefix + unit: factor for prefix, factor in _BINARY_PREFIXES.items() for unit in ("", "B", "b", "bit")},
    **{prefix: factor for prefix, factor in _SI_PREFIXES.items() if prefix in tuple("kKMGTPμn")},
    **dict.fromkeys([*_UNSCALED_UNITS.split(), *_CURRENCY_SUFFIXES], 1.0),
    "cm": 1e-2,
    "hPa": 1e2,
    "t": 1e6,
    "ksi": 1e3,
    "Mpsi": 1e6,
    **_SHORT_SUFFIXES,
    **_SECONDS,
}
del _FACTORS["mb"], _FACTORS["mbit"], _FACTORS["mbps"]  # typed by hand, these mean mega and not milli
_RATE_FACTORS = {prefix + unit: factor for prefix, factor in _SI_PREFIXES.items() for unit in _SI_RATE_UNITS.split()}
# Other single letters directly after digits are usually names: 5G, 2B, 12A.
_UNSPACED_LETTERS = "kKMTshd"
_RATE = re.compile(r"([^\s\d/]+)/[^\s\d/]+[23]?")
_TIME_UNITS = "|".join(sorted([*_SECONDS_IN_DURATION, "\N{MICRO SIGN}s"], key=len, reverse=True))
_DURATION_TERM = rf"([0-9]{{1,16}}(?:\.[0-9]{{1,16}})?) ?({_TIME_UNITS})"
_CLOCK_DURATION = re.compile(r"([0-9]{1,9}) d ([0-9]{2}):([0-9]{2}):([0-9]{2})")
DURATION_PATTERN = rf"^{_DURATION_TERM}(?:[ ,:]{{0,2}}{_DURATION_TERM}){{1,7}}$|^{_CLOCK_DURATION.pattern}$"


def get_unit_factor(suffix: str, has_currency_prefix: bool = False) -> float | None:
    """Return the factor of `suffix`, the text after a number with any leading space; None for an unknown unit."""
    suffix = normalize("NFKC", suffix)
    unit = suffix.strip()
    if has_currency_prefix:
        return _COUNT_SUFFIXES.get(unit) if unit else 1.0
    if len(suffix) == 1 and suffix.isascii() and suffix.isalpha() and suffix not in _UNSPACED_LETTERS:
        return None
    if (factor := _get_simple_factor(unit)) is not None:
        return factor
    # A count suffix before the unit: `1.2K ops/s`, `3.4Mkr`.
    is_counted = unit[:1] in _COUNT_SUFFIXES and (unit[1:2] == " " or unit[1:] in _CURRENCY_SUFFIXES)
    if is_counted and (factor := _get_simple_factor(unit[1:].strip())) is not None:
        return _COUNT_SUFFIXES[unit[0]] * factor
    return None


def _get_simple_factor(unit: str) -> float | None:
    if unit not in _FACTORS and (rate := _RATE.fullmatch(unit)):
        return _FACTORS.get(rate[1], _RATE_FACTORS.get(rate[1], 1.0))
    return _FACTORS.get(unit)


def parse_duration(text: str) -> float:
    """Convert a match of `DURATION_PATTERN` to seconds: `1 hour, 5 minutes`, `01m:30s`, `1m30s` or `2 d 03:04:05`."""
    if clock := _CLOCK_DURATION.fullmatch(text):
        text = "{}d {}h {}m {}s".format(*clock.groups())
    terms = re.findall(_DURATION_TERM, normalize("NFKC", text))
    return sum(float(number) * _SECONDS_IN_DURATION[unit] for number, unit in terms)
