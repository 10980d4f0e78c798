"""Loads the settings. In order of precedence: flags, `WINDTHROW_*` environment variables, and a TOML file."""

import json
import logging
import os
import tomllib
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_origin

from windthrow.errors import SettingsError
from windthrow.settings.base import wrap_string
from windthrow.settings.detector import DetectorSettings
from windthrow.settings.inputs import InputSettings
from windthrow.settings.service import ServiceSettings

ENV_PREFIX = "WINDTHROW_"

log = logging.getLogger(__name__)


class ScanSettings(InputSettings, DetectorSettings):
    """All settings that determine the verdicts for an input."""


class Settings(ScanSettings, ServiceSettings):
    """Every setting of Windthrow."""


def load_settings(config: Path | None = None, assignments: Sequence[str] | None = None, **flags: Any) -> Settings:
    """A flag that is None or an empty list is unset. `assignments` are more flags, in the form `name=value`."""
    file_values = _read_toml_file(config) if config else {}
    return Settings.from_mapping(file_values | _read_environment() | _parse_flags(assignments, flags))


def load_topic_settings(
    topic: str | None, config: Path | None, assignments: Sequence[str] | None, **flags: Any
) -> Settings:
    """Return the service's settings for `topic`, or for its only topic. Here flags also override the topic's table."""
    settings = load_settings(config, assignments, **flags)
    if topic is None and len(settings.input_topics) != 1:
        return settings
    settings = settings.get_topic_settings(topic or settings.input_topics[0])
    return settings.override_values(_parse_flags(assignments, flags))


def _parse_flags(assignments: Sequence[str] | None, flags: dict[str, Any]) -> dict[str, Any]:
    for assignment in assignments or ():
        name, separator, text = assignment.partition("=")
        if not separator:
            raise SettingsError("--set takes NAME=VALUE")
        flags[name.strip().replace("-", "_")] = text.strip()
    return {name: _parse_flag_value(name, value) for name, value in flags.items() if value is not None and value != []}


def _read_toml_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"cannot read the settings file {path}: {error.strerror}") from None
    except UnicodeError:
        raise SettingsError(f"the settings file {path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f"the settings file {path} is not valid TOML: {error}") from None


def _read_environment() -> dict[str, Any]:
    values = {}
    for variable, text in os.environ.items():
        if not variable.startswith(ENV_PREFIX) or not text:
            continue
        name = variable.removeprefix(ENV_PREFIX).lower()
        if name in Settings.model_fields:
            values[name] = _parse_flag_value(name, text)
        # Kubernetes sets variables such as WINDTHROW_SERVICE_HOST automatically, so an unknown one cannot be an error.
        elif similar := get_close_matches(name, Settings.model_fields, n=1, cutoff=0.8):
            log.warning("%s is not a setting (did you mean %s?)", variable, ENV_PREFIX + similar[0].upper())
    return values


def _parse_flag_value(name: str, value: Any) -> Any:
    """For a list setting, `value` may be comma-separated or JSON. For a table it may be JSON."""
    field = Settings.model_fields.get(name)
    container = get_origin(field.annotation) if field else None
    if container not in (tuple, list, dict):
        return value
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return json.loads(value)
        except ValueError, RecursionError:
            raise SettingsError(f"bad setting '{name}': not valid JSON") from None
    texts = wrap_string(value)
    if container is dict or not all(isinstance(text, str) for text in texts):
        return value
    return [part.strip() for text in texts for part in text.split(",") if part.strip()]
