"""Formats the output of `windthrow init`: the input's description and the settings file."""

from typing import Any

import tomli_w
from pydantic import BaseModel, SecretStr

from windthrow.inputs.text import escape_unprintable
from windthrow.scanning.input_profile import InputProfile
from windthrow.settings.loading import ENV_PREFIX, Settings

_MAX_LISTED_FIELDS = 30
_KIND_TEXTS = {"ignored": "not scored (an id or a timestamp)", "undecided": "too few records to tell"}


def describe_profile(source_name: str, profile: InputProfile, settings: Settings) -> list[str]:
    counts, key_count = profile.counts, len(profile.keys)
    rejected = f" ({counts.dead_letters:,} could not be scored)" if counts.dead_letters else ""
    key_size, total_size = _format_size(profile.bytes_per_key), _format_size(profile.bytes_per_key * key_count)
    time_source = "the format's own" if profile.has_times else "none, so there are no seasons"
    lines = [
        f"Sampled {counts.input_rows:,} records of {source_name}{rejected}.",
        "",
        f"format  {settings.format if settings.format != 'json' else 'plain records'}",
        f"key     {_describe_key(profile, settings)}",
        f"time    {profile.time_field or time_source}",
        f"memory  {key_size} for a warm key, so {total_size} for the sample's {key_count:,}",
        f"fields  {len(profile.field_kinds):,}",
    ]
    listed_fields = list(profile.field_kinds.items())[:_MAX_LISTED_FIELDS]
    width = min(40, max((len(field) for field, _ in listed_fields), default=0))
    lines += [f"  {field:{width}}  {_KIND_TEXTS.get(kind, kind)}" for field, kind in listed_fields]
    if len(profile.field_kinds) > len(listed_fields):
        lines.append(f"  and {len(profile.field_kinds) - len(listed_fields):,} more")
    return list(map(escape_unprintable, lines))


def render_settings_file(source_name: str, profile: InputProfile, settings: Settings) -> str:
    values = settings.model_dump(mode="json", include=settings.model_fields_set, exclude_none=True)
    # The values in `topics` are not validated yet, so a secret among them has no type that marks it.
    omitted = [setting for setting in values if setting == "topics" or _contains_secret(getattr(settings, setting))]
    example_key, example_time = list(profile.key_candidates)[:1] or ["host"], profile.time_field or "timestamp"
    examples = {
        "key": ("The fields that name a series. Each series has its own model.", example_key),
        "time": ("The field that holds event time, which gives daily and weekly seasons.", example_time),
        "ignore": ("Fields or patterns not to score, such as labels.", ["debug.*"]),
        "alpha": ("The share of normal records that are examined as candidates. Lower is quieter.", settings.alpha),
    }
    if array_field := next((field.split(".0.")[0] for field in profile.field_kinds if ".0." in field), None):
        examples["unnest"] = ("Make each item of this array a record of its own.", array_field)
    lines = [
        _format_comment(f"Windthrow's settings for {source_name}. Flags and {ENV_PREFIX}* variables override them.")
    ]
    for setting in omitted:
        lines.append(_format_comment(f"{setting} is left out of this file: give it as {ENV_PREFIX}{setting.upper()}."))
    for setting, (comment, example) in examples.items():
        assignment = tomli_w.dumps({setting: values.get(setting, example)})
        lines += ["\n", _format_comment(comment)]
        lines += [assignment] if setting in values else [_format_comment(_join_lines(assignment))]
    # Last, because a TOML table captures every key after it.
    other_values = {setting: value for setting, value in values.items() if setting not in (*examples, *omitted)}
    return "".join([*lines, "\n" * bool(other_values), tomli_w.dumps(other_values)])


def _contains_secret(value: Any) -> bool:
    if isinstance(value, (dict, BaseModel)):
        value = list(dict(value).values())
    return any(map(_contains_secret, value)) if isinstance(value, (list, tuple)) else isinstance(value, SecretStr)


def _format_comment(text: str) -> str:
    return f"# {escape_unprintable(text)}\n"


def _join_lines(assignment: str) -> str:
    """Put a one-item array on one line, so that removing one `#` enables the setting."""
    return "".join(line.strip() for line in assignment.split("\n")).replace('",]', '"]')


def _describe_key(profile: InputProfile, settings: Settings) -> str:
    if profile.keys == [""]:
        candidates = ", ".join(f"{name} ({count:,} values)" for name, count in list(profile.key_candidates.items())[:5])
        return "none, so all records are one series" + (f"; --key could be {candidates}" if candidates else "")
    uses_message_key = settings.format in ("json", "connect", "schema-registry")
    source = ", ".join(settings.key) or ("the message key" if uses_message_key else "the format's own")
    return f"{source}, such as {next(filter(None, profile.keys))[:100]}"


def _format_size(byte_count: int) -> str:
    unit, scale = next(pair for pair in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3), ("bytes", 0)) if byte_count >= pair[1])
    return f"{byte_count / (scale or 1):.3g} {unit}"
