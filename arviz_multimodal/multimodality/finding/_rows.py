"""(draw, coordinate) matrices whose rows are made when needed, if all would take much memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from arviz_multimodal._runtime import Array, blocks

MOST_HELD = 2**23  # entries: 32 MiB in single precision
PIECE_ENTRIES = 2**18  # few enough to stay in cache between being made and being used


class RowsOnDemand(LinearOperator):
    """It can be indexed by rows, iterated and multiplied, as an array can."""

    def __init__(self, make: Callable[[Any], Array], n_rows: int) -> None:
        first = make(slice(1))
        super().__init__(first.dtype, (n_rows, first.shape[1]))
        self.make, self.pieces = make, blocks(n_rows, PIECE_ENTRIES // max(first.size, 1))

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: Array | slice) -> Array:
        return self.make(rows)

    def __iter__(self) -> Iterator[Array]:
        return (row for piece in self.pieces for row in self[piece])

    def _matmat(self, right: Array) -> Array:
        return np.concatenate([self[piece] @ right for piece in self.pieces])

    def _rmatmat(self, right: Array) -> Any:
        return sum(self[piece].T @ right[piece] for piece in self.pieces)


Matrix = Array | RowsOnDemand


def matrix_of(make: Callable[[Any], Array], n_rows: int) -> Matrix:
    """The matrix of which ``make(rows)`` gives some rows."""
    matrix = RowsOnDemand(make, n_rows)
    return make(slice(None)) if n_rows * matrix.shape[1] <= MOST_HELD else matrix


def side_by_side(parts: Sequence[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    if not any(isinstance(part, RowsOnDemand) for part in parts):
        return np.hstack(parts)
    return RowsOnDemand(lambda rows: np.hstack([part[rows] for part in parts]), len(parts[0]))


def pieces_of(matrix: Matrix) -> Iterator[Array]:
    """Consecutive rows, as arrays."""
    if isinstance(matrix, RowsOnDemand):
        return (matrix[piece] for piece in matrix.pieces)
    return iter([matrix])
