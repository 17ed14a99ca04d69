"""Varimax (Kaiser 1958), by exact rotations of one pair of columns at a time.

The usual iteration of SVDs can stall far from the optimum. A planar rotation cannot.

The kernel copies one draw at a time into ``rows``, which has a row for each factor: its loadings,
then its column of the rotation so far. Each part is padded with zeros to whole vectors.
"""

from typing import Any

import numpy as np

from arviz_multimodal._runtime import Array, inlined, simd, subroutine
from arviz_multimodal._runtime.simd import LANES, bare_kernel

ANGLE_TOLERANCE = 1e-6
STEADY_ANGLE = 1e-4
ROUNDING = 4  # of the sums for an angle, in last places of their terms
# Single precision serves a draw whose weakest direction has this share of its strongest's length.
# With nearly parallel items, loadings are out by 4e-6 at a share of 0.25, and by 2e-3 at 0.025.
WEAKEST_IN_SINGLE = 0.1
FAINTEST_IN_SINGLE = 1e-20  # of an item's squared length, if it is to be normalised
MAX_SWEEPS = 1000
TINY = float(np.finfo(float).tiny)


def varimax(loadings: Array, normalize: bool = False) -> Array:
    """Rotations (sample, factor, factor) that take (sample, item, factor) loadings to varimax."""
    n_factors = loadings.shape[2]
    loadings = np.require(loadings, np.float64, ["C", "W"])
    turns, is_delicate = _in_precision(np.float32, loadings, bool(normalize))
    if is_delicate.any():
        turns[is_delicate] = _in_precision(np.float64, loadings[is_delicate], bool(normalize))[0]
    for _ in range(2):  # each Newton-Schulz step squares the departure from orthogonality
        turns = turns @ (1.5 * np.eye(n_factors) - 0.5 * (turns.mT.copy() @ turns))
    return turns


def _in_precision(dtype: Any, loadings: Array, normalize: bool) -> tuple[Array, Array]:
    """The rotations, and which draws need double precision. Single leaves those unfinished."""
    n_draws, n_items, n_factors = loadings.shape
    shape = n_factors + 1, LANES * (_n_vectors(n_items) + _n_vectors(n_factors))
    raw, rows = simd.aligned_zeros((2, *shape), dtype)
    turns, is_delicate = np.empty((n_draws, n_factors, n_factors)), np.zeros(n_draws, bool)
    # The criterion has fourth powers, which could overflow in the user's units.
    scales = 1 / np.maximum(np.maximum(loadings.max(axis=(1, 2)), -loadings.min(axis=(1, 2))), TINY)
    room = raw, rows, rows[-1].view(f"i{rows.itemsize}")
    _varimax(
        loadings,
        scales,
        normalize,
        ROUNDING * float(np.finfo(dtype).eps),
        *room,
        turns,
        is_delicate,
    )
    return turns, is_delicate


@subroutine
def _n_vectors(length: int) -> int:
    return (length + LANES - 1) // LANES


@bare_kernel
def _varimax(
    loadings: Array,
    scales: Array,
    normalize: bool,
    rounding: float,
    raw: Array,
    rows: Array,
    spare_bits: Array,
    turns: Array,
    is_delicate: Array,
) -> None:
    """``raw`` is laid out as ``rows`` is. The last row of each is spare."""
    n_items, n_factors = loadings.shape[1:]
    first = LANES * _n_vectors(n_items)  # where the rotation starts
    squares, spare, raw, rows = raw[-1], rows[-1], raw[:-1], rows[:-1]
    for s in range(len(loadings)):
        _fill(loadings[s], scales[s], raw, squares)
        is_delicate[s] = _start(raw, n_items, squares, spare, spare_bits, rows) < WEAKEST_IN_SINGLE
        for i in range(n_items * normalize):
            is_delicate[s] |= squares[i] < FAINTEST_IN_SINGLE
            scale = 1 / np.sqrt(squares[i]) if squares[i] > 0 else 1.0
            for k in range(n_factors):
                rows[k, i] *= scale
        if is_delicate[s] and rows.itemsize < 8:
            continue
        _rotate(rows, n_items, rounding, spare)
        for j in range(n_factors):
            for k in range(n_factors):
                turns[s, j, k] = rows[k, first + j]


@subroutine
def _fill(loadings: Array, scale: float, raw: Array, squares: Array) -> None:
    n_items, n_factors = loadings.shape
    for k in range(n_factors):
        for i in range(n_items):
            raw[k, i] = scale * loadings[i, k]
    for v in range(_n_vectors(n_items)):
        total = simd.zeros_like(squares)
        for k in range(n_factors):
            x = simd.load(raw[k], v)
            total = total + x * x
        simd.store(squares, v, total)


