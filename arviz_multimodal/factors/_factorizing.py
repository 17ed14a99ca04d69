"""Align (sample, row, column) factors of which only the product, summed over columns, is known.

Draws are compared in a balanced form, in which all factors share a term's size equally. That form
depends on the product alone, and a term counts in the match as much as it does in the product.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal._runtime.passes import scan
from arviz_multimodal.alignment._cost import Cost
from arviz_multimodal.alignment._loop import Alignment, Problem
from arviz_multimodal.alignment._units import factor_units
from arviz_multimodal.factors._rotations import ROTATIONS, leading_signs
from arviz_multimodal.symmetry import PERMUTATION, ROTATION, Transform

DEAD = 1e-3  # of the draw's largest term, so a millionth of its sum of squares
SINGULAR = 1e-6  # inverting anything nearer would lose more than ten digits of the product


class Factorized(NamedTuple):
    found: Alignment  # of the first factor. The last takes its inverse, and the rest its order.
    weak: Array  # (sample, column): terms too small to have a direction
    rescaling: dict[int, Array]  # by factor, further (sample, column) multipliers


def align_scaled(
    factors: Sequence[Array], workers: Workers, rng: np.random.Generator, modes: Array | None
) -> Factorized:
    """Undo the order of the terms, and each factor's share of their sizes and signs."""
    units = factor_units(factors)
    parts = zip(*scan(partial(_describe, units), factors, workers), strict=True)
    lengths, in_units, lowest = map(np.concatenate, parts)
    sizes = in_units.prod(axis=1)
    cost = _TermDistance(units, np.flatnonzero(lowest.min(axis=0) < 0))
    arrays = [np.sqrt(sizes)[:, None] / np.where(in_units > 0, in_units, 1), *factors]
    found = _Terms(cost, arrays, sizes.shape[1], workers, modes).solve(rng)

    mean_sizes = found.transform.move(lengths.prod(axis=1), [1]).mean(axis=0)
    found = found.then(np.argsort(-mean_sizes, kind="stable"))
    order = found.transform
    signs = np.empty(lengths.shape)
    for rows, mean in found.references or [(slice(None), found.mean)]:
        own = [array[rows] for array in (order.permutation, *arrays)]
        signs[rows] = np.concatenate(list(scan(cost.against(mean).raw_signs, own, workers)))
    multipliers = order.move(signs / np.where(lengths > 0, lengths, 1), [2])
    for position in cost.signed[:-1]:
        leading = leading_signs(found.mean[None, cost.parts[position]] * units[position])[0]
        multipliers[:, [position, cost.signed[-1]]] *= leading
    first, *middle, _ = multipliers.swapaxes(0, 1)
    transform = Transform(order.permutation, np.sign(first).astype(np.int8), scale=np.abs(first))
    rescaling = dict(enumerate([*middle, 1 / np.prod(middle, axis=0)], 1)) if middle else {}
    return Factorized(replace(found, transform=transform), _weak(order.move(sizes, [1])), rescaling)


def _describe(units: Sequence[Array], *factors: Array) -> list[Array]:
    """By (sample, factor): the columns' lengths, those in the items' units, and the least value."""
    found = []
    for factor, unit in zip(factors, units, strict=True):
        squares = np.asarray(factor, np.float64) ** 2
        lengths = np.sqrt([squares.sum(axis=1), unit[:, 0] ** -2 @ squares])
        found.append((*lengths, factor.min(axis=(1, 2))))
    return [np.stack(part, axis=1) for part in zip(*found, strict=True)]


def _weak(sizes: Array) -> Array:
    return sizes <= DEAD * sizes.max(axis=1, keepdims=True)


