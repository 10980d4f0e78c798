"""Converts a failed write to standard output into one `InputError`, whichever library made the write."""

import io
import sys
from collections.abc import Buffer, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from windthrow.errors import InputError


class _CheckedOutput(io.RawIOBase):
    """Raises `InputError` for the first failed write and discards later ones, such as the flush at exit."""

    def __init__(self, raw: Any) -> None:
        self._raw = raw
        self._has_failed = False

    def writable(self) -> bool:
        return True

    def write(self, data: Buffer) -> int | None:
        if self._has_failed:
            return memoryview(data).nbytes
        try:
            if self._raw is None:
                raise OSError("it is closed")
            return self._raw.write(data)
        except OSError as error:
            self._has_failed = True
            raise InputError(f"cannot write to standard output: {error.strerror or error}") from None


@contextmanager
def check_standard_output() -> Iterator[None]:
    original: Any = sys.stdout
    if original is None:  # the process was started without file descriptor 1
        checked = io.TextIOWrapper(io.BufferedWriter(_CheckedOutput(None)), "utf-8")
    elif original.isatty():
        yield
        return
    else:
        buffer = io.BufferedWriter(_CheckedOutput(getattr(original.buffer, "raw", original.buffer)))
        checked = io.TextIOWrapper(buffer, original.encoding, "backslashreplace", line_buffering=True)
    with checked, redirect_stdout(checked):
        yield
