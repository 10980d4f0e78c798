"""Forests, distances, whitening and mixtures: arrays in, scores out."""
