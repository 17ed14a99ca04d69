"""One transform per draw, and how it moves an array along an axis."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array


class Transform(NamedTuple):
    """``aligned[k] = sign[k] * (raw @ rotation)[permutation[k]]``, for each draw."""

    permutation: Array  # (sample, column)
    sign: Array  # (sample, column)
    rotation: Array | None = None  # (sample, column, column)

    @classmethod
    def permuting(cls, permutation: Array) -> "Transform":
        return cls(permutation, np.ones(permutation.shape, np.int8))

    @classmethod
    def join(cls, parts: Sequence["Transform"]) -> "Transform":
        return cls(*map(np.concatenate, zip(*(part.arrays for part in parts), strict=True)))

    @property
    def arrays(self) -> list[Array]:
        return [array for array in self if array is not None]

    @property
    def size(self) -> int:
        return self.permutation.shape[1]

    def rows(self, rows: Any) -> "Transform":
        return Transform(*(array[rows] for array in self.arrays))

    def then(self, order: Array, sign: Array | int = 1) -> "Transform":
        """Follow every draw's transform with one and the same signed permutation."""
        signs = (self.sign[:, order] * sign).astype(np.int8)
        return Transform(self.permutation[:, order], signs, self.rotation)

    def unsigned(self) -> "Transform":
        return Transform.permuting(self.permutation)

    def matrix(self) -> Array:
        """The whole transform, with ``aligned = raw @ matrix``."""
        shape = (*self.permutation.shape, self.size)
        start = (
            np.broadcast_to(np.eye(self.size), shape) if self.rotation is None else self.rotation
        )
        return Transform(self.permutation, self.sign).move(start, [2])

    def move(self, values: Array, axes: Sequence[int]) -> Array:
        """Apply it along each of these axes of (sample, ...) values.

        With no axes there is a single column, and only its sign acts.
        """
        if not axes:
            return self.move(values[:, None], [1])[:, 0]
        for axis in axes:
            values = self._move_along(values, axis)
        return values

    def _move_along(self, values: Array, axis: int) -> Array:
        if self.rotation is not None:
            last = np.moveaxis(values, axis, -1)
            turned = last.reshape(len(last), -1, self.size) @ self.matrix()
            return np.moveaxis(turned.reshape(last.shape), -1, axis)
        moved = np.moveaxis(values, axis, 1)[np.arange(len(values))[:, None], self.permutation]
        if (self.sign < 0).any():
            moved = moved * self.sign.reshape(self.sign.shape + (1,) * (values.ndim - 2))
        return np.moveaxis(moved, 1, axis)

    def recode(self, codes: Array) -> Array:
        """New labels for (sample, ...) labels from 0: they take the inverse permutation."""
        inverse = np.argsort(self.permutation, axis=1)
        return np.take_along_axis(inverse, codes.reshape(len(codes), -1), 1).reshape(codes.shape)
