"""Per-field stages: cells to signals, and signals against their own history."""
