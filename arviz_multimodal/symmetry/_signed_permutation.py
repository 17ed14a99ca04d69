"""Signed permutations, and their two subgroups: permutations, and choices of signs."""

import math
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.symmetry._assignment import assign, lower_to_swaps
from arviz_multimodal.symmetry._group import Match, Reach, Symmetry, check_scores, matched_scores
from arviz_multimodal.symmetry._transform import Transform


@dataclass(frozen=True)
class SignedPermutation(Symmetry):
    permutes: bool = True
    flips: bool = True

    @property
    def name(self) -> str:
        if not self.permutes:
            return "choice of signs"
        return "signed permutation" if self.flips else "permutation"

    def reach(self, size: int) -> Reach:
        return Reach(self.permutes, self.flips)

    def count(self, size: int) -> float:
        return math.factorial(size * self.permutes) * 2 ** (size * self.flips)

    def elements(self, size: int) -> Transform:
        orders = np.array(list(permutations(range(size))) if self.permutes else [range(size)])
        signs = np.array(list(product([1, -1][: 1 + self.flips], repeat=size)), np.int8)
        return Transform(np.repeat(orders, len(signs), axis=0), np.tile(signs, (len(orders), 1)))

    def generators(self, size: int) -> Transform:
        """Each swap of neighbours, and each single flip."""
        n_swaps, n_flips = (size - 1) * self.permutes, size * self.flips
        found = Transform.identity(max(n_swaps + n_flips, 1), size)
        swaps, flips = np.arange(n_swaps), np.arange(n_flips)
        found.permutation[swaps, swaps] += 1
        found.permutation[swaps, swaps + 1] -= 1
        found.sign[n_swaps + flips, flips] = -1
        return found

    def sample(self, size: int, n_elements: int, rng: np.random.Generator) -> Transform:
        found = Transform.identity(n_elements, size)
        if self.permutes:
            rng.permuted(found.permutation, axis=1, out=found.permutation)
        if self.flips:
            found.sign[rng.random(found.sign.shape) < 0.5] = -1
        return found

    def match(self, scores: Array) -> Transform:
        return self.best_match(scores).transform

    def margins(self, scores: Array, best: Transform) -> Array:
        gains = self._unsigned(scores)
        return self._margins(gains, best.permutation, matched_scores(gains, best.permutation))

    def best_match(self, scores: Array) -> Match:
        """One assignment serves all signs: each pair takes the sign of its score."""
        check_scores(scores)
        gains, found = self._unsigned(scores), Transform.identity(*scores.shape[:2])
        if self.permutes:
            assign(gains, found.permutation)
        matched = matched_scores(scores, found.permutation)
        if self.flips:
            found = Transform(found.permutation, 1 - 2 * (matched < 0).view(np.int8))
        margins = self._margins(gains, found.permutation, matched)
        return Match(found, np.vecdot(found.sign, matched), margins)

    def _margins(self, gains: Array, permutation: Array, matched: Array) -> Array:
        """The least loss from flipping the column, or swapping it with another."""
        margins = 2 * np.abs(matched) if self.flips else np.full(matched.shape, np.inf)
        if self.permutes:
            lower_to_swaps(gains, permutation, margins)
        return margins

    def _unsigned(self, scores: Array) -> Array:
        return np.abs(scores) if self.flips else np.ascontiguousarray(scores)


class _Flip(SignedPermutation):
    """One sign, which says whether a role's own function is applied."""

    @property
    def name(self) -> str:
        return "flip"


FLIP = _Flip(permutes=False)
PERMUTATION = SignedPermutation(flips=False)
SIGN = SignedPermutation(permutes=False)
SIGNED_PERMUTATION = SignedPermutation()
