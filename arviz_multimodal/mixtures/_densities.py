"""Component log densities on plain arrays.

Each takes observations as (1, item, 1, *features) and parameters as (draw, item, component, ...),
where any of those three may have length 1, and returns (draw, item, component, *features).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.stats

from arviz_multimodal._runtime import Array

LogDensity = Callable[..., Array]

CHECK_PARAMETERS = "Check the distribution and which variable is which parameter."


def as_log_density(distribution: Any) -> LogDensity:
    if is_multivariate_normal(distribution):
        return multivariate_normal
    if distribution is scipy.stats.norm:
        return _normal
    if distribution is scipy.stats.poisson:
        return _poisson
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


def _normal(observed: Array, *, loc: Any = 0.0, scale: Any = 1.0) -> Array:
    """Several times quicker than SciPy's, which checks and copies every broadcast entry."""
    n_draws, n_items, *rest = np.broadcast_shapes(observed.shape, np.shape(loc), np.shape(scale))
    # With the items side by side in memory, NumPy's inner loops are long.
    logs = np.moveaxis(np.empty((n_draws, *rest, n_items)), -1, 1)
    np.subtract(observed, loc, out=logs)
    logs *= np.sqrt(0.5) / scale
    logs *= logs
    return np.subtract(-np.log(np.sqrt(2 * np.pi) * scale), logs, out=logs)


def _poisson(observed: Array, *, mu: Array, loc: Any = 0) -> Array:
    if np.any(loc) or (mu <= 0).any():
        return scipy.stats.poisson.logpmf(observed, mu, loc)
    return observed * np.log(mu) - mu + (scipy.stats.poisson.logpmf(observed, 1) + 1)


def _from_class(distribution: type, observed: Array, **parameters: Array) -> Array:
    """SciPy's newer classes, such as ``scipy.stats.Normal``, have both methods."""
    instance = distribution(**parameters)
    discrete = np.isfinite(instance.logpmf(instance.median())).all()
    return instance.logpmf(observed) if discrete else instance.logpdf(observed)


def multivariate_normal(
    observed: Array, *, mean: Array, cov: Array | None = None, chol: Array | None = None
) -> Array:
    """``chol`` is a lower Cholesky factor, square or packed row by row.

    Features that are NaN are integrated out.
    """
    size = observed.shape[-1]
    if cov is not None and chol is None:
        factor = _factor_of_covariance(cov, size)
    elif chol is not None and cov is None:
        factor = _square_factor(chol, size)
    else:
        raise TypeError("The multivariate normal takes mean and exactly one of cov and chol.")
    if (np.diagonal(factor, axis1=-2, axis2=-1) <= 0).any():
        raise ValueError("chol must have a positive diagonal. Is it on the unconstrained scale?")
    residual, seen = observed - mean, ~np.isnan(observed[0, :, 0])
    if seen.all():
        return _centred_normal(residual, factor)
    logs = np.zeros(np.broadcast_shapes(residual.shape[:3], factor.shape[:3]))
    for pattern in np.unique(seen[seen.any(axis=1)], axis=0):
        items = (seen == pattern).all(axis=1)
        rows = (factor[:, items] if factor.shape[1] > 1 else factor)[..., pattern, :]
        marginal = np.linalg.cholesky(rows @ rows.mT)
        logs[:, items] = _centred_normal(residual[:, items][..., pattern], marginal)
    return logs


def _centred_normal(residual: Array, factor: Array) -> Array:
    whitened = np.einsum("...ij,...j->...i", np.linalg.inv(factor), residual, optimize=True)
    scales = np.sqrt(2 * np.pi) * np.diagonal(factor, axis1=-2, axis2=-1)
    return -np.vecdot(whitened, whitened) / 2 - np.log(scales).sum(axis=-1)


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


@dataclass(frozen=True)
class Densities:
    """Gives (draw, item, component) log densities of the data, from a block of each parameter.

    A missing observation, which is NaN, has a density of one. An absent component has none.
    """

    log_density: LogDensity
    observed: Array
    names: Sequence[str]
    size: int

    def __call__(self, present: Array, *block: Array) -> Array:
        shape = (len(present), self.observed.shape[1], self.size)
        values = (_with_stand_ins(np.asarray(part, np.float64), present) for part in block)
        parameters = dict(zip(self.names, values, strict=True))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            logs = np.asarray(self.log_density(self.observed, **parameters), np.float64)
            fits = all(n in (1, m) for n, m in zip(logs.shape, shape, strict=False))
            if logs.ndim < 3 or not fits:
                raise ValueError(
                    f"The log density has shape {logs.shape}, where (draw, item, component) is "
                    f"{shape}."
                )
            if (missing := np.isnan(self.observed)).any():
                if missing.shape[3:] != logs.shape[3:]:
                    missing = missing.all(axis=tuple(range(3, missing.ndim)))
                    missing = missing.reshape(missing.shape + (1,) * (logs.ndim - 3))
                logs = np.where(missing, 0, logs)
            logs = logs.sum(axis=tuple(range(3, logs.ndim))) if logs.ndim > 3 else logs
        if np.isnan(logs.max()):
            raise ValueError(
                f"The log density is NaN, so a parameter is outside its range. {CHECK_PARAMETERS}"
            )
        logs = logs if logs.shape == shape else np.broadcast_to(logs, shape).copy()
        return logs if present.all() else np.where(present[:, None], logs, -np.inf)


def _with_stand_ins(values: Array, present: Array) -> Array:
    """Lend absent components the values of a present one, so that the density can be computed."""
    if present.all() or values.shape[2] == 1:
        return values
    lender = np.where(present, np.arange(present.shape[1]), present.argmax(axis=1)[:, None])
    lender = lender.reshape(len(values), 1, -1, *[1] * (values.ndim - 3))
    return np.take_along_axis(values, lender, axis=2)


def classify(densities: Densities, weights: Array, *block: Array) -> Array:
    """Probabilities (draw, item, component) that each item came from each component."""
    logs = _weighted(densities, weights, *block)
    top = logs.max(axis=2, keepdims=True)
    if not np.isfinite(top).all():
        raise ValueError(
            "An observation has infinite density, or zero density in every component. "
            f"{CHECK_PARAMETERS}"
        )
    odds = np.exp(logs - top)
    return odds / odds.sum(axis=2, keepdims=True)


def mix(densities: Densities, weights: Array, *block: Array) -> Array:
    """The mixture's density, as (draw, item)."""
    return np.exp(_weighted(densities, weights, *block)).sum(axis=2)


def _weighted(densities: Densities, weights: Array, *block: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(weights > 0, densities(*block) + np.log(weights, dtype=float), -np.inf)
