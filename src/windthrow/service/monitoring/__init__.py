"""Observers that keep the state behind the metrics and the live page."""
