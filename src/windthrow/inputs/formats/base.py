"""The base class of all decoders. Each message produces rows, is rejected, or is skipped."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from windthrow.errors import WindthrowError
from windthrow.inputs.batch_builder import BatchBuilder
from windthrow.inputs.decoded import DecodedBatch, IndexedTexts
from windthrow.inputs.limits import MAX_MESSAGE_BYTES, TOO_LARGE, InvalidMessageError, check_record_count
from windthrow.settings.inputs import InputSettings
from windthrow.stream.batch import Kind


class RetryableDecodeError(WindthrowError):
    """A dependency of the decoder is unavailable. No message is rejected: the caller retries the whole call."""


class Decoder:
    keyed_by_payload = True
    """Whether a record's series key comes from its content rather than from the Kafka message key."""
    skips_empty_rows = False
    """Whether a record without a value is normal in this format, and so is not a dead letter."""
    default_ignore: tuple[str, ...] = ()
    """Patterns that are added to the setting `ignore`, unless `fields` is set."""

    def __init__(self, settings: InputSettings, topic: str | None = None) -> None:
        self.settings = settings
        ignore = settings.ignore + (() if settings.fields else self.default_ignore)
        self.builder = BatchBuilder(settings.model_copy(update={"ignore": ignore}), self.get_field_kind)

    def decode(self, values: Sequence[bytes | None], keys: Sequence[bytes | None]) -> DecodedBatch:
        messages: list[Any] = list(values) if all(values) else [value or b"" for value in values]
        oversized = []
        if max(map(len, messages), default=0) > MAX_MESSAGE_BYTES:
            reason = f"the message is {TOO_LARGE}"
            oversized = [(index, reason) for index, value in enumerate(messages) if len(value) > MAX_MESSAGE_BYTES]
            messages = [b"" if len(value) > MAX_MESSAGE_BYTES else value for value in messages]
        decoded = self.decode_messages(messages, keys).reject_messages(oversized)
        if self.skips_empty_rows:
            decoded = decoded.drop_empty_rows()
        indices = decoded.message_index
        decoded_count = int(np.count_nonzero(indices[1:] != indices[:-1])) + bool(len(indices))
        get_originals = lru_cache(1)(lambda index: self.parse_originals(messages[index]))
        return replace(
            decoded,
            skipped_count=len(messages) - decoded_count - len(decoded.rejected),
            get_original=lambda message_index, record_index: get_originals(message_index)[record_index],
        )

    def get_field_kind(self, name: str) -> Kind:
        return Kind.NUMBER

    def decode_messages(self, messages: list[bytes], keys: Sequence[bytes | None]) -> DecodedBatch:
        """Return the rows and rejections. A message with neither is counted as skipped."""
        raise NotImplementedError

    def parse_message(self, message: bytes) -> list[Any]:
        """Return the records of `message` for `decode_messages`. Raises `InvalidMessageError`."""
        raise NotImplementedError

    def parse_originals(self, message: bytes) -> list[tuple[Any, Any]]:
        """Return the same records as alerts include them, each with the object that contains its fields."""
        raise NotImplementedError

    def parse_messages(
        self, messages: Sequence[bytes], indices: Iterable[int]
    ) -> tuple[list[Any], list[int], IndexedTexts]:
        """Parse the `messages` at `indices`. Return the records, the message index of each, and the rejections."""
        records: list[Any] = []
        message_indices: list[int] = []
        rejected = []
        for index in indices:
            message = messages[index]
            try:
                parsed = self.parse_message(message) if message and not message.isspace() else []
                if len(parsed) == 1:
                    message_indices.append(index)
                else:
                    check_record_count(len(parsed))
                    message_indices += [index] * len(parsed)
                records += parsed
            except InvalidMessageError as error:
                rejected.append((index, str(error)))
        return records, message_indices, rejected
