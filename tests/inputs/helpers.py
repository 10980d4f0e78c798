"""Decodes messages, and converts the resulting batch to plain rows for assertions."""

import json
from datetime import UTC, datetime, timedelta
from math import isnan

from windthrow.inputs.decoding import make_decoder
from windthrow.settings.inputs import InputSettings
from windthrow.stream.batch import NO_TIME, Kind, encode_texts


def encode_message(message):
    return message if message is None or isinstance(message, bytes) else json.dumps(message).encode()


def create_decoder(topic=None, **settings):
    return make_decoder(InputSettings.from_mapping(settings), topic)


def decode_messages(*messages, keys=None, decoder=None, **settings):
    """Also asserts that each message has exactly one outcome."""
    decoder = decoder or create_decoder(**settings)
    decoded = decoder.decode(list(map(encode_message, messages)), keys or [None] * len(messages))
    accepted, rejected = set(decoded.message_index.tolist()), {index for index, _ in decoded.rejected}
    assert not accepted & rejected
    assert decoded.skipped_count == len(messages) - len(accepted) - len(rejected)
    return decoded


def make_text_cell(text):
    return (Kind.TEXT, encode_texts([text.lower()])[0])


def make_counter_cell(value):
    return (Kind.COUNTER, value)


def make_gauge_cell(value):
    return (Kind.GAUGE, value)


def make_utc_time(*parts):
    return datetime(*parts, tzinfo=UTC)


def get_rows(decoded):
    """Return the key, the time and the fields of each row."""
    batch = decoded.batch
    return [(batch.get_key(row), _convert_time(batch.times[row]), _get_cells(batch, row)) for row in range(len(batch))]


def get_fields(decoded):
    return [fields for _, _, fields in get_rows(decoded)]


def _get_cells(batch, row):
    span = slice(batch.starts[row], batch.starts[row + 1])
    cells = [
        (batch.columns[column], value)
        for column, value in zip(batch.cell_columns[span], batch.cell_values[span].tolist(), strict=True)
        if not isnan(value)
    ]
    by_name = {column.name: value if column.kind == Kind.NUMBER else (column.kind, value) for column, value in cells}
    assert len(by_name) == len(cells)
    return by_name


def _convert_time(microseconds):
    if microseconds == NO_TIME:
        return None
    try:
        return make_utc_time(1970, 1, 1) + timedelta(microseconds=int(microseconds))
    except OverflowError:
        return int(microseconds)
