"""Decides whether an input is scored in arrival order, sorted by time, or refused."""

import logging
from collections import deque
from collections.abc import Iterator
from itertools import chain

from windthrow.errors import InputError
from windthrow.inputs.files.chunk import Chunk
from windthrow.inputs.sources.order_sample import Disorder, OrderSample
lazy from windthrow.inputs.sources.external_sort import sort_chunks

_LOOKAHEAD_CHUNKS = 8  # 16 MB of text, or up to 524,288 rows of a table
# While a pipe is open, its short history cannot tell disorder from jitter, such as request start times in a log.
_PIPE_JITTER_US = 60_000_000

log = logging.getLogger("windthrow.scan")


class RecordOrderError(InputError):
    """The input is not in time order, and scoring it has started or it cannot be read ahead."""

    def __init__(self, disorder: Disorder, location: str) -> None:
        remedy = "set record_order to time to sort them, or to arrival to score them as they come"
        super().__init__(f"the records of {location} are {disorder}; {remedy}")


def order_chunks(chunks: Iterator[Chunk], record_order: str | None, is_pipe: bool) -> Iterator[Chunk]:
    """Applies the setting `record_order`."""
    if record_order == "arrival":
        return chunks
    if record_order == "time":
        return sort_chunks(chunks)
    return _check_pipe(chunks) if is_pipe else _sort_if_unordered(chunks)


def _sort_if_unordered(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The first chunks decide, so that input in time order is read only once."""
    sample, lookahead = OrderSample(), deque[Chunk]()
    try:
        for chunk in chunks:
            lookahead.append(chunk)
            sample.add_batch(chunk.decoded.batch)
            if len(lookahead) == _LOOKAHEAD_CHUNKS:
                break
    except InputError:
        if not sample.find_disorder(in_any_key=True):
            yield from lookahead  # the records before an input error are still scored
        raise
    buffered_chunks = (lookahead.popleft() for _ in range(len(lookahead)))
    if disorder := sample.find_disorder(in_any_key=True):
        log.warning("the records are %s, so they are sorted by time before scoring", disorder)
        yield from sort_chunks(chain(buffered_chunks, chunks))
        return
    yield from buffered_chunks
    for chunk in chunks:
        sample.add_batch(chunk.decoded.batch)
        yield chunk
    if disorder := sample.find_disorder():
        raise RecordOrderError(disorder, "the later part of the input")


def _check_pipe(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Checks the order each time the record count has doubled, and at the end."""
    sample, next_check_count = OrderSample(), 64
    for chunk in chunks:
        sample.add_batch(chunk.decoded.batch)
        if sample.record_count >= next_check_count:
            next_check_count = 2 * sample.record_count
            if disorder := sample.find_disorder(tolerance_us=_PIPE_JITTER_US):
                raise RecordOrderError(sample.find_disorder() or disorder, "the pipe")
        yield chunk
    if disorder := sample.find_disorder():
        raise RecordOrderError(disorder, "the pipe")
