"""Reads passwords, tokens and other secrets that the settings give directly or as a file."""

from pathlib import Path

from pydantic import SecretStr

from windthrow.errors import SettingsError


def read_secret(path: Path) -> str:
    """Return the text of `path`, without a byte order mark or surrounding whitespace. No error message quotes it."""
    try:
        return path.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise SettingsError(f"cannot read {path}: it is not UTF-8 text") from None


def resolve_secret(value: SecretStr | None, path: Path | None) -> str:
    """Return the secret in `path` if that is set, else `value`, else the empty string."""
    if path:
        return read_secret(path)
    return value.get_secret_value() if value else ""
