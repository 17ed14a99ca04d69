"""One transform per draw, and how it moves an array along an axis."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array, Workers, kernel
from arviz_multimodal._runtime.passes import convert


class Transform(NamedTuple):
    """Elements of a `Symmetry`, one for each row of its arrays.

    ``aligned[k] = scale[k] * sign[k] * (raw @ rotation)[permutation[k]] + shift[k]``

    See Also
    --------
    Symmetry : The group whose elements it holds.

    Examples
    --------
    >>> swap = azm.Transform.permuting(np.array([[1, 0, 2]]))
    >>> swap.move(np.array([[10, 20, 30]]), [1])
    array([[20, 10, 30]])
    """

    permutation: Array  # (sample, column)
    sign: Array  # (sample, column)
    rotation: Array | None = None  # (sample, column, column)
    scale: Array | None = None  # (sample, column)
    shift: Array | None = None  # (sample, column)

    @classmethod
    def permuting(cls, permutation: Array) -> "Transform":
        """From (sample, column) positions: where each aligned column comes from."""
        return cls(permutation, np.ones(permutation.shape, np.int8))

    @classmethod
    def rotating(cls, matrices: Array) -> "Transform":
        """From (sample, column, column) matrices, with ``aligned = raw @ matrix``."""
        return cls.identity(*matrices.shape[:2])._replace(rotation=matrices)

    @classmethod
    def identity(cls, n_rows: int, size: int) -> "Transform":
        return cls.permuting(np.arange(size)[None].repeat(n_rows, axis=0))

    @classmethod
    def join(cls, pieces: Sequence["Transform"]) -> "Transform":
        """The rows of several transforms that have the same parts."""
        parts = [piece.parts for piece in pieces]
        return cls(**{name: np.concatenate([own[name] for own in parts]) for name in parts[0]})

    @property
    def parts(self) -> dict[str, Array]:
        return {name: array for name, array in self._asdict().items() if array is not None}

    @property
    def n_rows(self) -> int:
        return len(self.permutation)

    @property
    def size(self) -> int:
        return self.permutation.shape[1]

    @property
    def keeps_values(self) -> bool:
        """Whether it only permutes and flips, so that whole numbers stay whole."""
        return len(self.parts) == 2

    def rows(self, rows: Any) -> "Transform":
        return Transform(**{name: array[rows] for name, array in self.parts.items()})

    def then(self, order: Array, sign: Array | int = 1) -> "Transform":
        """Follow every draw's transform with one and the same signed permutation."""
        return Transform(
            self.permutation[:, order],
            (self.sign[:, order] * sign).astype(np.int8),
            self.rotation,
            None if self.scale is None else self.scale[:, order],
            None if self.shift is None else self.shift[:, order] * sign,
        )

    def compose(self, other: "Transform") -> "Transform":
        """This, and then the other, row by row. A single row stands for all."""
        n_rows = max(self.n_rows, other.n_rows)
        first, second = (each.rows(np.arange(n_rows) % each.n_rows) for each in (self, other))
        shift = second.shift if first.shift is None else second.move(first.shift, [1])
        if second.rotation is not None:
            return Transform.rotating(first.matrix() @ second.matrix())._replace(shift=shift)
        reorder = second.unsigned().move
        scale = second.scale
        if first.scale is not None:
            scale = reorder(first.scale, [1]) * (1 if scale is None else scale)
        sign = (reorder(first.sign, [1]) * second.sign).astype(np.int8)
        return Transform(reorder(first.permutation, [1]), sign, first.rotation, scale, shift)

    def inverse(self) -> "Transform":
        if self.rotation is not None:
            undone = Transform.rotating(np.linalg.inv(self.matrix()))
        else:
            back = Transform.permuting(np.argsort(self.permutation, axis=1))
            scale = None if self.scale is None else back.move(1 / self.scale, [1])
            undone = back._replace(sign=back.move(self.sign, [1]), scale=scale)
        if self.shift is None:
            return undone
        return undone._replace(shift=undone.move(-self.shift, [1]))

    def neutral(self) -> "Transform":
        """The identity, with the same rows and parts."""
        shape = self.permutation.shape
        parts = {"scale": np.ones(shape), "shift": np.zeros(shape)}
        if self.rotation is not None:
            parts["rotation"] = np.tile(np.eye(self.size), (self.n_rows, 1, 1))
        return Transform.identity(*shape)._replace(
            **{n: parts[n] for n in parts.keys() & self.parts}
        )

    def unsigned(self) -> "Transform":
        """The permutation alone."""
        return Transform.permuting(self.permutation)

    def dual(self) -> "Transform":
        """The inverse transpose: what the other factor of an unchanged product takes."""
        rotation = None if self.rotation is None else np.linalg.inv(self.rotation).mT
        scale = None if self.scale is None else 1 / self.scale
        return Transform(self.permutation, self.sign, rotation, scale)

    def matrix(self) -> Array:
        """All but the shift, with ``aligned = raw @ matrix + shift``."""
        shape = (*self.permutation.shape, self.size)
        start = (
            np.broadcast_to(np.eye(self.size), shape) if self.rotation is None else self.rotation
        )
        return Transform(self.permutation, self.sign, scale=self.scale).move(start, [2])

    def move(self, values: Array, axes: Sequence[int]) -> Array:
        """Apply it along each of these axes of (sample, ...) values.

        With no axes there is a single column, which has no axis of its own.
        """
        if not axes:
            return self.move(values[:, None], [1])[:, 0]
        for axis in axes:
            values = self._move_along(values, axis)
        return values

    def _move_along(self, values: Array, axis: int) -> Array:
        by_column = self.permutation.shape + (1,) * (values.ndim - 2)
        if self.rotation is not None:
            last = np.moveaxis(values, axis, -1)
            if self.shift is not None:
                points = last.reshape(len(last), -1, self.size)
                moved = _affine(points, self.matrix(), self.shift)
                return np.moveaxis(moved.reshape(last.shape), -1, axis)
            turned = _product(last.reshape(len(last), -1, self.size), self.matrix())
            moved = np.moveaxis(turned.reshape(last.shape), -1, 1)
        else:
            moved = np.moveaxis(values, axis, 1)[np.arange(len(values))[:, None], self.permutation]
            if (self.sign < 0).any():
                moved = moved * self.sign.reshape(by_column)
            if self.scale is not None:
                moved = moved * self.scale.reshape(by_column)
        if self.shift is not None:
            moved = moved + self.shift.reshape(by_column)
        return np.moveaxis(moved, 1, axis)

    def recode(self, codes: Array) -> Array:
        """New labels for (sample, ...) labels from 0: they take the inverse permutation."""
        inverse = np.argsort(self.permutation, axis=1)
        return np.take_along_axis(inverse, codes.reshape(len(codes), -1), 1).reshape(codes.shape)


