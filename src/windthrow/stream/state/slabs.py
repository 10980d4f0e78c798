"""A slab allocator: blocks of equal size are contiguous, and never move while they are allocated."""

import ctypes
import mmap
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

# Slabs double in size up to this limit. Larger ones would more often be kept alive by a single key.
_MAX_SLAB_BYTES = 1 << 24


class _SizeClass:
    """The slabs of one block size."""

    def __init__(self) -> None:
        self.slabs: list[NDArray[np.uint8]] = []
        self.free_addresses: list[int] = []
        self.capacity = 0


class _BlockBuffer:
    def __init__(self, address: int, size: int, owner: _SizeClass) -> None:
        self.__array_interface__ = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}
        self._owner = owner


class SlabAllocator:
    def __init__(self) -> None:
        self._size_classes: defaultdict[int, _SizeClass] = defaultdict(_SizeClass)

    def allocate_blocks(self, size: int, count: int) -> list[int]:
        """Return the addresses of `count` zeroed blocks of `size` bytes."""
        size_class = self._size_classes[size]
        free = size_class.free_addresses
        while len(free) < count:
            block_count = max(min(max(size_class.capacity, count), _MAX_SLAB_BYTES // size), 1)
            # Mapped pages take no memory until they are written, and return to the system when they are unmapped.
            slab = np.frombuffer(mmap.mmap(-1, block_count * size, access=mmap.ACCESS_COPY), np.uint8)
            size_class.slabs.append(slab)
            size_class.capacity += block_count
            free[:0] = range(slab.ctypes.data + (block_count - 1) * size, slab.ctypes.data - 1, -size)
        addresses = free[-count:]
        del free[-count:]
        return addresses[::-1]

    def release_blocks(self, size: int, addresses: list[int]) -> None:
        size_class = self._size_classes[size]
        if len(size_class.free_addresses) + len(addresses) == size_class.capacity:
            del self._size_classes[size]
            return
        for address in addresses:
            ctypes.memset(address, 0, size)
        size_class.free_addresses += addresses

    def view_block(self, address: int, size: int) -> NDArray[np.uint8]:
        """The view keeps its slab mapped, so it remains safe to read after the block is released."""
        return np.asarray(_BlockBuffer(address, size, self._size_classes[size]))
