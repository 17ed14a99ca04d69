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
        return np.ascontiguousarray(block[0], np.float64)

    def invariant(self, features: Any) -> Array:
        flat = features.reshape(len(features), -1)
        return np.vecdot(flat, flat)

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
        total = np.zeros(features.shape[1:])
        _add_aligned(features, transform.permutation, transform.sign, total)
        return total


@kernel
def _add_aligned(features: Array, permutation: Array, sign: Array, total: Array) -> None:
    for s in range(len(features)):
        for k in range(features.shape[2]):
            column, factor = np.uint64(permutation[s, k]), np.float64(sign[s, k])
            for f in range(features.shape[1]):
                total[f, k] += factor * features[s, f, column]
