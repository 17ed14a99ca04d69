"""The covariances that a mixture's parameters could stand for, and whether the data bears them out."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy.special import softmax

from arviz_multimodal._runtime import Array

WEIGHT_STEPS = 20  # of EM, on the weights alone
FEWEST_ITEMS = 3  # for each feature, for a component's scatter to say anything

Candidate = tuple[tuple[str, ...], Array]


def mean_where_present(values: Array) -> Array:
    """Over the first axis; NaN for what no draw holds."""
    held = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return values.sum(axis=0, where=held) / held.sum(axis=0)


def candidates(values: dict[str, Array], size: int) -> Iterator[Candidate]:
    """The names of some (draw, component, ...) arrays, and the mean covariances that they give."""
    scales = {
        name: np.broadcast_to(x.reshape(*x.shape[:2], -1), (*x.shape[:2], size))
        for name, x in values.items()
        if x.shape[2:] in ((), (size,)) and not (x <= 0).any()
    }
    for name, x in values.items():
        if (matrix := _as_symmetric(x, size)) is None:
            continue
        if np.allclose(np.nan_to_num(matrix.diagonal(0, -2, -1), nan=1), 1):  # correlations
            for other, sd in scales.items():
                yield (other, name), mean_where_present(sd[..., None] * matrix * sd[..., None, :])
        else:
            yield (name,), mean_where_present(matrix)
            inverse = np.linalg.pinv(np.nan_to_num(matrix), hermitian=True)  # of a precision
            yield (name,), mean_where_present(np.where(np.isnan(matrix), np.nan, inverse))
    for name, x in scales.items():
        for power in (2, 1, -1):  # a standard deviation, a variance or a precision
            yield (name,), mean_where_present(x**power)[..., None] * np.eye(size)


def _as_symmetric(x: Array, size: int) -> Array | None:
    """A symmetric matrix itself, or the product of a Cholesky factor, which may be packed."""
    if x.shape[2:] == (size * (size + 1) // 2,):
        packed, x = x, np.zeros((*x.shape[:2], size, size))
        x[(..., *np.tril_indices(size))] = packed
    if x.shape[2:] != (size, size) or not np.isfinite(x[~np.isnan(x)]).all():
        return None
    if not np.nan_to_num(np.triu(x, 1)).any():
        return x @ x.swapaxes(-1, -2)
    return x if np.allclose(x, x.swapaxes(-1, -2), 1e-4, 0, equal_nan=True) else None


def misfit(data: Array, means: Array, covariances: Array) -> float:
    """How far the components' items are from having these moments, in nats for each feature.

    Items are shared out as in a normal mixture. This is then the Kullback-Leibler divergence of
    each component's scatter about its mean from its covariance, averaged over the items.
    """
    held, size = np.isfinite(means).all(axis=1), data.shape[1]
    if not held.any() or not np.isfinite(covariances[held]).all():
        return np.inf
    variances, axes = np.linalg.eigh(covariances[held])
    if variances.min() <= 0:
        return np.inf
    white = (data - means[held, None]) @ axes / np.sqrt(variances)[:, None]
    log_density = -((white**2).sum(axis=2) + np.log(variances).sum(axis=1)[:, None]) / 2
    counts = np.ones(len(white))
    for _ in range(WEIGHT_STEPS):
        shares = softmax(log_density + np.log(counts + 1e-300)[:, None], axis=0)
        counts = shares.sum(axis=1)
    if not (used := counts >= FEWEST_ITEMS * size).any():
        return np.inf
    scatter = (white * shares[..., None]).swapaxes(1, 2)[used] @ white[used]
    ratios = np.fmax(np.linalg.eigvalsh(scatter / counts[used, None, None]), 1e-300)
    return float(np.average((ratios - 1 - np.log(ratios)).mean(axis=1) / 2, weights=counts[used]))


def clearest_pair(data: Array, means: Array, covariances: Array) -> list[int]:
    """The two features in which the components are narrowest, against the data as a whole."""
    held, whole = covariances[np.isfinite(means).all(axis=1)], np.cov(data.T)

    def narrowness(pair: list[int]) -> float:
        cells = np.ix_(pair, pair)
        return np.linalg.slogdet(whole[cells])[1] - np.linalg.slogdet(held[:, *cells])[1].mean()

    return max(map(list, combinations(range(data.shape[1]), 2)), key=narrowness)
