"""Whether a symmetry is exact: a true one leaves the log density unchanged."""

from collections.abc import Iterable

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.multimodality._mixing import standard_error
from arviz_multimodal.symmetry import Transform

SIGNIFICANT = 4.0  # standard errors
LEAST_GAP = 0.2  # in log density
COMMON = 0.2  # of some chain; rarer orientations are mostly mismatched draws from the tails
MIN_GROUP = 20


def orientations(transforms: Iterable[Transform], n_samples: int) -> Array:
    """As (sample, column): where each component or factor came from, and with which sign."""
    columns: list[Array] = [np.zeros((n_samples, 0), np.int8)]
    for transform in transforms:
        if transform.rotation is None:
            columns += [transform.permutation, transform.sign]
        else:
            matrices = transform.matrix().reshape(n_samples, -1).round(6) + 0.0
            columns.append(np.unique(matrices, axis=0, return_inverse=True)[1].reshape(-1, 1))
    return np.concatenate(columns, axis=1)


def densest_copies(log_density: Array, orientation: Array, chain: Array) -> Array:
    """Which draws are left once chains and orientations of clearly lower density are dropped.

    Aligned draws of one mode cover the same ground, so their mean log densities differ only if
    the symmetry is not exact.
    """
    keep = np.ones(len(chain), bool)
    while True:
        shortfalls = [
            _largest_shortfall(log_density[keep], column[keep], chain[keep])
            for column in (chain, *orientation.T)
        ]
        score, lower = max(shortfalls, key=lambda found: found[0])
        if score < SIGNIFICANT:
            return keep
        keep[np.flatnonzero(keep)[lower]] = False


def usual_copies(orientation: Array, chain: Array) -> Array:
    """Which draws are left once orientations that every chain tends to leave are dropped."""
    keep = np.ones(len(chain), bool)
    for column in orientation.T:
        group, share = _largest_shares(column, chain)
        narrower = keep & (share >= 0.6 * share.max())[group]
        if narrower.mean() >= 0.25:
            keep = narrower
    return keep


def _largest_shares(column: Array, chain: Array) -> tuple[Array, Array]:
    """Each draw's group, and the largest share that each group holds of any chain."""
    group, chain = (np.unique(values, return_inverse=True)[1] for values in (column, chain))
    counts = np.zeros((chain.max() + 1, group.max() + 1))
    np.add.at(counts, (chain, group), 1)
    return group, (counts / counts.sum(axis=1, keepdims=True)).max(axis=0)


def _largest_shortfall(log_density: Array, column: Array, chain: Array) -> tuple[float, Array]:
    """The group that lies most standard errors below another: by how many, and its draws."""
    group, share = _largest_shares(column, chain)
    tested = np.flatnonzero((share >= COMMON) & (np.bincount(group) >= MIN_GROUP))
    if len(tested) < 2:
        return 0.0, np.zeros(len(chain), bool)
    series = [log_density[group == member] for member in tested]
    mean = np.array([values.mean() for values in series])
    error = np.array([standard_error(values) for values in series]) + 1e-12
    gap = mean - mean[:, None]
    score = np.where(gap > LEAST_GAP, gap / np.hypot(error, error[:, None]), 0).max(axis=1)
    return float(score.max()), group == tested[score.argmax()]
