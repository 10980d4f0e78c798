"""The default `worker_id`: unique on its host, and stable across a crash."""

import fcntl
import os
import re
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from windthrow.errors import SettingsError


@contextmanager
def acquire_worker_id(group: str) -> Iterator[str]:
    """Yield the host name plus the lowest number that no running worker of `group` has locked."""
    host = re.sub(r"[^A-Za-z0-9._-]", "-", socket.gethostname())
    for number in count():
        try:
            path = Path(tempfile.gettempdir(), f"windthrow-{group}-{number}.lock")
            descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644)
        except OSError as error:
            if isinstance(error, PermissionError) and path.exists():
                continue  # the file belongs to another user
            raise SettingsError(f"cannot create a lock file ({error.strerror}), so set worker_id") from None
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            continue
        try:
            yield f"{host}-{number}"
            return
        finally:
            os.close(descriptor)
