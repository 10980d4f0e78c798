"""Coverage-guided fuzzing of the decoders and file readers. Needs the extra `fuzz`.

python -m tests.inputs.fuzz messages|lines|files [libFuzzer options, such as -max_total_time=600]
"""

import json
import logging
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["windthrow"], enable_loader_override=False):
    from tests.inputs import producers
    from tests.inputs.files import test_csv
    from tests.inputs.formats.test_envelopes import CHANGE_EVENTS
    from tests.inputs.helpers import create_decoder, decode_messages, get_rows
    from tests.inputs.registry_server import run_registry
    from windthrow.errors import InputError
    from windthrow.inputs.sources.reader import read_source
    from windthrow.settings.inputs import InputSettings

READINGS = [producers.Reading("a", 1_700_000_000, {"load": 1.5})]
FILES = [("a.csv", {}), ("a.csv", {"key": "host"}), ("a", {}), ("a.json", {"unnest": "a"}), ("a", {"format": "otlp"})]


def check_serializable(decoded):
    json.dumps(
        [decoded.get_record(row) for row in range(len(decoded.message_index))], allow_nan=False, ensure_ascii=False
    ).encode()
    "".join([*decoded.batch.keys, *(reason for _, reason in decoded.rejected + decoded.warnings)]).encode()
    return get_rows(decoded), [message for message, _ in decoded.rejected]


def create_message_target(registry, directory):
    """The first byte selects the format. Decoding a message again, with its schema inferred, gives the same rows."""
    with atheris.instrument_imports(include=["windthrow"], enable_loader_override=False):
        decoders = [create_decoder(**producers.get_settings(producer, registry)) for producer in producers.PRODUCERS]
    seeds = [bytes([index]) + producer(READINGS, registry)[0] for index, producer in enumerate(producers.PRODUCERS)]
    seeds.append(bytes([list(producers.PRODUCERS).index(producers.encode_debezium)]) + CHANGE_EVENTS[0])

    def check_input(data):
        if data:
            decoder, message = decoders[data[0] % len(decoders)], data[1:]
            if message.startswith(b"\0") and len(message) > 4:  # a known schema, so that the fuzzer explores payloads
                message = producers.add_registry_header(message[4] % 4, message[5:])
            first, second = (
                check_serializable(decode_messages(message, keys=[message[:40]], decoder=decoder)) for _ in range(2)
            )
            assert first == second

    return check_input, seeds


def create_line_target(registry, directory):
    """Only line protocol, whose parser is not a library's."""
    check_input, _ = create_message_target(registry, directory)
    prefix = bytes([list(producers.PRODUCERS).index(producers.encode_influx)])
    seeds = [b'# a\nnet,a=b\\ c,d=e x=1i,err_in=2u,y=t,z="a\\"\nb" 1700000000\r\nm x=-1e3\n']
    decoder = create_decoder(format="influx")

    def check_both_paths(data):
        check_input(prefix + data)
        if not data.startswith(b"\xef"):  # a comment disables the fast path, but would hide a byte-order mark
            assert check_serializable(decode_messages(data, decoder=decoder)) == check_serializable(
                decode_messages(b"#\n" + data, decoder=decoder)
            )

    return check_both_paths, [*seeds, b"m,a=b x=1,y=2i 1700000000\n"]


def create_file_target(registry, directory):
    """The first byte selects the name and settings. Reading either succeeds or raises `InputError`."""
    seeds = [b"\1" + content.encode() for content in test_csv.CSV_VARIANTS.values()]
    seeds += [b'\3[\n {"a": [{"b": 1}]},\n {"a": 2}\n]', b'\2{"ts": "2 Jan 2024 3:04 PM", "a": 1}\n{"a": "x"}\n']
    seeds.append(
        b"\4"
        + producers.encode_file(producers.encode_otlp_protobuf, producers.encode_otlp_protobuf(READINGS, registry))
    )

    def check_input(data):
        if data:
            name, settings = FILES[data[0] % len(FILES)]
            (directory / name).write_bytes(data[1:])
            try:
                for chunk in read_source(directory / name, InputSettings.from_mapping(settings)):
                    for message in [*chunk.decoded.message_index.tolist(), *check_serializable(chunk.decoded)[1]]:
                        assert chunk.format_location(message) and chunk.get_raw_message(message)
            except InputError:
                pass

    return check_input, seeds


TARGETS = {"messages": create_message_target, "lines": create_line_target, "files": create_file_target}

if __name__ == "__main__":
    logging.disable()
    with run_registry() as server, tempfile.TemporaryDirectory() as temporary_directory:
        target, corpus = TARGETS[sys.argv[1]](server, Path(temporary_directory))
        Path(temporary_directory, "corpus").mkdir()
        for index, seed in enumerate(corpus):
            Path(temporary_directory, "corpus", str(index)).write_bytes(seed)
        atheris.Setup([sys.argv[0], "-timeout=20", *sys.argv[2:], str(Path(temporary_directory, "corpus"))], target)
        atheris.Fuzz()
