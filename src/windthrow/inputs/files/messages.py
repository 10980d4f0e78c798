"""Splits a file into messages, which then pass through the same decoders as a topic's."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from windthrow.errors import InputError
from windthrow.inputs.files.stream import InputStream, align_to_lines
from windthrow.inputs.limits import MAX_MESSAGE_BYTES, TOO_LARGE

type MessageBlock = tuple[list[bytes], Sequence[int]]  # with their line numbers, or ordinals in a binary file

_MAX_BLOCK_LINES = 2**16
_DOCUMENT_SEPARATOR = re.compile(r"[\s\[\],]*")
_MULTILINE_JSON = re.compile(r"\s*(?:[\[{][ \t]*\n|\[\s*\{(?![^\n]*\n\s*\[)|\{[^\n]*[\[{][ \t]*\n\s)")
_LENGTH_BYTES = 4


def read_text_messages(name: str, head: str, texts: Iterable[str]) -> Iterator[MessageBlock]:
    """Each line is a message, unless `head` shows that the file is one JSON array or is indented."""
    return _split_documents(name, texts) if _MULTILINE_JSON.match(head) else _split_lines(texts)


def _split_lines(texts: Iterable[str]) -> Iterator[MessageBlock]:
    line_number = 1
    for text in align_to_lines(texts):
        lines = text.encode(errors="surrogateescape").split(b"\n")[:-1]
        for start in range(0, len(lines), _MAX_BLOCK_LINES):
            block = lines[start : start + _MAX_BLOCK_LINES]
            yield block, range(line_number, line_number + len(block))
            line_number += len(block)


def _split_documents(name: str, texts: Iterable[str]) -> Iterator[MessageBlock]:
    scan_document = json.JSONDecoder(parse_float=len, parse_int=len).raw_decode
    buffer, line_number, cause = "", 1, ""
    for text in texts:
        buffer += text
        documents, line_numbers, start, end = [], [], 0, 0
        while True:
            previous_start, start = start, _DOCUMENT_SEPARATOR.match(buffer, end).end()  # type: ignore[union-attr]
            line_number += buffer.count("\n", previous_start, start)
            try:
                end = scan_document(buffer, start)[1]
            except (ValueError, RecursionError) as error:  # the document may continue in the next text
                cause = getattr(error, "msg", "nested too deeply")
                break
            documents.append(buffer[start:end].encode(errors="surrogateescape"))
            line_numbers.append(line_number)
        buffer = buffer[start:]
        if documents:
            yield documents, line_numbers
        if len(buffer) > MAX_MESSAGE_BYTES:
            cause = f"not valid, or {TOO_LARGE}"
            break
    if buffer:
        raise InputError(f"{name}, line {line_number}: cannot read the JSON record that starts here: {cause}")


def read_binary_messages(stream: InputStream) -> Iterator[MessageBlock]:
    """Each message has a four-byte length prefix, as kcat's `%R%s` and the OpenTelemetry Collector write it."""
    if not stream.first_bytes.startswith(b"\0"):  # not a valid length prefix, so the file is a single message
        yield [stream.file.read(MAX_MESSAGE_BYTES + 1)], [1]
        return
    buffer, ordinal = b"", 1
    for block in stream.read_blocks():
        buffer += block
        messages: list[bytes] = []
        start = 0
        while start + _LENGTH_BYTES <= len(buffer):
            length = max(0, int.from_bytes(buffer[start : start + _LENGTH_BYTES], signed=True))  # -1 is a tombstone
            if length > MAX_MESSAGE_BYTES:
                location = f"{stream.name}, message {ordinal + len(messages)}"
                raise InputError(f"{location}: {TOO_LARGE}, or the file is damaged")
            if (end := start + _LENGTH_BYTES + length) > len(buffer):
                break
            messages.append(buffer[start + _LENGTH_BYTES : end])
            start = end
        buffer = buffer[start:]
        yield messages, range(ordinal, ordinal + len(messages))
        ordinal += len(messages)
    if buffer:
        raise InputError(f"{stream.name}, message {ordinal}: the file ends within it")
