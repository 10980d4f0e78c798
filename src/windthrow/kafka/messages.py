"""Kafka messages in columnar form, so that no stage after the poll iterates over them."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np
from confluent_kafka import Message
from numpy.typing import NDArray

IntArray = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Messages:
    values: list[bytes | None]
    keys: list[bytes | None]
    partitions: IntArray
    offsets: IntArray
    timestamps: IntArray  # in milliseconds; negative if absent
    value_sizes: IntArray

    @classmethod
    def from_polled(cls, partition: int, polled: Sequence[Message]) -> Self:
        count = len(polled)
        return cls(
            list(map(Message.value, polled)),
            list(map(Message.key, polled)),
            np.full(count, partition),
            np.fromiter(map(Message.offset, polled), np.int64, count),
            np.fromiter(map(itemgetter(1), map(Message.timestamp, polled)), np.int64, count),
            np.fromiter(map(len, polled), np.int64, count),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        non_empty = [part for part in parts if len(part)]
        if len(non_empty) <= 1:
            return (non_empty or parts)[0]
        return cls(
            [*part.values for part in non_empty],
            [*part.keys for part in non_empty],
            *map(np.concatenate, zip(*(part._get_arrays() for part in non_empty), strict=True)),
        )

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, span: slice) -> Self:
        return type(self)(self.values[span], self.keys[span], *(array[span] for array in self._get_arrays()))

    def take(self, indices: NDArray[np.integer]) -> Self:
        index_list = indices.tolist()
        values, keys = (list(map(column.__getitem__, index_list)) for column in (self.values, self.keys))
        return type(self)(values, keys, *(array[indices] for array in self._get_arrays()))

    def _get_arrays(self) -> tuple[IntArray, IntArray, IntArray, IntArray]:
        return self.partitions, self.offsets, self.timestamps, self.value_sizes


NO_MESSAGES = Messages.from_polled(0, [])


class EndOfPartition(NamedTuple):
    offset: int


def count_fitting_messages(sizes: IntArray, max_bytes: int) -> int:
    """The length of the longest prefix of `sizes` whose sum is at most `max_bytes`, but at least 1."""
    return max(1, int(sizes.cumsum().searchsorted(max_bytes, "right")))
