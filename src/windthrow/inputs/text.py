"""Formats untrusted text for log messages, terminals and pages."""


def quote_value(value: object, max_length: int = 60) -> str:
    """Return `value` quoted for an error message, truncated to `max_length` and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= max_length else text[:max_length] + "...")


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def escape_unprintable(text: str) -> str:
    """Escape control characters and bidirectional overrides, so that terminals and pages do not interpret them."""
    return text if text.isprintable() else "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
