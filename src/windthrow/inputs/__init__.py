"""Converts messages, files and data frames to batches for the detector."""
