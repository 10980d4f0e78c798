"""Isolation forests in flat arrays: construction, traversal and batch scoring."""
