"""Sends incidents to Alertmanager and a webhook: filter, delivery queue, notifier, endpoint."""