def _affine(points: Array, matrices: Array, shift: Array) -> Array:
    """``points @ matrices + shift``. NumPy is slow to add along so short an axis."""
    moved = np.empty(points.shape)
    spread = (np.broadcast_to(part, (len(points), *part.shape[1:])) for part in (matrices, shift))
    points, matrices, shift = (np.require(x, np.float64, ["C", "W"]) for x in (points, *spread))
    _move_points(points, matrices, shift, moved)
    return moved


@kernel
def _move_points(points: Array, matrices: Array, shift: Array, moved: Array) -> None:
    n_points, size = points.shape[1:]
    for s in range(len(points)):
        raw, new, matrix = points[s].ravel(), moved[s].ravel(), matrices[s]
        if size == 2:  # the usual case, which the compiler can then vectorise
            a, b, c, d = matrix[0, 0], matrix[1, 0], matrix[0, 1], matrix[1, 1]
            across, up = shift[s, 0], shift[s, 1]
            for i in range(n_points):
                x, y = raw[2 * i], raw[2 * i + 1]
                new[2 * i], new[2 * i + 1] = a * x + b * y + across, c * x + d * y + up
            continue
        np.dot(points[s], matrix, moved[s])
        for k in range(size):
            offset = shift[s, k]
            for i in range(n_points):
                moved[s, i, k] += offset


def times_matrices(values: Array, matrices: Array, workers: Workers) -> Array:
    """(sample, item, column) values times (sample, column, column) matrices, as doubles."""
    arrays, shape = [values, matrices], values.shape[1:]
    return convert(_product, arrays, shape, np.float64, workers, "Rotating", copies=False)


def _product(values: Array, matrices: Array, out: Array | None = None) -> Array:
    """An absent column, which is NaN, spreads only to those that it is mixed into."""
    found = np.matmul(values, matrices, out=out)
    if np.isnan(found.sum()):
        absent = np.isnan(values)
        found[:] = np.where(
            absent @ (matrices != 0), np.nan, np.where(absent, 0, values) @ matrices
        )
    return found
