import numpy as np

from windthrow.methods.vd_lod.pseudo_labels import UNLABELLED, propagate_labels


def test_labels_propagate_except_to_an_ambiguous_row():
    rows = np.array([[1, 9], [2, 8], [1.5, 9], [9, 1], [8, 2], [5, 5]])
    labels = np.array([0, UNLABELLED, UNLABELLED, 1, UNLABELLED, UNLABELLED])
    assert propagate_labels(rows, labels).tolist() == [0, 0, 0, 1, 1, UNLABELLED]
