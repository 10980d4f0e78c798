"""Comparisons and simulations of the batch methods."""
