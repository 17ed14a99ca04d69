"""The changes of variables that samplers use, on values shaped (sample, ...)."""

from collections.abc import Mapping
from numbers import Real

import numpy as np

from arviz_multimodal._runtime import Array

# A name, or the (lower, upper) bounds of an interval, either of which may be None.
Transform = str | tuple[float | None, float | None] | None
Transforms = Mapping[str, Transform]

BOUNDS = {"log": (0.0, None), "logit": (0.0, 1.0), None: (None, None)}
NAMES = ("log", "logit", "simplex", "ordered")


def check_transform(name: str, transform: object) -> None:
    is_interval = (
        isinstance(transform, tuple | list)
        and len(transform) == 2
        and all(bound is None or isinstance(bound, Real) for bound in transform)
    )
    if not (
        is_interval or transform is None or (isinstance(transform, str) and transform in NAMES)
    ):
        raise ValueError(
            f"Unknown transform {transform!r} for {name!r}. Choose from {', '.join(NAMES)}, "
            "(lower, upper) bounds or None."
        )


def log_jacobian(values: Array, transform: Transform) -> Array:
    """What a sampler adds to each draw's log density, up to a constant; NaN out of bounds."""
    if transform == "simplex":
        factors = [values]
    elif transform == "ordered":
        factors = [np.diff(values, axis=-1)] if values.ndim > 1 else []
    else:
        lower, upper = transform if isinstance(transform, tuple | list) else BOUNDS[transform]
        factors = [values - lower] if lower is not None and np.isfinite(lower) else []
        factors += [upper - values] if upper is not None and np.isfinite(upper) else []
    total = np.zeros(len(values))
    for factor in factors:
        total += np.log(np.where(factor > 0, factor, np.nan)).reshape(len(values), -1).sum(axis=1)
    return total


def simplex_axis(values: Array) -> int | None:
    """The axis along which positive values sum to one, if there is one."""
    for axis in range(values.ndim - 1, 0, -1):
        if values.shape[axis] > 1 and np.abs(values.sum(axis=axis) - 1).max() < 1e-5:
            return axis if values.min() > 0 else None
    return None


def likely_transform(values: Array) -> Transform:
    """The transform that the range of the draws suggests."""
    if simplex_axis(values):
        return "simplex"
    return "log" if values.min() > 0 else None


def unconstrain(values: Array) -> tuple[Array, Array]:
    """Nearly normal (sample, entry) coordinates, and the log Jacobian that they add."""
    if axis := simplex_axis(values):
        logs = np.log(np.moveaxis(values, axis, -1))
        ratios = logs[..., :-1] - logs[..., -1:]
        return ratios.reshape(len(values), -1), log_jacobian(values, "simplex")
    values = values.reshape(len(values), -1)
    if values.size == 0 or values.min() <= 0:
        return values, np.zeros(len(values))
    if values.max() < 1:
        return np.log(values / (1 - values)), log_jacobian(values, "logit")
    return np.log(values), log_jacobian(values, "log")
