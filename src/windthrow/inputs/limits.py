"""Size limits for one message. Each is far above real use, and bounds the work that a message can cause."""

MAX_MESSAGE_BYTES = 16 * 2**20  # brokers accept 1 MB by default, and a batch of metrics decompresses to ten times that
MAX_DEPTH = 32  # Kubernetes objects, the deepest in common use, reach about 12
MAX_RECORDS = 100_000  # an OpenTelemetry collector batches 8,192 points by default
MAX_VALUES = 20_000  # per record, including ignored ones; of these, `stream.batch.MAX_FIELDS` may be scored
MAX_NAME_LENGTH = 1_024  # characters in a field's dotted path
MAX_KEY_LENGTH = 8_192  # a Kubernetes series with all its labels has about 1,000

TOO_LARGE = f"larger than {MAX_MESSAGE_BYTES >> 20} MiB"
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
TOO_MANY_VALUES = f"a record has more than {MAX_VALUES:,} values"
NAME_TOO_LONG = f"a field's name is longer than {MAX_NAME_LENGTH:,} characters"
KEY_TOO_LONG = f"the key is longer than {MAX_KEY_LENGTH:,} characters"


class InvalidMessageError(ValueError):
    """Rejects one message, with the error's text as the reason. Decoding continues with the next message."""


def check_record_count(record_count: int) -> None:
    if record_count > MAX_RECORDS:
        raise InvalidMessageError(f"the message holds more than {MAX_RECORDS:,} records")
