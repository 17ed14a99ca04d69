"""Rotations and reflections."""

import math
from dataclasses import dataclass

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.symmetry._group import Reach, Symmetry
from arviz_multimodal.symmetry._signed_permutation import SIGNED_PERMUTATION
from arviz_multimodal.symmetry._transform import Transform


@dataclass(frozen=True)
class Rotation(Symmetry):
    @property
    def name(self) -> str:
        return "rotation"

    def reach(self, size: int) -> Reach:
        return Reach(permutes=True, flips=True, mixes=True)

    def count(self, size: int) -> float:
        return math.inf if size > 1 else 2

    def elements(self, size: int) -> Transform:
        return (
            Transform.rotating(np.array([[[1.0]], [[-1]]])) if size == 1 else super().elements(size)
        )

    def generators(self, size: int) -> Transform:
        """A turn of each pair of neighbours by one radian, which never repeats, and one flip."""
        matrices, k = np.tile(np.eye(size), (size, 1, 1)), np.arange(size - 1)
        matrices[k, k, k] = matrices[k, k + 1, k + 1] = np.cos(1)
        matrices[k, k, k + 1], matrices[k, k + 1, k] = np.sin(1), -np.sin(1)
        matrices[-1, 0, 0] = -1
        return Transform.rotating(matrices)

    def sample(self, size: int, n_elements: int, rng: np.random.Generator) -> Transform:
        return self.match(rng.standard_normal((n_elements, size, size)))

    def match(self, scores: Array) -> Transform:
        """Orthogonal Procrustes."""
        if scores.shape[1] == 2:
            return Transform.rotating(_best_in_plane(scores))
        left, _, right = np.linalg.svd(scores)
        return Transform.rotating((left @ right).mT)

    def margins(self, scores: Array, best: Transform) -> Array:
        """Any rotation has others arbitrarily near, so these are of flips and swaps after it."""
        return SIGNED_PERMUTATION.margins(scores @ best.matrix(), best)


def _best_in_plane(scores: Array) -> Array:
    """The best turn, or the best reflection if that gains more. It is far faster than an SVD."""
    (a, b), (c, d) = scores.transpose(1, 2, 0)
    side = np.where(np.hypot(a + d, b - c) >= np.hypot(a - d, b + c), 1, -1)
    angle = np.arctan2(b - side * c, a + side * d)
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([cos, -side * sin, sin, side * cos], axis=1).reshape(-1, 2, 2)


ROTATION = Rotation()
