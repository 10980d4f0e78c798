"""Creates a detector from settings, a saved model and a baseline file."""

from pathlib import Path

from windthrow.settings.detector import DetectorSettings
from windthrow.settings.loading import ScanSettings
from windthrow.stream.detector import Detector
lazy from windthrow.inputs.sources.reader import read_source  # the service needs polars for nothing else


def create_detector(settings: ScanSettings, model: Path | str | None = None) -> Detector:
    """With `model`, only the settings that were set explicitly override the saved ones."""
    if model is None:
        detector = Detector.from_settings(settings)
    else:
        explicit_names = settings.model_fields_set & DetectorSettings.model_fields.keys()
        detector = Detector.load(model, **{name: getattr(settings, name) for name in explicit_names})
    if settings.baseline:
        detector.set_baseline(chunk.decoded.batch for chunk in read_source(settings.baseline, settings))
    return detector
