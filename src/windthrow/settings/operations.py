"""Settings for notifications, the live page and the metrics."""

import re
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from windthrow.settings.base import SettingsModel, wrap_string
from windthrow.settings.severity import Severity

# These make up an alert's identity in Alertmanager.
_RESERVED_LABELS = ("alertname", "group", "topic", "key", "incident")


def _validate_http_url[T: (str, SecretStr)](value: T) -> T:
    url = value.get_secret_value() if isinstance(value, SecretStr) else value
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool((parts.hostname or "").encode("idna")) and parts.port != 0
    except ValueError:  # its text may quote a part of a password
        is_valid = False
    if not is_valid or not re.fullmatch(r"[!-~]+", url):
        raise ValueError("not an http:// or https:// URL in ASCII, without spaces")
    return value


def _validate_label_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or name in _RESERVED_LABELS:
        raise ValueError(f"a label holds letters, digits and '_', and is none of {', '.join(_RESERVED_LABELS)}")
    return name


SecretUrl = Annotated[SecretStr, AfterValidator(_validate_http_url)]


class OperationsSettings(SettingsModel):
    alertmanager: Annotated[list[SecretUrl], BeforeValidator(wrap_string)] = Field(default_factory=list)
    """The URL of each Alertmanager, such as http://localhost:9093. It may contain a user and password."""
    alertmanager_token_file: Path | None = None
    """A file that contains a bearer token for them."""
    alertmanager_min_firing: float = Field(330, ge=0, le=86_400)
    """The minimum seconds that an incident fires. Keep it above Alertmanager's `group_wait` and `group_interval`."""
    webhook: SecretUrl | None = None
    """A URL that incidents are posted to as JSON. It may contain a user and password."""
    webhook_file: Path | None = None
    """A file that contains `webhook`."""
    webhook_token_file: Path | None = None
    """A file that contains a bearer token for it."""
    feed_ca_file: Path | None = None
    """The CA certificates (PEM) that verify Alertmanager and the webhook. By default, the system's."""
    feed_severity: Severity = "low"
    """An incident is sent once it has reached this severity."""
    feed_labels: dict[Annotated[str, AfterValidator(_validate_label_name)], str] = Field(default_factory=dict)
    """Labels added to every incident that is sent, for routing."""
    feed_resend_interval: float = Field(60, ge=0.1, le=86_400)
    """Seconds between resends of an open incident. It expires if five in a row are missed."""
    feed_backlog_age: float = Field(300, gt=0)
    """An incident found in records older than this many seconds is sent only if it is still open after catching up."""

    page: bool = True
    """Serve the live page, which shows keys and their values to any client that can reach the metrics port."""
    page_url: Annotated[str, AfterValidator(_validate_http_url)] | None = None
    """The external URL of that page. Incidents that are sent link to it."""
    page_history_mb: int = Field(64, ge=1, le=16_384)
    """Megabytes for the latest records of all keys, with their expected ranges, which the page's charts show."""
    top_keys: int = Field(20, ge=0, le=1000)
    """How many of each topic's highest-scoring keys have their score in /metrics."""

    @model_validator(mode="after")
    def _check_single_webhook(self) -> Self:
        if self.webhook and self.webhook_file:
            raise ValueError("give either webhook or webhook_file")
        return self
