import json

import pytest

from windthrow.inputs.formats.registry.avro import create_avro_reader
from windthrow.inputs.limits import InvalidMessageError

EMPTY_RECORD = {"type": "record", "name": "Empty", "fields": []}
ZERO_SIZE_RECORD = {
    "type": "record",
    "name": "ZeroSize",
    "fields": [{"name": "a", "type": "null"}, {"name": "b", "type": EMPTY_RECORD}],
}
REFERENCED_RECORD = {"type": "record", "name": "Other", "namespace": "other", "fields": []}


def create_array_reader(items):
    fields = [{"name": "tags", "type": {"type": "array", "items": items}}, {"name": "count", "type": "int"}]
    return create_avro_reader(
        json.dumps({"type": "record", "name": "Reading", "fields": fields}), {"o": json.dumps(REFERENCED_RECORD)}
    )


def test_array_of_one_byte_records_is_read():
    read_record = create_array_reader(
        {"type": "record", "name": "Tag", "fields": [{"name": "a", "type": ["null", "Reading"]}]}
    )
    assert read_record(b"\x02\x00\x00\x06") == {"tags": [{"a": None}], "count": 3}


@pytest.mark.parametrize("items", ["null", {"type": "null"}, EMPTY_RECORD, ZERO_SIZE_RECORD, "other.Other"])
def test_array_of_zero_size_items_is_read_only_if_empty(items):
    read_record = create_array_reader(items)
    trillion_varint = b"\x80\x80\x80\x80\x80\x40"

    assert read_record(b"\x00\x06") == {"tags": [], "count": 3}
    for count in (b"\x02", trillion_varint):
        with pytest.raises(InvalidMessageError, match="not valid Avro"):
            read_record(count + b"\x00\x06")
