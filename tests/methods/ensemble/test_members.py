import numpy as np

from windthrow.methods import Ensemble, Subspace

NORMAL = np.random.default_rng(0).normal(size=(400, 4))


def test_identical_subspaces_sample_different_features_and_rows():
    ensemble = Ensemble([Subspace(features=0.5, rows=0.25)] * 6, random_state=0).fit(NORMAL)
    members = [adapter.detector for adapter in ensemble.adapters_]
    assert len({tuple(member.features_) for member in members}) > 2
    assert {(member.features_.size, member.adapter_.detector.max_samples_) for member in members} == {(2, 100)}
