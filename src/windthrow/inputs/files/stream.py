"""Reads a file or a pipe, optionally gzip-compressed, in blocks of bounded size and latency."""

import codecs
import gzip
import io
import os
import re
import select
import stat
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from windthrow.errors import InputError
from windthrow.inputs.limits import MAX_MESSAGE_BYTES

STDIN = "-"
_BLOCK_BYTES = 2**21  # about 10,000 records: amortizes the cost of a call, and is small relative to the models
_PIPE_WAIT_SECONDS = 0.05  # the time spent filling a block from a pipe, which bounds the added latency
# A byte-order mark, or ASCII characters that alternate with NUL bytes.
_WIDE_ENCODING = re.compile(
    rb"(?P<utf_32>\xff\xfe\0\0)|(?P<utf_16>(?:\xff\xfe|\xfe\xff)(?=.*\0))"
    rb"|(?P<utf_16le>(?:[ -~]\0){4})|(?P<utf_16be>(?:\0[ -~]){4})",
    re.DOTALL,
)


class InputStream:
    def __init__(self, path: str, raw_file: Any) -> None:
        self.name = "standard input" if path == STDIN else path
        self._raw_file = self.file = raw_file
        status = os.fstat(raw_file.fileno())
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self.is_compressed = raw_file.peek(2).startswith(b"\x1f\x8b")
        if self.is_compressed:
            self.file = gzip.GzipFile(fileobj=raw_file)
        self.first_bytes: bytes = self.file.peek(64)[:64]
        self.suffix = Path(path.lower().removesuffix(".gz")).suffix

    def get_progress(self) -> float | None:
        return self._raw_file.tell() / self.size if self.size else None

    def read_blocks(self) -> Iterator[bytes]:
        if self.size is not None:
            yield from iter(lambda: self.file.read(_BLOCK_BYTES), b"")
            return
        while block := bytearray(self.file.read1(_BLOCK_BYTES)):
            deadline = time.monotonic() + _PIPE_WAIT_SECONDS
            while len(block) < _BLOCK_BYTES and self._poll_pipe(deadline) and (data := self.file.read1(_BLOCK_BYTES)):
                block += data
            yield bytes(block)

    def read_text_blocks(self, encoding: str) -> Iterator[str]:
        """Line endings become line feeds, and undecodable bytes become lone surrogates."""
        if codecs.lookup(encoding).name.startswith("utf-8") and (match := _WIDE_ENCODING.match(self.first_bytes)):
            name = str(match.lastgroup).replace("_", "-")
            raise InputError(f"{self.name} is {name.upper()} text; save it as UTF-8, or set encoding to {name}")
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("surrogateescape"), True)
        try:
            yield from map(decoder.decode, self.read_blocks())
            yield decoder.decode(b"", True)
        except UnicodeError:
            raise InputError(f"{self.name} is not {encoding} text; check the setting encoding") from None

    def _poll_pipe(self, deadline: float) -> bool:
        timeout = deadline - time.monotonic()
        return os.name == "posix" and timeout > 0 and bool(select.select([self._raw_file], [], [], timeout)[0])


@contextmanager
def open_stream(path: str) -> Iterator[InputStream]:
    try:
        with ExitStack() as stack:
            yield InputStream(path, sys.stdin.buffer if path == STDIN else stack.enter_context(Path(path).open("rb")))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def align_to_lines(texts: Iterable[str]) -> Iterator[str]:
    """Yield blocks that end with a line feed. An oversized line is truncated, but stays above the limit."""
    remainder = ""
    for text in texts:
        end = text.rfind("\n") + 1
        if end:
            yield remainder + text[:end]
            remainder = text[end:]
        elif len(remainder) <= MAX_MESSAGE_BYTES:
            remainder += text
    if remainder:
        yield remainder + "\n"
