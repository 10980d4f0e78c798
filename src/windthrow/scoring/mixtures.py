"""Expectation-maximisation (EM) for two-component mixtures of Gaussians or of kernel density estimates.

`posterior` is each row's probability of the second component. It holds the initial values, and then the result.
"""

import numpy as np
from numpy import ndarray, uint64

from windthrow.jit.decorators import kernel, no_alloc_kernel
from windthrow.scoring.whitening import set_cholesky_entry

# Prevents division by zero when a component is empty.
_EPSILON = 1e-12
# In bandwidths. Beyond this radius a Gaussian kernel is below 2e-8 of its peak.
_KERNEL_RADIUS = 6.0


@no_alloc_kernel
def _compute_dot_product(left: ndarray, right: ndarray) -> float:
    a = b = c = d = 0.0  # four accumulators hide the latency of an addition
    for block in range(uint64(left.size // 4)):
        index = uint64(4) * block
        a += left[index] * right[index]
        b += left[index + uint64(1)] * right[index + uint64(1)]
        c += left[index + uint64(2)] * right[index + uint64(2)]
        d += left[index + uint64(3)] * right[index + uint64(3)]
    for row in range(left.size - left.size % 4, left.size):
        a += left[row] * right[row]
    return (a + b) + (c + d)


@no_alloc_kernel
def _fit_component(
    columns: ndarray, weights: ndarray, ridge: float, mean: ndarray, cholesky: ndarray, buffer: ndarray
) -> float:
    """Fill the weighted `mean` and the `cholesky` factor of the covariance, and return the total weight."""
    (feature_count, row_count), total = columns.shape, _EPSILON
    for row in range(row_count):
        total += weights[row]
    for i in range(feature_count):
        mean[i] = centre = _compute_dot_product(weights, columns[i]) / total
        for row in range(row_count):
            buffer[i, row] = np.sqrt(weights[row]) * (columns[i, row] - centre)
        for j in range(i + 1):
            set_cholesky_entry(cholesky, i, j, _compute_dot_product(buffer[i], buffer[j]) / total, ridge)
    return total


@no_alloc_kernel
def evaluate_gaussian(columns: ndarray, mean: ndarray, cholesky: ndarray, buffer: ndarray, out: ndarray) -> None:
    """Fill `out` with log densities, up to a constant. `columns` and `buffer` have the shape (features, rows)."""
    feature_count, row_count = columns.shape
    for row in range(row_count):
        out[row] = 0.0
    for i in range(feature_count):
        centre, scale, log_scale = mean[i], 1 / cholesky[i, i], np.log(cholesky[i, i])
        for row in range(row_count):
            buffer[i, row] = columns[i, row] - centre
        for k in range(i):
            coefficient = cholesky[i, k]
            for row in range(row_count):
                buffer[i, row] -= coefficient * buffer[k, row]
        for row in range(row_count):
            buffer[i, row] *= scale
            out[row] -= 0.5 * buffer[i, row] * buffer[i, row] + log_scale


@kernel
def fit_gaussian_mixture(columns: ndarray, posterior: ndarray, ridge: float, tolerance: float, max_iter: int) -> tuple:
    """Return the mean log-likelihood up to a constant, the iteration count, the weights, means and Cholesky factors."""
    feature_count, row_count = columns.shape
    weights, means, factors = np.empty(2), np.empty((2, feature_count)), np.zeros((2, feature_count, feature_count))
    buffer, log_densities, complement = np.empty(columns.shape), np.empty((2, row_count)), np.empty(row_count)
    log_likelihood = -np.inf
    for iteration in range(max_iter):
        for row in range(row_count):
            complement[row] = 1 - posterior[row]
        for component in range(2):
            row_weights, mean, cholesky = posterior if component else complement, means[component], factors[component]
            weights[component] = _fit_component(columns, row_weights, ridge, mean, cholesky, buffer) / row_count
            evaluate_gaussian(columns, mean, cholesky, buffer, log_densities[component])
        previous, log_likelihood, product = log_likelihood, 0.0, 1.0
        log_first, log_second = np.log(weights[0]), np.log(weights[1])
        for row in range(row_count):
            first, second = log_densities[0, row] + log_first, log_densities[1, row] + log_second
            odds = np.exp(-abs(first - second))
            posterior[row] = (1.0 if second > first else odds) / (1 + odds)
            log_likelihood += max(first, second)
            product *= 1 + odds
            if row % 512 == 511:  # one logarithm covers many factors, since each is at most 2
                log_likelihood, product = log_likelihood + np.log(product), 1.0
        log_likelihood = (log_likelihood + np.log(product)) / row_count
        if abs(log_likelihood - previous) < tolerance or iteration == max_iter - 1:
            break
    return log_likelihood, iteration + 1, weights, means, factors


@kernel
def fit_kernel_mixture(
    bins: ndarray, counts: ndarray, centres: ndarray, posterior: ndarray, tolerance: float, max_iter: int
) -> tuple[int, ndarray]:
    """Run non-parametric EM on binned rows. Return the iteration count, and each component's mass in each bin.

    `bins[row, feature]` is a bin index, and the row has multiplicity `counts[row]`. `centres` are the bins' positions
    in bandwidths, ascending, with more than the kernel radius between the bins of different features.
    """
    (row_count, feature_count), bin_count = bins.shape, centres.size
    lows, highs = np.searchsorted(centres, centres - _KERNEL_RADIUS), np.searchsorted(centres, centres + _KERNEL_RADIUS)
    band_matrix = np.empty((bin_count, (highs - lows).max()))
    for target in range(bin_count):
        for source in range(lows[target], highs[target]):
            band_matrix[target, source - lows[target]] = np.exp(-0.5 * (centres[target] - centres[source]) ** 2)
    mass, log_ratios, weight, total = np.empty((2, bin_count)), np.empty(bin_count), -1.0, counts.sum()
    for iteration in range(max_iter):
        mass[:] = 0.0
        previous, weight = weight, 0.0
        for row in range(row_count):
            weight += counts[row] * posterior[row] / total
            for feature in range(feature_count):
                mass[0, bins[row, feature]] += counts[row] * (1 - posterior[row])
                mass[1, bins[row, feature]] += counts[row] * posterior[row]
        if abs(weight - previous) < tolerance or iteration == max_iter - 1:
            break
        prior_log_odds = np.log((weight + _EPSILON) / (1 - weight + _EPSILON))
        for target in range(bin_count):
            first = second = _EPSILON**2
            for source in range(uint64(lows[target]), uint64(highs[target])):
                kernel_value = band_matrix[target, uint64(source - uint64(lows[target]))]
                first, second = first + kernel_value * mass[0, source], second + kernel_value * mass[1, source]
            log_ratios[target] = np.log(second / first) - prior_log_odds
        for row in range(row_count):
            log_odds = prior_log_odds
            for feature in range(feature_count):
                log_odds += log_ratios[bins[row, feature]]
            posterior[row] = 1 / (1 + np.exp(-log_odds))
    return iteration + 1, mass


@no_alloc_kernel
def evaluate_kernel_density(values: ndarray, centres: ndarray, log_mass: ndarray, out: ndarray) -> None:
    """Fill `out` with log densities, up to a constant. Log-sum-exp keeps them finite far from all `centres`."""
    for row in range(values.size):
        maximum, total = -np.inf, 0.0
        for index in range(centres.size):
            maximum = max(maximum, log_mass[index] - 0.5 * (values[row] - centres[index]) ** 2)
        for index in range(centres.size):
            term = log_mass[index] - 0.5 * (values[row] - centres[index]) ** 2 - maximum
            if term > -0.5 * _KERNEL_RADIUS**2:
                total += np.exp(term)
        out[row] = maximum + np.log(total)
