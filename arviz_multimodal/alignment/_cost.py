"""What a method must say about itself for the alignment loop to run it."""

from typing import Any

import numpy as np

from arviz_multimodal._runtime import Array, kernel, summing_kernel
from arviz_multimodal.symmetry import PERMUTATION, Symmetry, Transform


class Cost:
    """How far a draw is from a reference. This one is the squared distance.

    A draw is a (feature, column) table, and the reference is the mean of the aligned tables.
    Every cost has the form ``invariant(draw) - <weights(reference), draw> + constant(reference)``,
    so the best match of columns is one linear assignment. A cost holds no draws: it is given
    blocks of them, here or on a Dask worker.
    """

    is_copying = True  # whether `features` copies its block, which must then be small

    def __init__(self, symmetry: Symmetry = PERMUTATION) -> None:
        self.symmetry = symmetry

    def features(self, *block: Array) -> Any:
        """The tables. Sums over them are fastest if each column is contiguous."""
        return np.ascontiguousarray(block[0].mT, np.float64).mT

    def invariant(self, features: Any) -> Array:
        return np.vecdot(features.mT, features.mT).sum(axis=1)

    def weights(self, reference: Array) -> Array:
        return 2 * reference

    def constant(self, reference: Array) -> float:
        return float(np.vdot(reference, reference))

    def scores(self, features: Any, weights: Array) -> Array:
        """``weights.T @ features``, for which BLAS is slow when the columns are few and long."""
        scores = np.empty((len(features), weights.shape[1], weights.shape[1]))
        _inner_products(_columns(weights), _columns(features), scores)
        return scores

    def total(self, features: Any, transform: Transform) -> Array:
        """The sum of the aligned tables."""
        if not transform.keeps_values:
            return transform.move(features, [2]).sum(0)
        columns = _columns(features)
        total = np.zeros(columns.shape[1:])
        permutation = np.array(transform.permutation, np.int64, order="C")
        _add_aligned(columns, permutation, np.array(transform.sign, np.int8, order="C"), total)
        return total.T


class ScaledDistance(Cost):
    """Squared distance, with each feature divided by its own (feature, 1) unit."""

    def __init__(self, symmetry: Symmetry, units: Array) -> None:
        super().__init__(symmetry)
        self.units = units

    def features(self, *block: Array) -> Any:
        return super().features(self.scaled(block[0]))

    def scaled(self, tables: Array) -> Array:
        return tables if (self.units == 1).all() else tables / self.units


def _columns(tables: Array) -> Array:
    return np.require(tables.mT, np.float64, ["C", "W"])


@summing_kernel
def _inner_products(weights: Array, columns: Array, scores: Array) -> None:
    """Three by three, so that each value is loaded once for three products."""
    last = len(weights) - 1
    for s in range(len(columns)):
        for a in range(0, last + 1, 3):
            b, c = min(a + 1, last), min(a + 2, last)
            for x in range(0, last + 1, 3):
                y, z = min(x + 1, last), min(x + 2, last)
                ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
                for f in range(weights.shape[1]):
                    u, v, w = columns[s, x, f], columns[s, y, f], columns[s, z, f]
                    p, q, r = weights[a, f], weights[b, f], weights[c, f]
                    ax, ay, az = ax + p * u, ay + p * v, az + p * w
                    bx, by, bz = bx + q * u, by + q * v, bz + q * w
                    cx, cy, cz = cx + r * u, cy + r * v, cz + r * w
                scores[s, a, x], scores[s, a, y], scores[s, a, z] = ax, ay, az
                scores[s, b, x], scores[s, b, y], scores[s, b, z] = bx, by, bz
                scores[s, c, x], scores[s, c, y], scores[s, c, z] = cx, cy, cz


@kernel
def _add_aligned(columns: Array, permutation: Array, sign: Array, total: Array) -> None:
    for s in range(len(columns)):
        for k in range(len(total)):
            column, factor = columns[s, permutation[s, k]], np.float64(sign[s, k])
            for f in range(len(column)):
                total[k, f] += factor * column[f]
