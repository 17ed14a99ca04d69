"""Nearly normal coordinates for (sample, ...) values whose support is not known."""

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.model._support import row_sums


def simplex_axis(values: Array) -> int | None:
    """The axis along which positive values sum to one, if there is one."""
    for axis in range(values.ndim - 1, 0, -1):
        if values.shape[axis] > 1 and np.abs(values.sum(axis=axis) - 1).max() < 1e-5:
            return axis if values.min() > 0 else None
    return None


def unconstrain(values: Array) -> tuple[Array, Array]:
    """Nearly normal (sample, entry) coordinates, and the log Jacobian that they add."""
    if axis := simplex_axis(values):
        logs = np.log(np.moveaxis(values, axis, -1))
        ratios = logs[..., :-1] - logs[..., -1:]
        return ratios.reshape(len(values), -1), row_sums(logs)
    values = values.reshape(len(values), -1)
    if values.size == 0 or values.min() <= 0:
        return values, np.zeros(len(values))
    if values.max() < 1:
        return np.log(values / (1 - values)), row_sums(np.log(values * (1 - values)))
    return np.log(values), row_sums(np.log(values))
