"""Component log densities on plain arrays.

Each takes observations as (1, item, 1, *features) and parameters as (draw, item, component, ...),
where any of those three may have length 1, and returns (draw, item, component, *features).
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.stats

from arviz_multimodal._runtime import Array

LogDensity = Callable[..., Array]


def as_log_density(distribution: Any) -> LogDensity:
    if is_multivariate_normal(distribution):
        return multivariate_normal
    if isinstance(distribution, scipy.stats.rv_continuous):
        return distribution.logpdf
    if isinstance(distribution, scipy.stats.rv_discrete):
        return distribution.logpmf
    if isinstance(distribution, type) and hasattr(distribution, "logpmf"):
        return partial(_from_class, distribution)
    if callable(distribution) and not hasattr(distribution, "rvs"):
        return distribution
    raise TypeError(
        "distribution must be a univariate scipy.stats distribution that is not frozen, such as "
        "scipy.stats.norm, or scipy.stats.multivariate_normal, or a function "
        "(observed, **parameters) -> log density."
    )


def is_multivariate_normal(distribution: Any) -> bool:
    return isinstance(distribution, type(scipy.stats.multivariate_normal))


def _from_class(distribution: type, observed: Array, **parameters: Array) -> Array:
    """SciPy's newer classes, such as ``scipy.stats.Normal``, have both methods."""
    instance = distribution(**parameters)
    discrete = np.isfinite(instance.logpmf(instance.median())).all()
    return instance.logpmf(observed) if discrete else instance.logpdf(observed)


def multivariate_normal(
    observed: Array, *, mean: Array, cov: Array | None = None, chol: Array | None = None
) -> Array:
    """Up to a constant. ``chol`` is a lower Cholesky factor, square or packed row by row."""
    size = observed.shape[-1]
    if cov is not None and chol is None:
        factor = _factor_of_covariance(cov, size)
    elif chol is not None and cov is None:
        factor = _square_factor(chol, size)
    else:
        raise TypeError("The multivariate normal takes mean and exactly one of cov and chol.")
    diagonal = np.diagonal(factor, axis1=-2, axis2=-1)
    if (diagonal <= 0).any():
        raise ValueError("chol must have a positive diagonal. Is it on the unconstrained scale?")
    whitened = np.einsum("...ij,...j->...i", np.linalg.inv(factor), observed - mean)
    return -np.vecdot(whitened, whitened) / 2 - np.log(diagonal).sum(axis=-1)


def _factor_of_covariance(cov: Array, size: int) -> Array:
    if cov.ndim < 5:  # one variance, or one per feature, as SciPy allows
        cov = cov.reshape(*cov.shape[:3], -1, 1) * np.eye(size)
    scale = np.abs(np.diagonal(cov, axis1=-2, axis2=-1)[..., None]) ** 0.5
    if cov.shape[3:] != (size, size) or (np.abs(cov - cov.mT) > 1e-4 * scale * scale.mT).any():
        raise ValueError(
            f"cov must hold symmetric {size} × {size} matrices. Pass a Cholesky factor as chol."
        )
    try:
        return np.linalg.cholesky(cov)
    except np.linalg.LinAlgError:
        raise ValueError("cov is not positive definite in every draw.") from None


def _square_factor(chol: Array, size: int) -> Array:
    rows, columns = np.tril_indices(size)
    if chol.shape[3:] == (len(rows),):
        square = np.zeros((*chol.shape[:3], size, size))
        square[..., rows, columns] = chol
        return square
    if chol.shape[3:] != (size, size) or np.triu(chol, 1).any():
        raise ValueError(
            f"chol must hold lower triangular {size} × {size} matrices, or their {len(rows)} "
            "packed entries. Pass a covariance as cov."
        )
    return chol


def classify(
    log_density: LogDensity, observed: Array, weights: Array, parameters: dict[str, Array]
) -> Array:
    """Probabilities (draw, item, component) that each item came from each component."""
    shape = (len(weights), observed.shape[1], weights.shape[2])
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.asarray(log_density(observed, **parameters), np.float64)
        if logs.ndim < 3 or any(n not in (1, m) for n, m in zip(logs.shape, shape, strict=False)):
            raise ValueError(
                f"The log density has shape {logs.shape}, where (draw, item, component) is {shape}."
            )
        logs = logs.sum(axis=tuple(range(3, logs.ndim))) + np.log(weights)
    top = logs.max(axis=2, keepdims=True)
    if not np.isfinite(top).all():
        cause = (
            "The log density is NaN, so a parameter is outside its range"
            if np.isnan(top).any()
            else "An observation has infinite density, or zero density in every component"
        )
        raise ValueError(f"{cause}. Check the distribution and which variable is which parameter.")
    odds = np.exp(logs - top)
    return odds / odds.sum(axis=2, keepdims=True)
