"""Batch detectors as scikit-learn estimators, on the kernels that the stream uses."""

# Lazy, since each module imports other parts of scikit-learn.
lazy from windthrow.methods.conformal import ConformalDetector, discoveries, p_values
lazy from windthrow.methods.ensemble.detector import Ensemble
lazy from windthrow.methods.ensemble.members import Subspace, diverse_members
lazy from windthrow.methods.isolation_forest import IsolationForest
lazy from windthrow.methods.neighbours import LocalOutliers, NeighbourDistance
lazy from windthrow.methods.reduction import LowRankModel, PrincipalComponents
lazy from windthrow.methods.univariate.clustering import (
    LogisticRelabel,
    OneClassMajority,
    OneClassPairs,
    SmallerCluster,
)
lazy from windthrow.methods.univariate.fences import MedianDeviation, QuartileFences
lazy from windthrow.methods.univariate.majority import ConformalMajority, ConformalMajorityFDR, PolynomialBand
lazy from windthrow.methods.univariate.mixtures import GaussianMixtureSplit, KernelMixtureSplit
lazy from windthrow.methods.vd_lod.detector import VdLOD

__all__ = [
    "ConformalDetector",
    "ConformalMajority",
    "ConformalMajorityFDR",
    "Ensemble",
    "GaussianMixtureSplit",
    "IsolationForest",
    "KernelMixtureSplit",
    "LocalOutliers",
    "LogisticRelabel",
    "LowRankModel",
    "MedianDeviation",
    "NeighbourDistance",
    "OneClassMajority",
    "OneClassPairs",
    "PolynomialBand",
    "PrincipalComponents",
    "QuartileFences",
    "SmallerCluster",
    "Subspace",
    "VdLOD",
    "discoveries",
    "diverse_members",
    "p_values",
]
