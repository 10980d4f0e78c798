"""One assigned partition: its position, and its checkpoints."""

import logging
from typing import NamedTuple

from msgspec.structs import replace

from windthrow.errors import StateError
from windthrow.kafka.cluster import Partition
from windthrow.kafka.partition_buffer import PartitionBuffer
from windthrow.service.checkpoint.key_registry import KeyRegistry
from windthrow.service.checkpoint.planner import Checkpoint, CheckpointPlanner
from windthrow.service.checkpoint.resume import PartitionOffsets, ResumePoint, choose_resume_point
from windthrow.service.checkpoint.state_records import Manifest, SavedState, StoredResolution, restart_tracking
from windthrow.service.status import Gauges
from windthrow.service.tasks.topic_context import TopicContext

log = logging.getLogger(__name__)


class LoadedPartition(NamedTuple):
    """An assigned partition whose state has been read."""

    partition: Partition
    state_partition: Partition
    saved: SavedState
    offsets: PartitionOffsets
    assigned_at: float


class Task:
    """The base class is a partition without keys, whose messages are forwarded to the re-key topic."""

    def __init__(self, context: TopicContext, loaded: LoadedPartition) -> None:
        self.context = context
        self.partition, self.state_partition, saved, offsets, self._assigned_at = loaded
        if saved.manifest:
            group, topic, number = saved.manifest.group, saved.manifest.topic, saved.manifest.partition
            if (group, topic, number) != (context.settings.group, *self.partition):
                raise StateError(f"it belongs to the group {group!r} on {topic!r}[{number}]")
        starts_at_end = context.topics.starts_at_end(self.partition, offsets.topic_id)
        point = choose_resume_point(saved.manifest, offsets, starts_at_end)
        for warning in point.warnings:
            log.warning("%s: %s", self.partition, warning)
        manifest = self._build_manifest(saved.manifest, offsets, point)
        self.registry = KeyRegistry(context.settings)
        self.planner = CheckpointPlanner(self.registry, manifest, saved, context.settings.snapshot_interval)
        self.buffer = PartitionBuffer(self.partition, manifest.replay_offset, offsets.end)
        self.live_offset = manifest.next_offset  # outputs below this offset are already published
        self.lost_count, self.is_replaying = point.lost_count, False

    def plan_checkpoint(self, max_bytes: int, save_all: bool, resolutions: list[StoredResolution]) -> Checkpoint | None:
        if self.is_replaying:
            return None
        offset = self.buffer.processed_offset
        return self.planner.plan_checkpoint(offset, self._export_key, max_bytes, save_all, resolutions)

    def get_gauges(self) -> Gauges:
        position = max(self.buffer.processed_offset, self.live_offset)
        return Gauges(partitions=1, lag=max(0, self.buffer.end_offset - position))

    def close(self) -> None:
        pass

    def _export_key(self, key: str) -> bytes:
        raise KeyError(key)

    def _build_manifest(self, saved: Manifest | None, offsets: PartitionOffsets, point: ResumePoint) -> Manifest:
        if saved and point.can_replay:
            replay_offset = max(saved.replay_offset, offsets.start)
            return replace(saved, replay_offset=replay_offset, fingerprint=self.context.fingerprint)
        clock = restart_tracking(saved.next_clock) if saved else {}
        epoch, resolutions = (saved.epoch + 1, saved.pending_resolutions) if saved else (0, [])
        identity = self.context.settings.group, self.partition.topic, offsets.topic_id, self.partition.number
        position = point.offset, point.offset, clock, clock
        return Manifest(*identity, epoch, self.context.fingerprint, *position, resolutions)
