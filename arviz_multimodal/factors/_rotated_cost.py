"""The distance between rotated loadings, without ever holding them."""

import numpy as np

from arviz_multimodal._runtime import Array, simd
from arviz_multimodal._runtime.simd import LANES, bare_kernel
from arviz_multimodal.alignment._cost import ScaledDistance
from arviz_multimodal.symmetry import Transform

Rotated = tuple[Array, Array]  # (sample, item, factor) loadings, and their orthogonal rotations


class RotatedDistance(ScaledDistance):
    """For matching signs and columns after orthogonal rotations."""

    is_copying = False

    def features(self, *block: Array) -> Rotated:
        loadings, rotations = self.scaled(block[0]), block[1]
        return np.require(loadings, float, ["C", "W"]), np.require(rotations, float, ["C", "W"])

    def invariant(self, features: Rotated) -> Array:
        flat = features[0].reshape(len(features[0]), -1)
        return np.vecdot(flat, flat)

    def scores(self, features: Rotated, weights: Array) -> Array:
        return np.ascontiguousarray(weights).T @ features[0] @ features[1]

    def total(self, features: Rotated, transform: Transform) -> Array:
        n_items, size = features[0].shape[1:]
        sums = simd.aligned_zeros((-(-size // LANES), n_items + size, LANES), float)
        permutation = np.array(transform.permutation, np.int64, order="C")
        _add_turned(*features, permutation, np.array(transform.sign, np.int8, order="C"), sums)
        return np.hstack(list(sums))[:n_items, :size]


@bare_kernel
def _add_turned(
    loadings: Array, rotations: Array, permutation: Array, sign: Array, sums: Array
) -> None:
    """``sums`` is (block, item, lane), and each block ends in room for its part of a rotation."""
    n_items, size = loadings.shape[1:]
    for s in range(len(loadings)):
        for block in range(len(sums)):
            part = sums[block]
            for k in range(LANES * block, min(LANES * block + LANES, size)):
                for j in range(size):
                    part[n_items + j, k % LANES] = sign[s, k] * rotations[s, j, permutation[s, k]]
            for i in range(0, n_items, 2):  # so that neither sum waits, and each load serves twice
                other = min(i + 1, n_items - 1)
                upper, lower = loadings[s, i], loadings[s, other]
                one, two = simd.load(part, i), simd.load(part, other)
                for j in range(size):
                    turn = simd.load(part, n_items + j)
                    one, two = (
                        one + simd.repeat(upper[j]) * turn,
                        two + simd.repeat(lower[j]) * turn,
                    )
                simd.store(part, i, one)
                simd.store(part, other, two)
