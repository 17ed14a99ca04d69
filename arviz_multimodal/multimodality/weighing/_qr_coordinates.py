"""Coordinates for a density that no rotation or reflection of some columns changes.

A matrix is written as ``basis @ fixed @ rotation``. The basis is given, and the top square of
``fixed`` is lower triangular with a positive diagonal. The rotation is uniform, so it is integrated
out exactly, with the Jacobian of the QR decomposition (Muirhead 1982, theorem 2.1.13).
"""

from collections.abc import Callable

import numpy as np
from scipy.special import gammaln

from arviz_multimodal._runtime import Array
from arviz_multimodal.model._support import Cholesky, Point
from arviz_multimodal.symmetry import Transform

Mover = Callable[[Point, Transform], Point]


class QRCoordinates:
    """For the variable ``name``, whose columns lie along ``axis``, and all that ``move`` turns."""

    def __init__(self, draws: Point, name: str, axis: int, move: Mover) -> None:
        self.name, self._axis, self._move = name, axis, move
        self._shape = np.moveaxis(draws[name], axis, -1).shape[1:]
        matrices = self._matrices(draws)
        self._size = size = matrices.shape[-1]
        # The leading directions make a triangle that is as far from singular as any.
        some = np.concatenate(list(matrices[:: len(matrices) // 200 + 1]), axis=1)
        self._basis = np.linalg.eigh(some @ some.T)[1][:, ::-1]
        self.n_columns = matrices[0].size - size * (size - 1) // 2
        spheres = np.arange(1, size + 1) / 2
        self._log_volume = np.sum(np.log(2) + spheres * np.log(np.pi) - gammaln(spheres))

    def fix(self, point: Point) -> tuple[Point, Array, Array]:
        """The turned point, the variable's coordinates, and the log volume that they stand for."""
        size, matrices = self._size, self._basis.T @ self._matrices(point)
        rotation, triangle = np.linalg.qr(matrices[:, :size].mT)
        diagonal = np.diagonal(triangle, axis1=1, axis2=2)
        rotation = rotation * np.where(diagonal < 0, -1, 1)[:, None]
        fixed = matrices @ rotation
        with np.errstate(all="ignore"):
            top = Cholesky().unconstrain(fixed[:, :size])
            log_volume = np.log(np.abs(diagonal)) @ np.arange(size, 0, -1) + self._log_volume
        columns = np.column_stack([top, fixed[:, size:].reshape(len(fixed), -1)])
        return self._move(point, Transform.rotating(rotation)), columns, log_volume

    def values(self, columns: Array) -> Array:
        """The variable, from its coordinates."""
        size = self._size
        top, rest = np.split(columns, [size * (size + 1) // 2], axis=1)
        parts = Cholesky().constrain(top)[0], rest.reshape(len(rest), -1, size)
        matrices = self._basis @ np.concatenate(parts, axis=1)
        return np.moveaxis(matrices.reshape(len(columns), *self._shape), -1, self._axis)

    def _matrices(self, point: Point) -> Array:
        values = np.moveaxis(point[self.name], self._axis, -1).astype(float)
        return values.reshape(len(values), -1, values.shape[-1])