@inlined
def _greatest(bits: Array, length: int) -> int:
    """Its position. Floats of one sign rank as their bits do, and those the compiler vectorises."""
    most = bits.dtype.type(0)
    for i in range(length):
        most = max(most, bits[i])
    position = length - 1
    for i in range(length):
        position = min(position, i if bits[i] == most else length)
    return position


@subroutine
def _start(
    raw: Array, n_items: int, squares: Array, unexplained: Array, its_bits: Array, rows: Array
) -> float:
    """Point each factor in turn at the item that those before it leave most unexplained.

    That is close to varimax already. It is also the same however the sampler turned the draw,
    and so is the local optimum reached from it. Returns the last such length over the first.
    """
    n_factors, first = len(rows), LANES * _n_vectors(n_items)
    for i in range(first):
        unexplained[i] = squares[i]
    for k in range(n_factors):
        for j in range(n_factors):
            rows[k, first + j] = j == k
    x = longest = 0.0
    for j in range(n_factors):
        item = _greatest(its_bits, n_items)
        for k in range(j, n_factors):
            along = 0.0
            for m in range(n_factors):
                along += rows[k, first + m] * raw[m, item]
            rows[k, item] = along
        x = np.float64(rows[j, item])
        for k in range(j + 1, n_factors):
            y = np.float64(rows[k, item])
            length = np.sqrt(x * x + y * y)
            if length > 1e-100:
                _rotate_pair(rows[j, first:], rows[k, first:], x / length, y / length)
                x = length
        longest = max(longest, abs(x))
        for v in range(first // LANES):
            total = simd.zeros_like(raw)
            for m in range(n_factors):
                total = total + simd.repeat(rows[j, first + m]) * simd.load(raw[m], v)
            simd.store(rows[j], v, total)
            simd.store(unexplained, v, simd.load(unexplained, v) - total * total)
    return abs(x) / max(longest, TINY)


@subroutine
def _rotate(rows: Array, n_items: int, rounding: float, angles: Array) -> None:
    """Sweep in rounds of pairs that share no factor, whose angles need not wait for each other.

    A pair keeps its cosine and its sine in its two entries of ``angles``.
    """
    n_factors, before = len(rows), 0.0
    for _ in range(MAX_SWEEPS):
        largest = 0.0
        for round_ in range(n_factors):
            for j in range(n_factors):
                k = round_ - j + n_factors * (j > round_)
                if k < j:
                    angles[j], angles[k] = _best_angle(rows[j], rows[k], n_items, rounding)
            for j in range(n_factors):
                k = round_ - j + n_factors * (j > round_)
                if k < j and abs(angles[k]) > ANGLE_TOLERANCE:
                    largest = max(largest, abs(angles[k]))
                    _rotate_pair(rows[j], rows[k], angles[j], angles[k])
        # Small angles shrink by a steady ratio, so the next sweep's can be foreseen.
        if largest <= STEADY_ANGLE and largest * largest <= ANGLE_TOLERANCE * before:
            return
        before = largest


@inlined
def _best_angle(left: Array, right: Array, n_items: int, rounding: float) -> tuple[float, float]:
    """With w = (x + iy)² for each item, the best angle is a quarter of arg(Σ(w − mean w)²)."""
    us = vs = uus = vvs = uvs = simd.zeros_like(left)
    for index in range(_n_vectors(n_items)):
        x, y = simd.load(left, index), simd.load(right, index)
        u, v = x * x - y * y, x * y  # v is doubled after the sums
        us, vs, uus, vvs, uvs = us + u, vs + v, uus + u * u, vvs + v * v, uvs + u * v
    share = 1 / n_items
    sum_u, sum_v, vvs = simd.total(us), 2 * simd.total(vs), simd.repeat(left.dtype.type(4)) * vvs
    real = simd.total(uus - vvs) - (sum_u * sum_u - sum_v * sum_v) * share
    imaginary = 2 * (2 * simd.total(uvs) - sum_u * sum_v * share)
    if max(abs(imaginary), -real) <= rounding * simd.total(uus + vvs) + 1e-40:  # nothing to gain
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


@inlined
def _rotate_pair(left: Array, right: Array, cos: float, sin: float) -> None:
    cosines, sines = simd.repeat(left.dtype.type(cos)), simd.repeat(left.dtype.type(sin))
    for v in range(len(left) // LANES):
        x, y = simd.load(left, v), simd.load(right, v)
        simd.store(left, v, cosines * x + sines * y)
        simd.store(right, v, cosines * y - sines * x)
