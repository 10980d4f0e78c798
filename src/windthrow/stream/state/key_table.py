"""The live keys: each has a slot, which indexes the address and size of its block."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from windthrow.stream.state.slabs import SlabAllocator


def hash_text(text: str, seed: int = 0) -> int:
    """A signed 64-bit hash of `text` as UTF-8, equal in every process."""
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8, salt=seed.to_bytes(8)).digest()
    return int.from_bytes(digest, signed=True)


class KeyTable:
    """A block is filled before its address is stored, and released after that is cleared, in case of an interrupt."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._free_slots: list[int] = []
        self.slabs = SlabAllocator()
        self.slot_by_key: dict[str, int] = {}
        self.key_by_slot: list[str] = []
        self.addresses, self.sizes, self.seeds, self.run_by_slot = np.zeros((4, 0), np.int64)

    def find_slots(self, keys: Sequence[str]) -> NDArray[np.int32]:
        return np.fromiter(map(self.slot_by_key.get, keys, repeat(-1)), np.int32, len(keys))

    def add_keys(self, keys: Iterable[str]) -> None:
        """Assign a slot, as yet without a block, to each of the new `keys`."""
        for key in keys:
            seed = hash_text(key, self._seed)
            slot = self._free_slots.pop() if self._free_slots else len(self.key_by_slot)
            if slot == len(self.addresses):
                self._grow_arrays()
            self.key_by_slot[slot : slot + 1] = (key,)
            self.seeds[slot], self.slot_by_key[key] = seed, slot

    def _grow_arrays(self) -> None:
        padding = 0, max(len(self.addresses), 16)
        self.run_by_slot = np.full(len(self.addresses) + padding[1], -1)
        self.addresses, self.sizes, self.seeds = np.pad((self.addresses, self.sizes, self.seeds), ((0, 0), padding))

    def allocate_blocks(self, sizes: NDArray[np.int64]) -> NDArray[np.int64]:
        addresses = np.empty_like(sizes)
        for size in set(sizes.tolist()):
            has_size = sizes == size
            addresses[has_size] = self.slabs.allocate_blocks(size, int(has_size.sum()))
        return addresses

    def release_blocks(self, addresses: NDArray[np.int64], sizes: NDArray[np.int64]) -> None:
        for size in set(sizes.tolist()) - {0}:
            self.slabs.release_blocks(size, addresses[sizes == size].tolist())

    def remove_keys(self, keys: Iterable[str]) -> None:
        slots = [self.slot_by_key.pop(key) for key in keys if key in self.slot_by_key]
        old_blocks = self.addresses[slots], self.sizes[slots]
        self.addresses[slots] = self.sizes[slots] = 0
        self.release_blocks(*old_blocks)
        self._free_slots += slots

    def remove_unallocated_keys(self) -> None:
        """Remove the keys that a failed batch left without a block."""
        self.remove_keys([key for key, slot in self.slot_by_key.items() if not self.sizes[slot]])

    def get_block(self, key: str) -> NDArray[np.uint8]:
        slot = self.slot_by_key[key]
        return self.slabs.view_block(int(self.addresses[slot]), int(self.sizes[slot]))

    def put_block(self, key: str, block: NDArray[np.uint8]) -> None:
        """Store a copy of `block` as the state of `key`."""
        if key not in self.slot_by_key:
            self.add_keys([key])
        slot, size = self.slot_by_key[key], len(block)
        old_address, old_size = int(self.addresses[slot]), int(self.sizes[slot])
        address = old_address if size == old_size else self.slabs.allocate_blocks(size, 1)[0]
        self.slabs.view_block(address, size)[:] = block
        self.addresses[slot], self.sizes[slot] = address, size
        if old_size not in (0, size):
            self.slabs.release_blocks(old_size, [old_address])
