"""The ways in which a variable's (sample, ...) values can follow a transform along some axes."""

from collections.abc import Callable, Sequence
from functools import partial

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


def _implying(way: str, transform: Transform, values: Array, axes: Sequence[int]) -> Array:
    """Undo, permute, and leave the same entry implied again."""
    full, own = undone(way, values, axes, transform.size)
    moved = _unsigned(transform, full, axes or [own])
    moved = moved - moved.take([0], own) if way == "contrasts" else moved
    if moved.shape == values.shape and way == "contrasts":
        return moved
    return np.delete(moved, -1 if way == "shares" else 0, own).reshape(values.shape)


def _flipped(transform: Transform, values: Array, axes: Sequence[int]) -> Array:
    return values  # until the action's own function has been applied


def are_shares(values: Array, axes: tuple[int, ...]) -> bool:
    """Whether they could be weights without their last entry."""
    return bool(values.min() >= 0 and values.sum(axes).max() <= 1 + SUM_TOLERANCE)


def undone(way: str, values: Array, axes: Sequence[int], size: int) -> tuple[Array, int]:
    """Shares with their last entry or contrasts with their first, and the axis that gained it.

    That is the short one, or the last, or a new last one. Other ways leave nothing implied.
    """
    if not axes:
        values, axes = values[..., None], [values.ndim]
    axis = min(reversed(axes), key=lambda axis: values.shape[axis])
    if way not in IMPLYING or values.shape[axis] == size:
        return values, axis
    total = values.sum(axis, keepdims=True)
    parts = [values, np.maximum(1 - total, 0)] if way == "shares" else [0 * total, values]
    return np.concatenate(parts, axis), axis


WAYS: dict[str, Way] = {
    "along": Transform.move,
    "unsigned": _unsigned,
    "inverse": _inverse,
    "labels": _labels,
    "shares": partial(_implying, "shares"),
    "contrasts": partial(_implying, "contrasts"),
    "flipped": _flipped,
}
