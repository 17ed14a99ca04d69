"""Minimise a rotation criterion by gradient projection (Jennrich 2001, 2002), from several starts.

A rotation is a set of unit ``axes``, one for each factor, whose inner products are the factors'
correlations. Loadings are taken along the dual basis, which is the same if the axes are orthogonal.
Step lengths are Barzilai and Borwein's, under Zhang and Hager's non-monotone line search.

Every matrix in the kernel has a row for each factor, padded with zeros to whole vectors.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array, simd
from arviz_multimodal._runtime.simd import LANES, bare_kernel, subroutine

QUARTIMIN, GEOMIN, TARGET = range(3)
GEOMIN_DELTA = 0.01
STEP_TOLERANCE = 1e-8  # in radians, so free of the loadings' units
SHORT_STEP = 1e-3
MAX_STEPS = 10_000
SAME_OPTIMUM = 1e-5  # relative difference in the criterion
MEMORY = 0.85  # of the running mean of the criterion, which a step must improve on


class Search(NamedTuple):
    """What to minimise. If the first ``agreeing`` starts end alike, the others are not tried."""

    criterion: int
    oblique: bool
    agreeing: int
    starts: int
    target: Array | None = None  # (item, factor), with NaN for free entries


def minimise(loadings: Array, search: Search) -> Array:
    """Matrices that take (sample, item, factor) loadings to the best optimum found.

    The first start is the loadings as they are. A draw that never settles gets NaN.
    """
    n_draws, n_items, size = loadings.shape
    wide = simd.aligned_zeros((6, size, _padded(n_items)), float)
    narrow = simd.aligned_zeros((6, size, _padded(size)), float)
    if search.target is not None:
        wide[4, :, :n_items] = np.nan_to_num(search.target.T)
        wide[5, :, :n_items] = ~np.isnan(search.target.T)
    starts = _starts(search.starts, size)
    matrices = np.full((n_draws, size, size), np.nan)
    arrays = (np.require(array, np.float64, ["C", "W"]) for array in (loadings, starts))
    _minimise(*arrays, search.criterion, search.oblique, search.agreeing, wide, narrow, matrices)
    return matrices


@cache
def _starts(count: int, size: int) -> Array:
    """They are part of the method, so that a draw's rotation depends on that draw alone."""
    starts = np.linalg.qr(np.random.default_rng(0).normal(size=(count, size, size))).Q
    starts[0] = np.eye(size)
    return starts


