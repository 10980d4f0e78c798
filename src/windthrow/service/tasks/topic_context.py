"""The configuration and decoder that all partitions of one input share. It holds no results."""

import logging
from collections.abc import Iterable
from hashlib import sha256

from windthrow.inputs.decoded import DecodedBatch
from windthrow.inputs.decoding import make_decoder
from windthrow.inputs.sources.detector_factory import create_detector
from windthrow.kafka.cluster import Cluster
from windthrow.kafka.messages import Messages
from windthrow.outputs.builders import Origin, build_dead_letter
from windthrow.outputs.records import DeadLetter, Source
from windthrow.outputs.redaction import Redactor
from windthrow.service.tasks.topics import InputTopics
from windthrow.settings.inputs import InputSettings
from windthrow.settings.loading import Settings
from windthrow.stream.detector import Detector
from windthrow.stream.state.snapshot import read_saved_keys

log = logging.getLogger(__name__)


class TopicContext:
    def __init__(self, name: str, settings: Settings, cluster: Cluster) -> None:
        self.name, self.settings = name, settings
        settings.require_saveable()
        # Trained once for all partitions, and now, so that an invalid file is rejected before any topic is created.
        self._baseline_detector = create_detector(settings) if settings.baseline else None
        self._decoder = make_decoder(settings, name)
        self.redactor = Redactor(settings, settings.include_record)
        self.initial_snapshots = dict(read_saved_keys(settings.model)) if settings.model else {}
        self.topics = InputTopics(cluster, name, settings, self._decoder.keyed_by_payload and settings.rekey)
        self.fingerprint = self._compute_fingerprint()
        self._logged_kinds: set[str] = set()

    def create_detector(self) -> Detector:
        detector = Detector.from_settings(self.settings)
        if self._baseline_detector is not None:
            detector.share_baseline(self._baseline_detector)
        return detector

    def decode_messages(self, messages: Messages) -> DecodedBatch:
        decoded = self._decoder.decode(messages.values, messages.keys)
        for index, warning in decoded.warnings:
            log.warning("%s[%d] offset %d: %s", self.name, messages.partitions[index], messages.offsets[index], warning)
        return decoded

    def get_origin(self, messages: Messages, index: int) -> Origin:
        source = Source(topic=self.name, partition=int(messages.partitions[index]), offset=int(messages.offsets[index]))
        return Origin(source, int(messages.timestamps[index]), self.settings.group)

    def build_dead_letters(self, messages: Messages, rejected: Iterable[tuple[int, str]]) -> list[DeadLetter]:
        """`rejected` has an index into `messages` and a reason for each dead letter."""
        keys, values, redactor = messages.keys, messages.values, self.redactor
        return [
            build_dead_letter(keys[index], values[index] or b"", reason, self.get_origin(messages, index), redactor)
            for index, reason in rejected
        ]

    def warn_once(self, kind: str, text: str) -> None:
        if kind not in self._logged_kinds:
            self._logged_kinds.add(kind)
            log.warning("%s: %s", self.name, text)

    def _compute_fingerprint(self) -> str:
        """A hash of everything that would make a replay differ from the first pass."""
        input_settings = self.settings.model_dump_json(include=set(InputSettings.model_fields), exclude_defaults=True)
        digest = sha256((self.settings.compute_fingerprint() + input_settings).encode())
        for snapshot in self.initial_snapshots.values():
            digest.update(snapshot)
        return digest.hexdigest()[:16]
