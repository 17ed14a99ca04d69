"""The covariances that a mixture's parameters could stand for, tested against the data."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy.special import softmax

from arviz_multimodal._runtime import Array

AGREEMENT = 1e-3  # relative, between two forms of a matrix that were stored in few digits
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
    """A symmetric matrix itself, or the product of a Cholesky factor."""
    if np.isinf(x).any():
        return None
    if (factor := _as_triangle(x, x.shape[:2], size)) is not None:
        return factor @ factor.swapaxes(-1, -2)
    is_square = x.shape[2:] == (size, size)
    return x if is_square and np.allclose(x, x.swapaxes(-1, -2), AGREEMENT, 0, True) else None


def _as_triangle(x: Array, batch: tuple[int, ...], size: int) -> Array | None:
    """Lower triangular matrices, which may be packed row after row, as PyMC stores them."""
    if x.shape == (*batch, size * (size + 1) // 2):
        unpacked = np.zeros((*batch, size, size))
        unpacked[..., *np.tril_indices(size)] = x
        return unpacked
    is_square = x.shape == (*batch, size, size)
    return x if is_square and not np.nan_to_num(np.triu(x, 1)).any() else None


def is_triangular(x: Array, size: int) -> bool:
    """Of (draw, component, ...) values."""
    return _as_triangle(x, x.shape[:2], size) is not None


def is_cholesky_of(x: Array, matrix: Array) -> bool:
    """Whether the product of x with its transpose is the matrix, or has it as its correlations."""
    if matrix.ndim < 2 or not 1 < matrix.shape[-1] == matrix.shape[-2]:
        return False
    if (factor := _as_triangle(x, matrix.shape[:-2], matrix.shape[-1])) is None:
        return False
    with np.errstate(all="ignore"):
        forms = factor, factor / np.linalg.norm(factor, axis=-1, keepdims=True)
        is_product = any(np.allclose(f @ f.swapaxes(-1, -2), matrix, AGREEMENT, 0) for f in forms)
    return is_product and bool(np.triu(matrix, 1).any())


def misfit(data: Array, means: Array, covariances: Array) -> tuple[float, Array]:
    """How far the items are from having these moments, and how many each component has.

    Items are shared out as in a normal mixture. The misfit is the Kullback-Leibler divergence of
    each component's scatter about its mean from its covariance, for each item and feature.
    """
    held, size, sizes = np.isfinite(means).all(axis=1), data.shape[1], np.zeros(len(means))
    if not held.any() or not np.isfinite(covariances[held]).all():
        return np.inf, sizes
    variances, axes = np.linalg.eigh(covariances[held])
    if variances.min() <= 0:
        return np.inf, sizes
    white = (data - means[held, None]) @ axes / np.sqrt(variances)[:, None]
    log_density = -((white**2).sum(axis=2) + np.log(variances).sum(axis=1)[:, None]) / 2
    counts = np.ones(len(white))
    for _ in range(WEIGHT_STEPS):
        shares = softmax(log_density + np.log(counts + 1e-300)[:, None], axis=0)
        counts = shares.sum(axis=1)
    sizes[held] = counts
    if not (used := counts >= FEWEST_ITEMS * size).any():
        return np.inf, sizes
    scatter = (white * shares[..., None]).swapaxes(1, 2)[used] @ white[used]
    ratios = np.fmax(np.linalg.eigvalsh(scatter / counts[used, None, None]), 1e-300)
    divergences = (ratios - 1 - np.log(ratios)).mean(axis=1) / 2
    return float(np.average(divergences, weights=counts[used])), sizes


def clearest_pair(data: Array, covariances: Array) -> list[int]:
    """The two features in which the components are narrowest, against the data as a whole."""
    whole = np.cov(data.T)

    def narrowness(pair: list[int]) -> float:
        cells = np.ix_(pair, pair)
        return (
            np.linalg.slogdet(whole[cells])[1] - np.linalg.slogdet(covariances[:, *cells])[1].mean()
        )

    return max(map(list, combinations(range(data.shape[1]), 2)), key=narrowness)
