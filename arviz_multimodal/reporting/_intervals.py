"""Means and intervals of (sample, ...) values, where NaN is absent and angles wrap."""

import warnings

import numpy as np

from arviz_multimodal._runtime import Array, blocks

BLOCK_ENTRIES = 1 << 22


def describe(values: Array, prob: float, kind: str) -> Array:
    """The mean, the standard deviation and the ends of the "eti" or "hdi" interval, stacked."""
    ends = _highest_density if kind == "hdi" else _equal_tailed
    flat = values.reshape(len(values), -1)
    found = np.empty((4, flat.shape[1]))
    for columns in blocks(flat.shape[1], max(BLOCK_ENTRIES // len(flat), 1)):
        block = np.ascontiguousarray(flat[:, columns].T, float)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # never present
            found[0, columns] = np.nanmean(block, axis=1)
            found[1, columns] = np.nanstd(block, axis=1, ddof=1)
            found[2:, columns] = ends(np.sort(block), (~np.isnan(block)).sum(axis=1), prob)
    return found.reshape(4, *values.shape[1:])


def _highest_density(ordered: Array, count: Array, prob: float) -> Array:
    """As ArviZ: the narrowest span of ``prob`` of each row's first ``count`` values."""
    steps = np.minimum(np.floor(prob * count).astype(int), count - 1).clip(0)[:, None]
    lower = np.minimum(np.arange(ordered.shape[1] - steps.min()), count[:, None] - 1 - steps).clip(
        0
    )
    low, high = (np.take_along_axis(ordered, at, 1) for at in (lower, lower + steps))
    best = np.arange(len(ordered)), (high - low).argmin(axis=1)
    return np.stack([low[best], high[best]])


def _equal_tailed(ordered: Array, count: Array, prob: float) -> Array:
    """As np.nanquantile, which loops over the rows in Python."""
    places = np.outer(np.maximum(count - 1, 0), [(1 - prob) / 2, (1 + prob) / 2])
    below, above = (
        np.take_along_axis(ordered, f(places).astype(int), 1) for f in (np.floor, np.ceil)
    )
    return np.where(below == above, below, below + (places % 1) * (above - below)).T


def circular_mean(values: Array, period: float, near: Array | None = None) -> Array:
    """On the turn of ``near``, or else of the value that is closest to it on the circle."""
    points = np.exp(2j * np.pi * np.asarray(values, float) / period)
    mean = np.angle(np.nansum(points, axis=0)) * period / (2 * np.pi)
    if near is None:
        gaps = np.nan_to_num(np.abs(unwrapped(values, mean, period) - mean), nan=np.inf)
        near = np.take_along_axis(values, gaps.argmin(axis=0)[None], 0)[0]
    return unwrapped(mean, near, period)


def unwrapped(values: Array, centre: Array, period: float) -> Array:
    """Moved by whole turns to within half a turn of the centre."""
    return values - period * np.round((values - centre) / period)
