"""From the modes' log integrals to their probabilities, or to the reason that there are none."""

import numpy as np

from arviz_multimodal._runtime import Array

MAX_ERROR = 0.12  # a mass any less certain says nothing


class Declined(Exception):
    """No number can be vouched for. The message says why."""

    def __init__(self, reason: str, outweighed: Array | None = None) -> None:
        super().__init__(reason)
        self.outweighed = outweighed  # modes that are lighter than another all the same


def normalized(log_weights: Array) -> Array:
    """SciPy's softmax would load JAX, where ArviZ has left it to be imported on first use."""
    return np.exp(log_weights - np.logaddexp.reduce(log_weights, axis=-1, keepdims=True))


def masses(log_integral: Array, log_error: Array, too_rough: str) -> tuple[Array, Array]:
    """Each mode's probability and its standard error.

    The error is half the most that two errors of each integral move it, so that it holds for a
    mass near 0 or 1 too.
    """
    mass, steps = normalized(log_integral), 2 * np.diag(log_error.clip(max=1e6))
    moves = [np.abs(normalized(log_integral + sign * steps) - mass) for sign in (1, -1)]
    error = np.linalg.norm(np.maximum(*moves), axis=0) / 2
    if not error.max() <= MAX_ERROR:
        raise Declined(too_rough, outweighed(log_integral, log_error))
    return mass, error


def outweighed(log_integral: Array, log_error: Array) -> Array:
    """Which modes are clearly lighter than another."""
    return log_integral + 2 * log_error < (log_integral - 2 * log_error).max()
