"""Local density verification: compares a candidate's isolation with that of its nearest inliers."""

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.scoring.neighbours import compute_squared_distances, get_value, pop_nearest


@no_alloc_kernel
def compute_density_ratio(
    columns: np.ndarray, row_count: int, query: np.ndarray, k: int, min_distance: float, buffer: np.ndarray
) -> float:
    """Return the mean distance from `query` to its `k` nearest rows, divided by the same mean for those rows.

    The ratio is near 1 inside a cluster of any density. Features that are NaN in `query` are ignored, so a block of
    features can be tested alone. Distances are raised to `min_distance`, or duplicates would make the ratio infinite.
    `buffer` has three rows, each with at least `row_count` and `len(query)` entries.
    """
    k = min(k, row_count - 1)
    if k < 1:
        return np.nan
    query_distances, neighbour_distances, neighbour = buffer[0], buffer[1], buffer[2, : len(query)]
    compute_squared_distances(columns, row_count, query, query_distances)
    query_total = neighbour_total = 0.0
    for _ in range(k):
        nearest, distance = pop_nearest(query_distances, row_count)
        query_total += max(distance, min_distance)
        for feature in range(len(query)):
            neighbour[feature] = query[feature] if np.isnan(query[feature]) else get_value(columns, feature, nearest)
        compute_squared_distances(columns, row_count, neighbour, neighbour_distances)
        neighbour_distances[nearest] = np.inf
        for _ in range(k):
            neighbour_total += max(pop_nearest(neighbour_distances, row_count)[1], min_distance) / k
    return query_total / neighbour_total
