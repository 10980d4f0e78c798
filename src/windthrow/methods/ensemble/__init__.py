"""Ensembles: the detector, its default members and member selection."""
