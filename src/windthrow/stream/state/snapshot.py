"""The stored format of a key, and of a model file. docs/state.md specifies both."""

import os
import struct
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

from windthrow.errors import InputError, StateError
from windthrow.stream.state.migration import MIGRATIONS

FORMAT_VERSION = 3

_KEY_MAGIC, _FILE_MAGIC = b"WTKY", b"WTMD"
# Magic, version, checksum of all that follows, and the length of the description.
_FRAME = struct.Struct("<4sHII")
_VERSION_BYTES, _CHECKSUM_START = slice(4, 6), _FRAME.size - 4
_FRAME_LENGTH = struct.Struct("<Q")
type _Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class SavedKey(NamedTuple):
    key: str
    field_names: list[str]
    shape: dict[str, Any]
    """The settings that its model was built with."""
    block: NDArray[np.uint8]


class _KeyDescription(msgspec.Struct):
    key: str = msgspec.field(name="key")
    field_names: list[str] = msgspec.field(name="fields")
    shape: dict[str, Any] = msgspec.field(name="shape")


class _FileDescription(msgspec.Struct):
    settings: dict[str, Any] = msgspec.field(name="settings")
    template_count: _Count = msgspec.field(name="templates")
    key_count: _Count = msgspec.field(name="keys")


def _encode_frame(magic: bytes, description: msgspec.Struct, body: bytes | memoryview = b"") -> bytes:
    text = msgspec.json.encode(description)
    checksum = crc32(body, crc32(len(text).to_bytes(4, "little") + text))
    return b"".join((_FRAME.pack(magic, FORMAT_VERSION, checksum, len(text)), text, body))


def _decode_frame[T](magic: bytes, description_type: type[T], data: bytes, label: str) -> tuple[int, T, memoryview]:
    """Return the version, the description and the body. `label` names the frame in errors."""
    if len(data) < _FRAME.size or data[:4] != magic:
        raise StateError(f"{label} is not Windthrow's, or is damaged")
    _, version, checksum, length = _FRAME.unpack_from(data)
    if version > FORMAT_VERSION:
        raise StateError(
            f"{label} has format version {version}, and this Windthrow reads up to {FORMAT_VERSION}; upgrade it"
        )
    view, end = memoryview(data), _FRAME.size + length
    if not version or crc32(view[_CHECKSUM_START:]) != checksum:
        raise StateError(f"{label} is damaged: its checksum does not match")
    try:
        return version, msgspec.json.decode(view[_FRAME.size : end], type=description_type), view[end:]
    except ValueError as error:
        raise StateError(f"{label} is damaged: {error}") from None


def encode_key(saved: SavedKey) -> bytes:
    return _encode_frame(_KEY_MAGIC, _KeyDescription(saved.key, saved.field_names, saved.shape), saved.block.data)


def decode_key(data: bytes) -> SavedKey:
    """The block, in the current format, may be read-only. It must pass `validate_key` before a kernel reads it."""
    version, description, body = _decode_frame(_KEY_MAGIC, _KeyDescription, bytes(data), "a key's saved state")
    block = np.frombuffer(body, np.uint8)
    try:
        for source_version in range(version, FORMAT_VERSION):
            block = MIGRATIONS[source_version](block, description.shape)
    except ValueError as error:
        raise StateError(f"the saved state of key {description.key!r} is damaged: {error}") from None
    return SavedKey(description.key, description.field_names, description.shape, block)


def write_model(
    path: Path, settings: dict[str, Any], templates: list[bytes], count: int, keys: Iterable[bytes]
) -> None:
    """Write a temporary file and rename it to `path`, so that a crash leaves the previous file intact."""
    header = _encode_frame(_FILE_MAGIC, _FileDescription(settings, len(templates), count))
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as directory:
            temporary_path = Path(directory, path.name)
            with temporary_path.open("wb") as file:
                for frame in chain([header], templates, keys):
                    file.writelines((_FRAME_LENGTH.pack(len(frame)), frame))
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
    except OSError as error:
        raise InputError(f"cannot write the model {path}: {error.strerror}") from None


def _read_frames(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            file_size = path.stat().st_size
            while prefix := file.read(_FRAME_LENGTH.size):
                yield file.read(min(int.from_bytes(prefix, "little"), file_size))
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from None


def _check_frames(path: Path, header: bytes, frames: Iterator[bytes], count: int) -> Iterator[bytes]:
    """Yield `count` frames. No checksum covers the version, so each frame's is compared with the header's."""
    for _ in range(count):
        if (frame := next(frames, b""))[_VERSION_BYTES] != header[_VERSION_BYTES]:
            raise StateError(f"the model {path} is damaged: a key is missing, or differs from it in format version")
        yield frame
    if next(frames, None) is not None:
        raise StateError(f"the model {path} is damaged: it has data after its {count} keys")


def read_model(path: Path) -> tuple[dict[str, Any], list[bytes], Iterator[bytes]]:
    """Return the settings, the frames of the baseline's templates, and a lazy iterator over the keys' frames."""
    frames = _read_frames(path)
    header = next(frames, b"")
    _, description, _ = _decode_frame(_FILE_MAGIC, _FileDescription, header, f"the model {path}")
    frames = _check_frames(path, header, frames, description.template_count + description.key_count)
    return description.settings, list(islice(frames, description.template_count)), frames


def read_saved_keys(path: Path | str) -> Iterator[tuple[str, bytes]]:
    """Yield each key of a model file, with its frame for `Detector.import_key`."""
    for frame in read_model(Path(path))[2]:
        yield _decode_frame(_KEY_MAGIC, _KeyDescription, frame, f"a key in the model {path}")[1].key, frame
