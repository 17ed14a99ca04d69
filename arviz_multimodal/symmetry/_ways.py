"""The ways in which a variable's (sample, ...) values can follow a transform along some axes."""

from collections.abc import Callable, Sequence

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.symmetry._transform import Transform

Way = Callable[[Transform, Array, Sequence[int]], Array]

# These leave one column implied, so their own axis may be one short. With two columns they need
# no axis at all.
IMPLYING = ("shares", "contrasts")
SUM_TOLERANCE = 1e-3  # of shares: it allows float32, and text output with few digits


def _unsigned(transform: Transform, values: Array, axes: Sequence[int]) -> Array:
    return transform.unsigned().move(values, axes)


def _inverse(transform: Transform, values: Array, axes: Sequence[int]) -> Array:
    return transform.dual().move(values, axes)


def _labels(transform: Transform, codes: Array, axes: Sequence[int]) -> Array:
    return transform.recode(codes)


def _shares(transform: Transform, values: Array, axes: Sequence[int]) -> Array:
    if not axes:
        return _shares(transform, values[:, None], [1])[:, 0]
    own = own_axis(values.shape, axes)
    moved = _unsigned(transform, in_full("shares", values, own, transform.size), axes)
    return np.delete(moved, -1, own)


def _contrasts(transform: Transform, values: Array, axes: Sequence[int]) -> Array:
    if not axes:
        return _contrasts(transform, values[:, None], [1])[:, 0]
    own = own_axis(values.shape, axes)
    moved = _unsigned(transform, in_full("contrasts", values, own, transform.size), axes)
    moved = moved - moved.take([0], own)
    return moved if moved.shape == values.shape else np.delete(moved, 0, own)


def _flipped(transform: Transform, values: Array, axes: Sequence[int]) -> Array:
    return values  # until the action's own function has been applied


def own_axis(shape: Sequence[int], axes: Sequence[int]) -> int:
    """The axis that shares sum along, or contrasts compare along: the short one, or the last."""
    return min(reversed(axes), key=lambda axis: shape[axis])


def are_shares(values: Array, axes: tuple[int, ...]) -> bool:
    """Whether they could be weights without their last entry."""
    return bool(values.min() >= 0 and values.sum(axes).max() <= 1 + SUM_TOLERANCE)


def in_full(way: str, values: Array, axis: int, size: int) -> Array:
    """Shares with their last entry, or contrasts with their first."""
    if values.shape[axis] == size:
        return values
    total = values.sum(axis, keepdims=True)
    parts = [values, np.maximum(1 - total, 0)] if way == "shares" else [0 * total, values]
    return np.concatenate(parts, axis)


WAYS: dict[str, Way] = {
    "along": Transform.move,
    "unsigned": _unsigned,
    "inverse": _inverse,
    "labels": _labels,
    "shares": _shares,
    "contrasts": _contrasts,
    "flipped": _flipped,
}
