"""Varimax (Kaiser 1958), by exact rotations of one pair of columns at a time.

The usual iteration of SVDs can stall far from the optimum. A planar rotation cannot.
"""

import numpy as np

from arviz_multimodal.runtime import Array, summing_kernel

ANGLE_TOLERANCE = 1e-7
MAX_SWEEPS = 1000


def varimax(loadings: Array, normalize: bool = False) -> Array:
    """Rotations (sample, factor, factor) that take (sample, item, factor) loadings to varimax."""
    loadings = np.asarray(loadings, np.float64)
    # The criterion has fourth powers, which could overflow in the user's units.
    loadings = _divided(loadings, np.abs(loadings).max(axis=(1, 2), keepdims=True))
    if normalize:
        loadings = _divided(loadings, np.linalg.norm(loadings, axis=2, keepdims=True))
    # Varimax has local optima. From the principal axes, the one reached is the same however the
    # sampler happened to turn the draw.
    turn = np.ascontiguousarray(np.linalg.eigh(loadings.mT @ loadings)[1].mT)
    _rotate(turn @ loadings.mT, turn)
    return turn.mT


def _divided(values: Array, scale: Array) -> Array:
    return values / np.where(scale > 0, scale, 1)


@summing_kernel
def _rotate(columns: Array, turn: Array) -> None:
    """Rotate the rows of ``columns[s]``, a transposed loading matrix, and of ``turn[s]`` alike."""
    n_factors = columns.shape[1]
    for s in range(len(columns)):
        for _ in range(MAX_SWEEPS):
            settled = True
            for j in range(n_factors):
                for k in range(j):
                    cos, sin = _best_angle(columns, s, j, k)
                    if abs(sin) > ANGLE_TOLERANCE:
                        settled = False
                        _rotate_pair(columns, s, j, k, cos, sin)
                        _rotate_pair(turn, s, j, k, cos, sin)
            if settled:
                break


@summing_kernel
def _best_angle(columns: Array, s: int, j: int, k: int) -> tuple[float, float]:
    """With w = (x + iy)² for each item, the best angle is a quarter of arg(Σ(w − mean w)²)."""
    n_items = columns.shape[2]
    sum_u = sum_v = sum_uu = sum_vv = sum_uv = 0.0
    for i in range(n_items):
        x, y = columns[s, j, i], columns[s, k, i]
        u, v = x * x - y * y, 2 * x * y
        sum_u += u
        sum_v += v
        sum_uu += u * u
        sum_vv += v * v
        sum_uv += u * v
    real = sum_uu - sum_vv - (sum_u * sum_u - sum_v * sum_v) / n_items
    imaginary = 2 * (sum_uv - sum_u * sum_v / n_items)
    length = np.sqrt(real * real + imaginary * imaginary)
    if length <= 1e-12 * (sum_uu + sum_vv) + 1e-40:  # every angle is as good
        return 1.0, 0.0
    # Adding its length to a complex number halves its argument, with no trigonometry.
    if real > 0:
        real += length
    else:
        real, imaginary = abs(imaginary), np.copysign(length - real, imaginary)
    real += np.sqrt(real * real + imaginary * imaginary)
    length = np.sqrt(real * real + imaginary * imaginary)
    return real / length, imaginary / length


@summing_kernel
def _rotate_pair(rows: Array, s: int, j: int, k: int, cos: float, sin: float) -> None:
    for i in range(rows.shape[2]):
        x, y = rows[s, j, i], rows[s, k, i]
        rows[s, j, i], rows[s, k, i] = cos * x + sin * y, cos * y - sin * x
