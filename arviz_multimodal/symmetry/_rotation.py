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
        left, _, right = np.linalg.svd(scores)
        return Transform.rotating((left @ right).mT)

    def margins(self, scores: Array, best: Transform) -> Array:
        """Any rotation has others arbitrarily near, so these are of flips and swaps after it."""
        return SIGNED_PERMUTATION.margins(scores @ best.matrix(), best)


ROTATION = Rotation()
