"""ArviZ's Pareto smoothing of importance weights, the same under both generations.

Vehtari, Simpson, Gelman, Yao and Gabry (2024), Pareto smoothed importance sampling.
"""

import warnings

import numpy as np
from scipy.special import logsumexp

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.generations import LEGACY_ARVIZ

FEWEST_WEIGHTS = 30  # that leave ArviZ a tail to fit
# The shape ignores scale, so round-off alone can look heavy-tailed. A tail whose largest weight is
# under twice its smallest is bounded for every purpose.
FLAT_TAIL = np.log(2)


def pareto_k_limit(n_draws: int) -> float:
    """The highest k at which so many draws give a reliable mean. No practical number passes 0.7."""
    return float(min(1 - 1 / np.log10(max(n_draws, 10)), 0.7))


def smooth(log_weights: Array) -> tuple[Array, float]:
    """Smoothed log weights that sum to one, and the Pareto shape k of their tail.

    k is 0 for a flat tail, and infinite for one that cannot be fitted. Zero weights stay zero.
    """
    positive = log_weights > -np.inf
    smoothed = log_weights - logsumexp(log_weights)
    values = smoothed[positive]
    tail = np.sort(values)[-int(min(len(values) / 5, 3 * np.sqrt(len(values)))) :]
    if np.ptp(tail) < FLAT_TAIL:
        return smoothed, 0.0
    if len(values) < FEWEST_WEIGHTS:
        return smoothed, np.inf
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        fitted, k = _psislw(values)
    if not (np.isfinite(k) and np.isfinite(fitted).all()):
        return smoothed, np.inf
    smoothed[positive] = fitted
    return smoothed, float(k)


def _psislw(log_weights: Array) -> tuple[Array, float]:
    # Imported late, because ArviZ loads pyplot.
    if LEGACY_ARVIZ:
        from arviz import psislw

        return psislw(log_weights)
    from arviz_stats.base import array_stats

    return array_stats.psislw(-log_weights)  # it expects log likelihoods, and negates them
