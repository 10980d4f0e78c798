"""Properties that every format has."""

import json

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import windthrow
from tests.inputs.helpers import create_decoder, decode_messages, get_rows
from tests.inputs.producers import PRODUCERS, SPIKE_ROWS, Reading, encode_file, get_settings, make_readings
from tests.inputs.registry_server import run_registry
from windthrow.inputs.limits import MAX_KEY_LENGTH, MAX_MESSAGE_BYTES

pytestmark = pytest.mark.parametrize("producer", PRODUCERS, ids=lambda producer: producer.__name__)


@pytest.fixture(scope="module")
def registry():
    with run_registry() as server:
        yield server


def test_every_format_gives_the_same_verdicts(producer, registry, tmp_path):
    readings = make_readings()
    (tmp_path / "messages").write_bytes(encode_file(producer, producer(readings, registry)))
    actual = windthrow.scan(tmp_path / "messages", **get_settings(producer, registry))
    expected = windthrow.scan(pl.DataFrame([reading.flat_record for reading in readings]), key="host")
    assert actual.filter("alert")["row"].to_list() == SPIKE_ROWS
    assert actual.drop("field").equals(expected.drop("field"))


def test_messages_that_exceed_a_limit_are_rejected(producer, registry):
    long_key = producer([Reading("k" * (MAX_KEY_LENGTH + 1), 1_700_000_000, {"load": 1.0})], registry)[0]
    valid = producer(make_readings(1), registry)[0]
    decoded = decode_messages(
        long_key, valid + b" " * MAX_MESSAGE_BYTES, valid, None, b"", **get_settings(producer, registry)
    )
    assert decoded.rejected == [
        (0, "the key is longer than 8,192 characters"),
        (1, "the message is larger than 16 MiB"),
    ]
    assert (decoded.message_index.tolist(), decoded.skipped_count) == ([2], 2)


def test_arbitrary_bytes_have_one_outcome_and_affect_no_other_message(producer, registry):
    valid = producer(make_readings(1), registry)[0]
    decoder = create_decoder(**get_settings(producer, registry))
    expected = get_rows(decode_messages(valid, decoder=decoder))
    detector = windthrow.Detector()
    offsets = st.integers(0, len(valid))
    fragments = st.binary(max_size=8) | st.sampled_from([b"null", b"[]", b"{}", b"1e999", b"NaN", b'"', b"\n", b"\\"])
    corrupted = st.builds(
        lambda start, length, fragment: valid[:start] + fragment + valid[start + length :],
        offsets,
        st.integers(0, 9),
        fragments,
    )

    @settings(max_examples=150)
    @given(st.lists(st.binary(max_size=64) | corrupted | offsets.map(lambda end: valid[:end]), max_size=5))
    def check_messages(messages):
        decoded = decode_messages(*messages, valid, decoder=decoder)  # asserts one outcome per message
        assert get_rows(decoded)[-1:] == expected
        assert len(detector.process_batch(decoded.batch)) == len(decoded.message_index)
        json.dumps([decoded.get_record(row) for row in range(len(decoded.message_index))], allow_nan=False)

    check_messages()
