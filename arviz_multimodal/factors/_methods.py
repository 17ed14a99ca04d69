"""Each method of aligning (sample, item, factor) loadings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal._runtime.passes import convert, scan
from arviz_multimodal.alignment._cost import ScaledDistance
from arviz_multimodal.alignment._loop import Alignment, Problem
from arviz_multimodal.factors._varimax import varimax
from arviz_multimodal.symmetry import SIGNED_PERMUTATION, Symmetry, Transform


@dataclass(frozen=True)
class Factors:
    """Loadings to align. Means are found in the items' (item, 1) ``units``."""

    loadings: Array
    units: Array
    symmetry: Symmetry
    normalize: bool
    workers: Workers
    rng: np.random.Generator

    def problem(self, units: Array | None = None) -> Problem:
        cost = ScaledDistance(self.symmetry, self.units if units is None else units)
        return Problem(cost, [self.loadings], self.loadings.shape[2], self.workers)

    def each_draw(self, function: Callable[[Array], Array], label: str) -> Array:
        n_items, size = self.loadings.shape[1:]
        work = (n_items + 200) * size * size // 8
        return np.concatenate(list(scan(function, [self.loadings], self.workers, label, work=work)))

    def match_columns(self, solve: Callable[[Problem], Alignment]) -> Alignment:
        """Match signs and columns, after varimax if and only if the symmetry allows it."""
        if not self.symmetry.reach(self.loadings.shape[2]).mixes:
            return solve(self.problem())
        rotation = self.each_draw(partial(_varimax, self.units, self.normalize), "Varimax")
        arrays, shape = [self.loadings, rotation], self.loadings.shape[:0:-1]
        columns = convert(_rotated_columns, arrays, shape, np.float64, self.workers)
        rotated = replace(self, loadings=columns.swapaxes(1, 2), symmetry=SIGNED_PERMUTATION)
        found = solve(rotated.problem())
        return replace(found, transform=found.transform._replace(rotation=rotation))

    def to_varimax(self, found: Alignment) -> Alignment:
        """Turn all draws together, so that their mean has simple structure."""
        turn = varimax(found.mean[None], self.normalize)[0]
        transform = found.transform._replace(rotation=found.transform.matrix() @ turn)
        return replace(found, transform=transform, mean=found.mean @ turn)


def _varimax(units: Array, normalize: bool, loadings: Array) -> Array:
    return varimax(loadings if (units == 1).all() else loadings / units, normalize)


def _rotated_columns(loadings: Array, rotation: Array) -> Array:
    return rotation.mT @ loadings.mT


def _rsp(factors: Factors) -> Alignment:
    """Rotation-sign-permutation (Papastamoulis and Ntzoufras 2022)."""
    return factors.match_columns(lambda problem: problem.solve(factors.rng))


def _match_align(factors: Factors) -> Alignment:
    """One pass against the draw of median spectral norm (Poworoznek, Ferrari and Dunson)."""
    norms = factors.each_draw(partial(_spectral_norms, factors.units), "Choosing the pivot")
    pivot = int(np.argsort(norms, kind="stable")[(len(norms) - 1) // 2])

    def against_pivot(problem: Problem) -> Alignment:
        found = problem.sweep(problem.draw(pivot))
        spread = found.invariant.sum() - len(problem) * problem.cost.constant(found.mean)
        return replace(found, objective=float(spread))

    return factors.match_columns(against_pivot)


def _spectral_norms(units: Array, loadings: Array) -> Array:
    return np.linalg.svdvals(loadings / units)[:, 0]


def _procrustes(factors: Factors) -> Alignment:
    return factors.to_varimax(factors.problem().solve(factors.rng))


def _weighted_procrustes(factors: Factors) -> Alignment:
    """Weigh each item by det(covariance)^(−1/q) (Aßmann, Boysen-Hogrefe and Pape 2016).

    The covariances are those after plain Procrustes. They are not updated, because a rotation
    can pin any one item down, and its weight would then grow without bound.
    """
    plain = factors.problem().solve(factors.rng)
    mean, square = _item_moments(factors, plain.transform)
    variances = np.linalg.eigvalsh(square - mean[:, :, None] * mean[:, None])
    floor = 1e-8 * square.trace(axis1=1, axis2=2).mean() + np.finfo(float).tiny
    spread = np.exp(np.log(np.maximum(variances, floor)).mean(axis=1))
    units = np.sqrt(spread / np.median(spread))[:, None]
    found = factors.problem(units).descend(mean / units)
    return factors.to_varimax(replace(found, mean=found.mean * units / factors.units))


def _item_moments(factors: Factors, transform: Transform) -> tuple[Array, Array]:
    parts = scan(_moment_sums, [factors.loadings, transform.matrix()], factors.workers)
    moments = np.asarray(sum(parts)) / len(factors.loadings)
    return moments[:, -1, :-1], moments[:, :-1, :-1]


def _moment_sums(loadings: Array, rotation: Array) -> Array:
    """Each item's sums of products, with a constant as the last factor."""
    by_item = np.pad(loadings @ rotation, [(0, 0), (0, 0), (0, 1)], constant_values=1).swapaxes(
        0, 1
    )
    return by_item.mT @ by_item


METHODS: dict[str, Callable[[Factors], Alignment]] = {
    "rsp": _rsp,
    "match_align": _match_align,
    "procrustes": _procrustes,
    "weighted_procrustes": _weighted_procrustes,
}