class _TermDistance(Cost):
    """Squared distance between balanced factors, after each term's best choice of signs.

    Signs change in pairs, and only among the ``signed`` factors, which hold negative values.
    """

    def __init__(self, units: list[Array], signed: Array, reference: Array | None = None) -> None:
        super().__init__(PERMUTATION)
        self.units, self.signed, self.reference = units, signed, reference
        ends = np.cumsum([len(unit) for unit in units])
        self.parts = [*map(slice, [0, *ends], ends)]

    def against(self, reference: Array) -> "_TermDistance":
        return _TermDistance(self.units, self.signed, reference)

    def features(self, *block: Array) -> Array:
        balance, *factors = block
        stacked = [factor * balance[:, None, position] for position, factor in enumerate(factors)]
        return super().features(np.concatenate(stacked, axis=1) / np.concatenate(self.units))

    def scores(self, features: Array, weights: Array) -> Array:
        by_factor = [Cost.scores(self, features[:, part], weights[part]) for part in self.parts]
        gains = np.stack(by_factor, axis=1)
        return (self._best_signs(gains) * gains).sum(axis=1)

    def total(self, features: Array, transform: Transform) -> Array:
        if self.reference is not None and len(self.signed) > 1:
            heights = [part.stop - part.start for part in self.parts]
            features = features * self._signs(features, transform.permutation).repeat(heights, 1)
        return super().total(features, transform)

    def raw_signs(self, permutation: Array, *block: Array) -> Array:
        """By (sample, factor, raw column)."""
        return self._signs(self.features(*block), permutation)

    def _signs(self, features: Array, permutation: Array) -> Array:
        assert self.reference is not None
        matched = self.reference.T[np.argsort(permutation, axis=1)]
        gains = [np.vecdot(features.mT[..., part], matched[..., part]) for part in self.parts]
        return self._best_signs(np.stack(gains, axis=1))

    def _best_signs(self, gains: Array) -> Array:
        """Flip each factor that gains by it. If their number is odd, the least sure gives way."""
        signs = np.ones(gains.shape)
        if len(self.signed) > 1:
            own = gains[:, self.signed]
            best = np.where(own < 0, -1, 1)
            least = np.abs(own).argmin(axis=1, keepdims=True)
            mended = np.take_along_axis(best, least, 1) * best.prod(axis=1, keepdims=True)
            np.put_along_axis(best, least, mended, 1)
            signs[:, self.signed] = best
        return signs


class _Terms(Problem):
    """A `Transform` has one sign for a column, so the cost finds the others from the reference."""

    def sweep(self, reference: Array, invariant: Array | None = None) -> Alignment:
        against = replace(self, cost=self.cost_of_means(reference))
        return Problem.sweep(against, reference, invariant)

    def cost_of_means(self, reference: Array) -> Cost:
        assert isinstance(self.cost, _TermDistance)
        return self.cost.against(reference)


def align_linear(
    factors: Sequence[Array], workers: Workers, rng: np.random.Generator, modes: Array | None
) -> Factorized:
    """Make the first factor orthonormal, then rotate each draw to the principal axes of all.

    Each draw's own principal axes would do only if no two singular values came close.
    """
    first, units = factors[0], factor_units(factors)[1]
    factors = [first, factors[1] if (units == 1).all() else factors[1] / units]
    parts = zip(*scan(_decompose, factors, workers, "Decomposing draws"), strict=True)
    basis, left, right, weak = map(np.concatenate, parts)
    problem = Problem(_Balanced(ROTATION), [left, right, *factors], basis.shape[1], workers, modes)
    found = problem.solve(rng)
    # The axes are those of the mean product in the user's units.
    upper, lower = np.split(found.mean, [first.shape[1]])
    _, extents, axes = np.linalg.svd(upper, full_matrices=False)
    turn = ROTATIONS["principal"]((lower * units @ (axes.T * extents) @ axes)[None])[0]
    turn *= leading_signs(upper[None] @ turn)[0]
    transform = Transform.rotating(basis @ found.transform.matrix() @ turn)
    return Factorized(replace(found, transform=transform, mean=found.mean @ turn), weak, {})


def _decompose(first: Array, second: Array) -> tuple[Array, Array, Array, Array]:
    """The singular value decomposition X S Y' of the product, which is never formed.

    Returns matrices that take the first factor to X and to X √S, one that takes the second to
    Y √S, and which of S are negligible.
    """
    first, second = np.asarray(first, np.float64), np.asarray(second, np.float64)
    lengths = np.linalg.norm(first, axis=1, keepdims=True)
    lengths[lengths == 0] = 1
    _, extents, axes = np.linalg.svd(np.linalg.qr(first / lengths, mode="r"))
    floored = np.maximum(extents, SINGULAR)[:, None]
    whitening = axes.mT / floored / lengths.mT
    undoing = axes.mT * extents[:, None] * lengths.mT
    _, sizes, turn = np.linalg.svd(np.linalg.qr(second @ undoing, mode="r"))
    basis, weak = whitening @ turn.mT, _weak(sizes)
    weak[:, -1] |= extents[:, -1] < SINGULAR
    roots = np.sqrt(sizes)[:, None]
    # Below this, a direction is round-off, and dividing by its root would magnify that.
    divisors = np.where(roots > SINGULAR * roots[..., :1], roots, np.inf)
    return basis, basis * roots, undoing @ turn.mT / divisors, weak


class _Balanced(Cost):
    def features(self, *block: Array) -> Array:
        left, right, first, second = block
        return super().features(np.concatenate([first @ left, second @ right], axis=1))
