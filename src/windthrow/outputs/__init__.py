"""Alerts, incidents and dead letters: their records, redaction, text and files."""
