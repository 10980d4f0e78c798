"""Self-training: labels propagate to unlabelled rows by Bray-Curtis distance to the class centroids."""

import numpy as np
from scipy.spatial.distance import cdist

UNLABELLED = -1

# A row gets a label if its distance to that centroid is below this fraction of its distance to the second nearest.
_MAX_DISTANCE_RATIO = 0.7
# Each iteration moves the centroids slightly; after this many, almost no further row gets a label.
_MAX_ITERATIONS = 5


def propagate_labels(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return class indices for positive `rows`. The given `labels` are kept, and ambiguous rows stay `UNLABELLED`."""
    labels, classes = labels.copy(), np.unique(labels[labels != UNLABELLED])
    for _ in range(_MAX_ITERATIONS if classes.size > 1 else 0):
        distances = cdist(rows, np.array([rows[labels == label].mean(axis=0) for label in classes]), "braycurtis")
        nearest, second_nearest = np.partition(distances, 1, axis=1)[:, :2].T
        confident = (labels == UNLABELLED) & (nearest < _MAX_DISTANCE_RATIO * second_nearest)
        if not confident.any():
            break
        labels[confident] = classes[distances[confident].argmin(axis=1)]
    return labels
