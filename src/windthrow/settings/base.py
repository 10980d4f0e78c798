"""The base class of the settings models, and the validators that they share."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from windthrow.errors import SettingsError

URL_WITHOUT_CREDENTIALS = r"^https?://[^@\s]+$"


class SettingsModel(BaseModel):
    # Inputs are hidden because a rejected value may be a password.
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, hide_input_in_errors=True)

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`. Raises one `SettingsError` that names every invalid setting."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise SettingsError("; ".join(map(cls._format_error, error.errors()))) from None

    def override_values(self, values: Mapping[str, Any]) -> Self:
        """Return a validated copy with `values` in place of the current ones."""
        return self.from_mapping({**{name: getattr(self, name) for name in self.model_fields_set}, **values})

    @classmethod
    def _format_error(cls, error: Mapping[str, Any]) -> str:
        name = ".".join(map(str, error["loc"]))
        if error["type"] == "extra_forbidden":
            similar = get_close_matches(name, cls.model_fields, n=1)
            return f"unknown setting '{name}'" + (f" (did you mean '{similar[0]}'?)" if similar else "")
        reason = error["msg"].removeprefix("Value error, ")
        return f"bad setting '{name}': {reason}" if name else reason


def wrap_string(value: Any) -> Any:
    """Accept a single string for a list setting."""
    return [value] if isinstance(value, str) else value


def _validate_timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ValueError("not an IANA time zone such as Europe/Berlin") from None
    return name


Zone = Annotated[str, AfterValidator(_validate_timezone)]
