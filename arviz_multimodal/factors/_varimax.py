"""Varimax (Kaiser 1958), by exact rotations of one pair of columns at a time.

The usual iteration of SVDs can stall far from the optimum. A planar rotation cannot.

The kernel copies one draw at a time into ``rows``, which has a row for each factor: its loadings,
then its column of the rotation so far. Each part is padded with zeros to whole vectors.
"""

import numpy as np

from arviz_multimodal._runtime import Array, simd, subroutine
from arviz_multimodal._runtime.simd import LANES, bare_kernel

ANGLE_TOLERANCE = 1e-6
STEADY_ANGLE = 1e-4
MAX_SWEEPS = 1000
TINY = float(np.finfo(float).tiny)


def varimax(loadings: Array, normalize: bool = False) -> Array:
    """Rotations (sample, factor, factor) that take (sample, item, factor) loadings to varimax."""
    n_draws, n_items, n_factors = loadings.shape
    width = LANES * (_n_vectors(n_items) + _n_vectors(n_factors))
    rows, squares = simd.aligned_zeros((n_factors, width), float), np.zeros(width + n_factors)
    turns = np.empty((n_draws, n_factors, n_factors))
    _varimax(np.require(loadings, np.float64, ["C", "W"]), bool(normalize), rows, squares, turns)
    return turns


@subroutine
def _n_vectors(length: int) -> int:
    return (length + LANES - 1) // LANES


@bare_kernel
def _varimax(loadings: Array, normalize: bool, rows: Array, squares: Array, turns: Array) -> None:
    n_items, n_factors = loadings.shape[1:]
    first = LANES * _n_vectors(n_items)  # where the rotation starts
    for s in range(len(loadings)):
        _fill(loadings[s], first, rows)
        _start(rows, n_items, squares)
        if normalize:
            _sum_squares(rows, n_items, squares)
            for i in range(n_items):
                scale = 1 / np.sqrt(squares[i]) if squares[i] > 0 else 1.0
                for k in range(n_factors):
                    rows[k, i] *= scale
        _rotate(rows, n_items, squares)
        for j in range(n_factors):
            for k in range(n_factors):
                turns[s, j, k] = rows[k, first + j]


@subroutine
def _fill(loadings: Array, first: int, rows: Array) -> None:
    """Scaled, because the criterion has fourth powers, which could overflow in the user's units."""
    n_items, n_factors = loadings.shape
    largest = TINY
    for i in range(n_items):
        for k in range(n_factors):
            if abs(loadings[i, k]) > largest:
                largest = abs(loadings[i, k])
    scale = 1 / largest
    for k in range(n_factors):
        for i in range(n_items):
            rows[k, i] = scale * loadings[i, k]
        for j in range(n_factors):
            rows[k, first + j] = j == k


@subroutine
def _start(rows: Array, n_items: int, unexplained: Array) -> None:
    """Point each factor in turn at the item that those before it leave most unexplained.

    That is close to varimax already. It is also the same however the sampler turned the draw,
    and so is the local optimum reached from it.
    """
    for j in range(len(rows) - 1):
        _sum_squares(rows[j:], n_items, unexplained)
        item, most = 0, 0.0
        for i in range(n_items):
            if unexplained[i] > most:
                item, most = i, unexplained[i]
        for k in range(j + 1, len(rows)):
            x, y = rows[j, item], rows[k, item]
            length = np.sqrt(x * x + y * y)
            if length > 1e-100:
                _rotate_pair(rows[j], rows[k], x / length, y / length)


@subroutine
def _sum_squares(rows: Array, n_items: int, out: Array) -> None:
    for v in range(_n_vectors(n_items)):
        total = simd.zeros_like(out)
        for k in range(len(rows)):
            x = simd.load(rows[k], v)
            total = total + x * x
        simd.store(out, v, total)


@subroutine
def _rotate(rows: Array, n_items: int, angles: Array) -> None:
    """Sweep in rounds of pairs that share no factor, whose angles need not wait for each other."""
    n_factors, before = len(rows), 0.0
    for _ in range(MAX_SWEEPS):
        largest = 0.0
        for round_ in range(n_factors):
            for j in range(n_factors):
                k = round_ - j + n_factors * (j > round_)
                if k < j:
                    angles[2 * j], angles[2 * j + 1] = _best_angle(rows[j], rows[k], n_items)
            for j in range(n_factors):
                k = round_ - j + n_factors * (j > round_)
                if k < j and abs(angles[2 * j + 1]) > ANGLE_TOLERANCE:
                    largest = max(largest, abs(angles[2 * j + 1]))
                    _rotate_pair(rows[j], rows[k], angles[2 * j], angles[2 * j + 1])
        # Small angles shrink by a steady ratio, so the next sweep's can be foreseen.
        if largest <= STEADY_ANGLE and largest * largest <= ANGLE_TOLERANCE * before:
            return
        before = largest


@subroutine
def _best_angle(left: Array, right: Array, n_items: int) -> tuple[float, float]:
    """With w = (x + iy)² for each item, the best angle is a quarter of arg(Σ(w − mean w)²)."""
    us = vs = uus = vvs = uvs = simd.zeros_like(left)
    for index in range(_n_vectors(n_items)):
        x, y = simd.load(left, index), simd.load(right, index)
        u, v = x * x - y * y, x * y  # v is doubled after the sums
        us, vs, uus, vvs, uvs = us + u, vs + v, uus + u * u, vvs + v * v, uvs + u * v
    sum_u, sum_v, vvs = simd.total(us), 2 * simd.total(vs), simd.repeat(4.0) * vvs
    real = simd.total(uus - vvs) - (sum_u * sum_u - sum_v * sum_v) / n_items
    imaginary = 2 * (2 * simd.total(uvs) - sum_u * sum_v / n_items)
    if abs(real) + abs(imaginary) <= 1e-12 * simd.total(uus + vvs) + 1e-40:  # any angle will do
        return 1.0, 0.0
    if 8 * abs(imaginary) < real:
        # A small argument is nearly its tangent, and the next sweep mends the difference.
        real, scale = 8 * real, 1 / (64 * real * real + imaginary * imaginary)
        return scale * (real * real - imaginary * imaginary), scale * 2 * real * imaginary
    length = np.sqrt(real * real + imaginary * imaginary)
    # Adding its length to a complex number halves its argument, with no trigonometry.
    if real > 0:
        real += length
    else:
        real, imaginary = abs(imaginary), np.copysign(length - real, imaginary)
    real += np.sqrt(real * real + imaginary * imaginary)
    length = np.sqrt(real * real + imaginary * imaginary)
    return real / length, imaginary / length


@subroutine
def _rotate_pair(left: Array, right: Array, cos: float, sin: float) -> None:
    cosines, sines = simd.repeat(cos), simd.repeat(sin)
    for v in range(len(left) // LANES):
        x, y = simd.load(left, v), simd.load(right, v)
        simd.store(left, v, cosines * x + sines * y)
        simd.store(right, v, cosines * y - sines * x)
