"""Readers of files, pipes and data frames, one chunk at a time."""
