"""Varimax (Kaiser 1958), by exact rotations of one pair of columns at a time.

The usual iteration of SVDs can stall far from the optimum. A planar rotation cannot.
"""

import numpy as np

from arviz_multimodal.runtime import Array, summing_kernel

ANGLE_TOLERANCE = 1e-6
MAX_SWEEPS = 1000


def varimax(loadings: Array, normalize: bool = False) -> Array:
    """Rotations (sample, factor, factor) that take (sample, item, factor) loadings to varimax."""
    columns = np.array(loadings.mT, np.float64, order="C")
    # The criterion has fourth powers, which could overflow in the user's units.
    largest = np.maximum(columns.max(axis=(1, 2)), -columns.min(axis=(1, 2)))
    columns *= 1 / np.maximum(largest, np.finfo(float).tiny)[:, None, None]
    turn = np.tile(np.eye(columns.shape[1]), (len(columns), 1, 1))
    _start(columns, turn)
    if normalize:
        lengths = np.linalg.norm(columns, axis=1, keepdims=True)
        columns /= np.where(lengths > 0, lengths, 1)
    _rotate(columns, turn)
    return turn.mT


@summing_kernel
def _start(columns: Array, turn: Array) -> None:
    """Point each factor in turn at the item that those before it leave most unexplained.

    That is close to varimax already. It is also the same however the sampler turned the draw,
    and so is the local optimum reached from it.
    """
    n_factors, n_items = columns.shape[1:]
    unexplained = np.empty(n_items)
    for s in range(len(columns)):
        for j in range(n_factors - 1):
            for i in range(n_items):
                unexplained[i] = 0.0
            for k in range(j, n_factors):
                for i in range(n_items):
                    unexplained[i] += columns[s, k, i] * columns[s, k, i]
            item, most = 0, 0.0
            for i in range(n_items):
                if unexplained[i] > most:
                    item, most = i, unexplained[i]
            for k in range(j + 1, n_factors):
                x, y = columns[s, j, item], columns[s, k, item]
                length = np.sqrt(x * x + y * y)
                if length > 1e-100:
                    _rotate_pair(columns, s, j, k, x / length, y / length)
                    _rotate_pair(turn, s, j, k, x / length, y / length)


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
