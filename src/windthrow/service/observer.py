"""The worker's interface to monitoring and notifications: events go out, and two explicit inputs come in."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from windthrow.kafka.messages import IntArray
from windthrow.outputs.incidents import IncidentView
from windthrow.outputs.records import Alert, IncidentUpdate
from windthrow.stream.batch import Batch
from windthrow.stream.detector import Detector
from windthrow.stream.verdicts import Verdicts


class Observer:
    """Callbacks run on the worker's thread and block scoring, so they must be fast and must not raise.

    `topic` is the input. `partition` is the scored partition, which is in the re-key topic if there is one.
    """

    def on_partition_restored(
        self, topic: str, partition: int, incidents: Sequence[IncidentView], detector: Detector
    ) -> None:
        """`incidents` are open, or have an undelivered resolution. Use `detector` only inside callbacks."""

    def on_batch_scored(
        self, topic: str, partition: int, batch: Batch, verdicts: Verdicts, timestamps: IntArray
    ) -> None:
        """`timestamps` are Kafka's. The records are not committed yet, so they can be scored again."""

    def on_keys_dropped(self, topic: str, partition: int, slots: NDArray[np.int32]) -> None:
        """The keys in `slots` are about to be removed from the detector."""

    def on_commit(
        self, topic: str, partition: int, alerts: Sequence[Alert], incidents: Sequence[IncidentUpdate]
    ) -> None:
        """`alerts` and `incidents` are now visible on the output topics."""

    def on_partition_released(self, topic: str, partition: int) -> None:
        """The worker no longer owns `partition` and its open incidents."""

    def on_poll_end(self) -> None:
        """Called in each iteration of the poll loop, even without records."""


class WorkerInputs(NamedTuple):
    """Values that the poll loop reads before a stage starts, and passes to it as arguments."""

    needs_bands: Callable[[], bool] = lambda: False
    """Whether verdicts must include each cell's expected range."""
    is_resolution_pending: Callable[[str, str], bool] | None = None
    """By topic and incident id, whether a committed resolution is still undelivered. None without receivers."""
