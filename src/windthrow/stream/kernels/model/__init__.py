"""Training of a key's model: stored rows, pseudo-labels and rebuilds."""