def _padded(length: int) -> int:
    return -(-length // LANES) * LANES


@bare_kernel
def _minimise(
    loadings: Array,
    starts: Array,
    criterion: int,
    oblique: bool,
    agreeing: int,
    wide: Array,
    narrow: Array,
    matrices: Array,
) -> None:
    n_items, size = loadings.shape[1:]
    raw, axes, dual = wide[0], narrow[0], narrow[1]
    for s in range(len(loadings)):
        for i in range(n_items):
            for j in range(size):
                raw[j, i] = loadings[s, i, j]
        least, most = np.inf, 0.0
        for start in range(len(starts)):
            for j in range(size):
                for m in range(axes.shape[1]):  # with the padding, where a NaN may have been left
                    axes[j, m] = starts[start, j, m] if m < size else 0.0
            value = _descend(criterion, oblique, n_items, least, wide, narrow)
            if value < least * (1 - 1e-10):
                least = value
                for j in range(size):
                    for m in range(size):
                        matrices[s, m, j] = dual[j, m]
            most = value if value > most else most
            if start + 1 == agreeing and most < least * (1 + SAME_OPTIMUM):
                break


@subroutine
def _descend(
    criterion: int, oblique: bool, n_items: int, known: float, wide: Array, narrow: Array
) -> float:
    """Move the axes to a local minimum. Returns the criterion there, or inf if none is reached.

    It stops early when it closes in on the ``known`` value, which an earlier start has polished.
    """
    axes, dual, slope, mixing = narrow[0], narrow[1], narrow[2], narrow[3]
    last_axes, last_slope = narrow[4], narrow[5]
    raw, rotated, gradient = wide[0], wide[1], wide[2]
    bar = step = steepness = 0.0
    for count in range(MAX_STEPS):
        _project(axes, dual, oblique)
        _multiply(dual, raw, rotated)
        value = _criterion(criterion, n_items, wide)
        if count == 0 or value <= bar - 1e-4 * step * steepness:
            _tangent_gradient(rotated, gradient, axes, dual, oblique, mixing, slope)
            steepness = _dot(slope, slope)
            if not 0 < steepness < np.inf:
                return value if steepness == 0 else np.inf
            longest = 0.5 / np.sqrt(steepness)
            if count == 0:
                bar, step = value, longest / 4
            else:
                _add(last_axes, -1.0, axes, last_axes)
                _add(last_slope, -1.0, slope, last_slope)
                curvature = _dot(last_axes, last_slope)
                step = curvature / _dot(last_slope, last_slope) if curvature > 0 else 2 * step
                bar, step = MEMORY * bar + (1 - MEMORY) * value, step if step < longest else longest
            _add(axes, 0.0, axes, last_axes)
            _add(slope, 0.0, slope, last_slope)
        else:
            step /= 4
        is_known = known <= value < known * (1 + SAME_OPTIMUM)
        if step * step * steepness < (SHORT_STEP if is_known else STEP_TOLERANCE) ** 2:
            return value
        _add(last_axes, -step, last_slope, axes)
    return np.inf


@subroutine
def _project(axes: Array, dual: Array, oblique: bool) -> None:
    """Make the axes of unit length, and orthogonal unless oblique. Find their dual basis."""
    size = len(axes)
    for j in range(size):
        axis = axes[j : j + 1]
        for m in range(0 if oblique else j):
            _add(axis, -_dot(axis, axes[m : m + 1]), axes[m : m + 1], axis)
        _add(axis, 1 / np.sqrt(_dot(axis, axis)) - 1, axis, axis)
    _add(axes, 0.0, axes, dual)
    # Gauss-Jordan elimination on the correlations, which are positive definite: it needs no pivots.
    for j in range(size if oblique else 0):
        axis, pivot = axes[j : j + 1], dual[j : j + 1]
        _add(pivot, 1 / _dot(pivot, axis) - 1, pivot, pivot)
        for m in range(size):
            if m != j:
                _add(dual[m : m + 1], -_dot(dual[m : m + 1], axis), pivot, dual[m : m + 1])


@subroutine
def _tangent_gradient(
    rotated: Array,
    gradient: Array,
    axes: Array,
    dual: Array,
    oblique: bool,
    mixing: Array,
    slope: Array,
) -> None:
    """From the gradient in the loadings to that in the axes, within their constraint."""
    size = len(axes)
    for j in range(size):
        for m in range(size):
            mixing[j, m] = -_dot(rotated[j : j + 1], gradient[m : m + 1])
    for j in range(0 if oblique else size):
        for m in range(j + 1):
            skew = (mixing[j, m] - mixing[m, j]) / 2
            mixing[j, m], mixing[m, j] = skew, -skew
    _multiply(mixing, dual, slope)
    for j in range(size):
        _add(slope[j : j + 1], -mixing[j, j], axes[j : j + 1], slope[j : j + 1])


@subroutine
def _criterion(criterion: int, n_items: int, wide: Array) -> float:
    """The criterion of the rotated loadings (Browne 2001). Its gradient is left beside them."""
    rotated, gradient, target, is_set = wide[1], wide[2], wide[4], wide[5]
    if criterion == GEOMIN:
        return _geomin(rotated, gradient, n_items, wide[3, 0])
    for v in range(rotated.shape[1] // LANES):
        squares = simd.zeros_like(rotated)
        for j in range(len(rotated)):
            x = simd.load(rotated[j], v)
            squares = squares + x * x
        for j in range(len(rotated)):
            x = simd.load(rotated[j], v)
            if criterion == QUARTIMIN:
                simd.store(gradient[j], v, x * (squares - x * x))
            else:
                simd.store(gradient[j], v, simd.load(is_set[j], v) * (x - simd.load(target[j], v)))
    return _dot(rotated, gradient) / 4 if criterion == QUARTIMIN else _dot(gradient, gradient) / 2


@subroutine
def _geomin(rotated: Array, gradient: Array, n_items: int, means: Array) -> float:
    """The sum over items of the geometric mean of their squared loadings plus δ."""
    size, value = len(rotated), 0.0
    for i in range(n_items):
        product, logarithm = 1.0, 0.0
        for j in range(size):
            product *= rotated[j, i] ** 2 + GEOMIN_DELTA
            if j == size - 1 or not 1e-150 < product < 1e150:
                product, logarithm = 1.0, logarithm + np.log(product)
        means[i] = np.exp(logarithm / size)
        value += means[i]
    for j in range(size):
        for i in range(n_items):
            x = rotated[j, i]
            gradient[j, i] = 2 / size * means[i] * x / (x * x + GEOMIN_DELTA)
    return value


@subroutine
def _dot(left: Array, right: Array) -> float:
    total = simd.zeros_like(left)
    for v in range(left.size // LANES):
        total = total + simd.load(left, v) * simd.load(right, v)
    return simd.total(total)


@subroutine
def _add(base: Array, factor: float, other: Array, out: Array) -> None:
    """``out = base + factor * other``."""
    factors = simd.repeat(factor)
    for v in range(out.size // LANES):
        simd.store(out, v, simd.load(base, v) + factors * simd.load(other, v))


@subroutine
def _multiply(matrix: Array, rows: Array, out: Array) -> None:
    """``out = matrix @ rows``."""
    for j in range(len(rows)):
        for v in range(rows.shape[1] // LANES):
            total = simd.zeros_like(rows)
            for m in range(len(rows)):
                total = total + simd.repeat(matrix[j, m]) * simd.load(rows[m], v)
            simd.store(out[j], v, total)
