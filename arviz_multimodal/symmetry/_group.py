"""`Symmetry`: what every group of transforms offers."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.symmetry._transform import Transform

LARGEST_SCORE = 1e300  # so that no sum of scores overflows


class Match(NamedTuple):
    transform: Transform
    score: Array  # (sample,)
    margins: Array  # (sample, column): least loss of score from another choice for that column


class Reach(NamedTuple):
    """What a group's elements can do to the columns."""

    permutes: bool = False
    flips: bool = False
    mixes: bool = False
    shifts: bool = False

    @property
    def only_permutes(self) -> bool:
        return not (self.flips or self.mixes or self.shifts)


class Symmetry:
    """A group of transforms of one axis, whose entries are called columns.

    A finite group need only list its `elements`. One that is continuous, or too large to list,
    gives `count`, `sample`, `generators` and `match` in their place. Alignment takes the elements
    to keep lengths, as permutations, flips and rotations do.

    See Also
    --------
    Action : Applies a symmetry to variables.
    Transform : Holds its elements.

    Examples
    --------
    >>> class Reversal(azm.Symmetry):
    ...     def elements(self, size):
    ...         return azm.Transform.permuting(np.array([np.arange(size), np.arange(size)[::-1]]))
    >>> Reversal().count(5)
    2
    """

    @property
    def name(self) -> str:
        """What one element is called in messages."""
        return type(self).__name__

    def elements(self, size: int) -> Transform:
        """Every element, the identity among them, for an axis of this size."""
        raise NotImplementedError(f"The symmetry {self.name!r} does not list its elements.")

    def count(self, size: int) -> float:
        """The number of elements: ``math.inf`` if the group is continuous."""
        return self.elements(size).n_rows

    def generators(self, size: int) -> Transform:
        """Elements whose products give all the others."""
        return self.elements(size)

    def sample(self, size: int, n_elements: int, rng: np.random.Generator) -> Transform:
        """Elements drawn uniformly."""
        elements = self.elements(size)
        return elements.rows(rng.integers(elements.n_rows, size=n_elements))

    def match(self, scores: Array) -> Transform:
        """For each draw, the element that maximises ``trace(scores @ matrix)``.

        ``scores[s, k, j]`` is the gain from making column ``j`` of draw ``s`` the reference's
        column ``k``.
        """
        return self.elements(scores.shape[1]).rows(self._gains(scores).argmax(axis=1))

    def margins(self, scores: Array, best: Transform) -> Array:
        """By (sample, column), how much score the next best choice would lose."""
        margins = np.full(scores.shape[:2], np.inf)
        if type(self).match is Symmetry.match and self.count(best.size) > 1:
            margins[:] = np.diff(np.sort(self._gains(scores), axis=1)[:, -2:], axis=1)
        return margins

    def reach(self, size: int) -> Reach:
        generators = self.generators(size)
        mixes = generators.rotation is not None
        permutes = bool((generators.permutation != np.arange(size)).any())
        flips = bool((generators.sign < 0).any())
        return Reach(mixes or permutes, mixes or flips, mixes, generators.shift is not None)

    def is_finite(self, size: int) -> bool:
        return self.count(size) < math.inf

    def best_match(self, scores: Array) -> Match:
        """`match`, with its score and margins. Kernels may rely on what this returns."""
        check_scores(scores)
        best, size = self.match(scores), scores.shape[1]
        order = best.permutation
        if not order.shape == best.sign.shape == scores.shape[:2] or not (
            0 <= order.min() <= order.max() < size
        ):
            raise ValueError(
                f"The elements of {self.name!r} must each rearrange the positions 0 to {size - 1}."
            )
        turned = scores if best.rotation is None else scores @ best.rotation
        score = np.vecdot(best.sign, matched_scores(turned, order))
        return Match(best, score, self.margins(scores, best))

    def store(self, transform: Transform) -> dict[str, Array]:
        """The arrays that a result keeps. ``rotation`` is the whole matrix, whatever the group."""
        parts = transform.parts
        if self.reach(transform.size).only_permutes:
            return {name: array for name, array in parts.items() if name != "sign"}
        return parts | {"rotation": transform.matrix()}

    def load(self, parts: Mapping[str, Array]) -> Transform:
        """Undo `store`."""
        n_rows, size = next(iter(parts.values())).shape[:2]
        if "rotation" in parts and self.reach(size).mixes:
            return Transform.rotating(parts["rotation"])._replace(shift=parts.get("shift"))
        kept = {name: array for name, array in parts.items() if name != "rotation"}
        return Transform.identity(n_rows, size)._replace(**kept)

    def _gains(self, scores: Array) -> Array:
        matrices = self.elements(scores.shape[1]).matrix()
        return scores.reshape(len(scores), -1) @ matrices.mT.reshape(len(matrices), -1).T


def check_scores(scores: Array) -> None:
    if not -LARGEST_SCORE < scores.min() <= scores.max() < LARGEST_SCORE:
        raise ValueError(
            "The draws are too large to compare: their squares overflow. Rescale them."
        )


def matched_scores(scores: Array, permutation: Array) -> Array:
    """``scores[s, k, permutation[s, k]]``."""
    size = scores.shape[1]
    return scores.ravel()[permutation + size * np.arange(permutation.size).reshape(-1, size)]


class Recorded(Symmetry):
    """What a saved result remembers of a symmetry: enough to apply its stored elements."""

    def __init__(self, name: str, finite: bool, **reach: bool) -> None:
        self._name, self._finite, self._reach = name, finite, Reach(**reach)

    @property
    def name(self) -> str:
        return self._name

    def reach(self, size: int) -> Reach:
        return self._reach

    def is_finite(self, size: int) -> bool:
        return self._finite
