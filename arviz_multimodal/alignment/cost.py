"""What a method must say about itself for the alignment loop to run it."""

from typing import Any

import numpy as np

from arviz_multimodal.alignment.transform import Transform
from arviz_multimodal.runtime import Array, kernel


class Cost:
    """How far a draw is from a reference. This one is the squared distance.

    A draw is a (feature, column) table, and the reference is the mean of the aligned tables.
    Every cost has the form ``invariant(draw) - <weights(reference), draw> + constant(reference)``,
    so the best match of columns is one linear assignment. A cost holds no draws: it is given
    blocks of them, here or on a Dask worker.
    """

    def __init__(self, symmetry: str = "permutation") -> None:
        self.symmetry = symmetry

    def features(self, *block: Array) -> Any:
        """The tables. Sums over them are fastest if each column is contiguous."""
        return np.ascontiguousarray(block[0].mT, np.float64).mT

    def invariant(self, features: Any) -> Array:
        return np.vecdot(features, features, axis=1).sum(axis=1)

    def weights(self, reference: Array) -> Array:
        return 2 * reference

    def constant(self, reference: Array) -> float:
        return float(np.vdot(reference, reference))

    def scores(self, features: Any, weights: Array) -> Array:
        return weights.T @ features

    def total(self, features: Any, transform: Transform) -> Array:
        """The sum of the aligned tables."""
        if transform.rotation is not None:
            return (features @ transform.matrix()).sum(0)
        columns = np.require(features.mT, requirements="CW")
        total = np.zeros(columns.shape[1:])
        permutation, sign = (np.array(part, order="C") for part in transform.arrays)
        _add_aligned(columns, permutation, sign, total)
        return total.T


@kernel
def _add_aligned(columns: Array, permutation: Array, sign: Array, total: Array) -> None:
    for s in range(len(columns)):
        for k in range(len(total)):
            column, factor = columns[s, permutation[s, k]], np.float64(sign[s, k])
            for f in range(len(column)):
                total[k, f] += factor * column[f]
