"""The worker: startup, group membership, the poll loop and commits."""
