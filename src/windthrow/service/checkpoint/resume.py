"""Chooses the offset at which a partition resumes, from its manifest, the group's offset and the log's bounds."""

from typing import NamedTuple

from windthrow.service.checkpoint.state_records import Manifest


class PartitionOffsets(NamedTuple):
    topic_id: str
    start: int
    end: int
    committed: int | None
    is_service_commit: bool  # False if a tool has set `committed`


class ResumePoint(NamedTuple):
    offset: int  # the first offset whose outputs are not published yet
    warnings: tuple[str, ...] = ()
    can_replay: bool = False  # the saved state, plus a replay, leads to `offset`
    lost_count: int = 0  # offsets that expired before they were read


def choose_resume_point(manifest: Manifest | None, offsets: PartitionOffsets, starts_at_end: bool) -> ResumePoint:
    point, start, end = _choose_unbounded_point(manifest, offsets, starts_at_end), offsets.start, offsets.end
    if point.offset > end:
        warning = f"the log ends at {end}, before offset {point.offset}: it was truncated; reading it from its start"
        return ResumePoint(start, (*point.warnings, warning))
    if (lost_count := start - point.offset) > 0:
        warning = (
            f"offsets {point.offset} to {start - 1} expired before they were read, so up to {lost_count:,} messages "
            "were never scored; resuming from the saved state. Raise the topic's retention, or add workers"
        )
        return ResumePoint(start, (*point.warnings, warning), lost_count=lost_count)
    return point


def _choose_unbounded_point(manifest: Manifest | None, offsets: PartitionOffsets, starts_at_end: bool) -> ResumePoint:
    committed = offsets.committed
    if manifest is None:
        if committed is None:
            return ResumePoint(offsets.end if starts_at_end else offsets.start)
        warning = f"the group is at offset {committed}, but its saved state is missing; every key warms up again"
        return ResumePoint(committed, (warning,) if offsets.is_service_commit else ())

    saved = manifest.next_offset
    if manifest.topic_id and offsets.topic_id and manifest.topic_id != offsets.topic_id:
        # The service commits its offset with the manifest, so that offset refers to the deleted topic.
        offset = 0 if committed is None or offsets.is_service_commit else committed
        warning = f"the topic was deleted and recreated; resuming from the saved state, at offset {offset}"
        return ResumePoint(offset, (warning,))
    if committed is None:
        warning = (
            f"the group's offset was deleted or has expired; resuming from the saved state, at offset {saved}. "
            "To discard that state, use a new group"
        )
        return ResumePoint(saved, (warning,), can_replay=True)
    # Without transactions, a crash can leave the service's commit behind the manifest.
    if committed == saved or (offsets.is_service_commit and committed < saved):
        return ResumePoint(saved, can_replay=True)
    effect = "skipped" if committed > saved else "scored again; use a new group to discard the models too"
    warning = f"the group's offset was reset from {saved} to {committed}; resuming from the saved state"
    return ResumePoint(committed, (f"{warning}, so the messages between are {effect}",))
