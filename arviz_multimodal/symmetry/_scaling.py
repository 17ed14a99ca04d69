"""Groups that change lengths, as between the factors of a product.

Least squares cannot match their elements, since shrinking a draw would always help. So `match`
gives the best element that keeps lengths, for draws whose lengths have been fixed already.
"""

import math
from dataclasses import dataclass

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.symmetry._group import Reach, Symmetry
from arviz_multimodal.symmetry._rotation import ROTATION
from arviz_multimodal.symmetry._signed_permutation import PERMUTATION
from arviz_multimodal.symmetry._transform import Transform


@dataclass(frozen=True)
class Scaling(Symmetry):
    """The elements of a group that keeps lengths, each followed by a scale for every column."""

    rigid: Symmetry

    @property
    def name(self) -> str:
        return "invertible matrix" if self.rigid == ROTATION else "scaled permutation"

    def reach(self, size: int) -> Reach:
        return self.rigid.reach(size)._replace(flips=True)

    def count(self, size: int) -> float:
        return math.inf

    def generators(self, size: int) -> Transform:
        rigid = self.rigid.generators(size)
        scale = np.ones((rigid.n_rows + 1, size))
        scale[-1, 0] = 1.5
        return rigid.rows([*range(rigid.n_rows), 0])._replace(scale=scale)

    def sample(self, size: int, n_elements: int, rng: np.random.Generator) -> Transform:
        """There is no uniform distribution, so scales stay near 1."""
        scale = rng.lognormal(0, 0.5, (n_elements, size))
        return self.rigid.sample(size, n_elements, rng)._replace(scale=scale)

    def match(self, scores: Array) -> Transform:
        return self.rigid.match(scores)

    def margins(self, scores: Array, best: Transform) -> Array:
        return self.rigid.margins(scores, best)


# It offers no negative scales, which a likelihood of positive factors may not be able to take.
SCALE = Scaling(PERMUTATION)
LINEAR = Scaling(ROTATION)
