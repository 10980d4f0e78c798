"""Optional methods that run in Python."""

from windthrow.settings.detector import DetectorSettings
from windthrow.settings.plugins import BATCH_METHODS
from windthrow.stream.plugins.host import Plugins


def create_plugins(settings: DetectorSettings) -> Plugins | None:
    """Return None if `settings` selects only compiled methods."""
    if not (settings.python_members or settings.labeller in BATCH_METHODS or settings.verification in BATCH_METHODS):
        return None
    from windthrow.stream.plugins.python_methods import PythonMethods  # scikit-learn takes a second to import

    return PythonMethods(settings)
