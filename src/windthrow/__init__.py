"""Streaming anomaly detection: isolation forests, conformal p-values and verified alerts."""

from windthrow.errors import WindthrowError

# Lazy, so that `windthrow --help` does not import numba and scikit-learn.
lazy from windthrow.methods.isolation_forest import IsolationForest
lazy from windthrow.scanning.scan import scan, scan_incidents
lazy from windthrow.stream.detector import Detector
lazy from windthrow.stream.verdicts import Verdicts

__all__ = ["Detector", "IsolationForest", "Verdicts", "WindthrowError", "scan", "scan_incidents"]
