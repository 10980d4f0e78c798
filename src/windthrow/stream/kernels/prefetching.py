"""Prefetches the blocks of upcoming keys. With thousands of keys, cache misses would dominate the cost of a record."""

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.jit.pointers import prefetch
from windthrow.stream.state.accessors import get_key
from windthrow.stream.state.layout import CACHE_LINE, FIELD, FIELDS, KEY, TREE_CUTS, TREE_FEATURES

_HEADER_BYTES, _FIELD_BYTES = KEY.itemsize, FIELD.itemsize
_NUMERIC_FIELD_BYTES = _FIELD_BYTES - FIELD["table_values"].itemsize - FIELD["table_weights"].itemsize
# A record reads nearly all cache lines of these first levels of the trees, and few of those below.
_TOP_LEVELS = 5


@no_alloc_kernel
def _prefetch_range(start: int, size: int) -> None:
    for address in range(start, start + size, CACHE_LINE):
        prefetch(address)


@no_alloc_kernel
def prefetch_keys(config: np.void, next_key: int, key_after: int) -> None:
    """Prefetch the header at `key_after`, and the fields and trees at `next_key`. A new key's address is 0."""
    _prefetch_range(key_after, _HEADER_BYTES)
    if not next_key:
        return
    key = get_key(next_key)
    for index in range(key["field_count"]):
        _prefetch_range(next_key + key["offsets"][FIELDS] + index * _FIELD_BYTES, _NUMERIC_FIELD_BYTES)
    if key["rebuild_count"]:
        node_count = config["trees"] << min(config["depth"], _TOP_LEVELS)
        _prefetch_range(next_key + key["offsets"][TREE_CUTS], 4 * node_count)
        _prefetch_range(next_key + key["offsets"][TREE_FEATURES], 2 * node_count)
