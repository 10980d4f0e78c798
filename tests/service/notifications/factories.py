from windthrow.outputs.incidents import IncidentView
from windthrow.service.notifications.notifier import Notifier
from windthrow.service.notifications.receivers import create_receivers
from windthrow.settings.loading import Settings


def create_incident(incident_id, severity="high", resolution=None):
    key, opened_at = f"key-{incident_id}", "2999-01-01T00:00:00Z"
    return IncidentView(incident_id, "anomaly", "in", key, severity, "cpu", opened_at, 1, resolution=resolution)


def create_resolved_incident(incident_id):
    return create_incident(incident_id, resolution="recovered")


def create_notifier(**settings):
    (receiver,) = create_receivers(Settings.from_mapping(settings))
    return Notifier(receiver)
