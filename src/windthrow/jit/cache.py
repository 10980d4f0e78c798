"""The directory in which numba caches a kernel's machine code.

numba validates a cache entry against the kernel's own file only, so it would load a caller whose callee has changed.
Here the directory's name is a hash of that file and of every module of this package that it imports, directly or not.
"""

import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import numba
import platformdirs

log = logging.getLogger(__name__)

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# `ast.parse` on the same files would add a tenth to the time of a small scan.
_IMPORT_STATEMENT = re.compile(r"^ *(?:lazy )?(?:from +(\S+) +)?import +(\([^)]*\)|.*)", re.MULTILINE)


@cache
def _find_imported_files(source_file: Path) -> list[Path]:
    root = _PACKAGE_DIRECTORY.parent
    package = ".".join(source_file.parent.relative_to(root).parts)
    modules: list[str] = []
    for parent, imported in _IMPORT_STATEMENT.findall(source_file.read_text(encoding="utf-8")):
        names = re.findall(r"[\w.]+", imported)
        parent = resolve_name(parent, package)
        modules += [parent, *(f"{parent}.{name}" for name in names)] if parent else names
    paths = [root.joinpath(*name.split(".")) for name in modules if name.startswith(_PACKAGE_DIRECTORY.name)]
    return [file for path in paths for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()]


@cache
def _hash_file(source_file: Path) -> bytes:
    return hashlib.sha256(source_file.read_bytes()).digest()


@cache
def _compute_fingerprint(source_file: Path) -> str:
    files = [source_file]
    for file in files:
        files += [imported for imported in dict.fromkeys(_find_imported_files(file)) if imported not in files]
    return hashlib.sha256(b"".join(map(_hash_file, files))).hexdigest()[:16]


@cache
def _find_cache_root() -> Path | None:
    """The first writable directory, in numba's order. numba does not read a cache that it cannot write."""
    candidates = (
        os.environ.get("NUMBA_CACHE_DIR"),
        str(_PACKAGE_DIRECTORY / "__pycache__"),
        platformdirs.user_cache_dir("windthrow"),
    )
    for candidate in filter(None, candidates):
        with suppress(OSError):
            Path(candidate).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=candidate).close()
            return Path(candidate)
    log.warning("no cache directory is writable, so every start compiles the kernels; set NUMBA_CACHE_DIR to one")
    return None


@contextmanager
def select_cache_directory(source_file: Path) -> Iterator[bool]:
    """Point numba at the cache directory of the kernels in `source_file`. Yields False if none is writable."""
    config: Any = numba.config
    root, previous = _find_cache_root(), config.CACHE_DIR
    if root:
        config.CACHE_DIR = str(root / _compute_fingerprint(source_file))
    try:
        yield root is not None
    finally:
        config.CACHE_DIR = previous
