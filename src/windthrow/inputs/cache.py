"""A memoizing dictionary, which `map` can query without running Python code on a hit."""

from collections.abc import Callable, Iterable
from typing import Any

_DEFAULT_CAPACITY = 2**18  # enough for the series keys of a large worker
_MAX_TEXT_LENGTH = 2**25


class BoundedCache(dict[Any, Any]):
    """Caches the results of `compute`. It is cleared at `capacity` entries, or when its keys contain too much text."""

    def __init__(self, compute: Callable[[Any], Any], capacity: int = _DEFAULT_CAPACITY) -> None:
        self._compute = compute
        self._capacity = capacity
        self._text_length = 0

    def __missing__(self, key: Any) -> Any:
        value = self._compute(key)
        if len(self) >= self._capacity or self._text_length > _MAX_TEXT_LENGTH:
            self.clear()
            self._text_length = 0
        self._text_length += _get_text_length(key)
        self[key] = value
        return value

    def get_many(self, keys: Iterable[Any]) -> list[Any]:
        return list(map(self.__getitem__, keys))


def _get_text_length(key: Any) -> int:
    if isinstance(key, (str, bytes)):
        return len(key)
    return sum(map(_get_text_length, key)) if isinstance(key, tuple) else 0
