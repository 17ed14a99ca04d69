"""Each method of aligning (sample, item, factor) loadings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal._runtime.passes import scan
from arviz_multimodal.alignment._cost import ScaledDistance
from arviz_multimodal.alignment._loop import Alignment, Problem
from arviz_multimodal.errors import warn
from arviz_multimodal.factors._rotated_cost import RotatedDistance
from arviz_multimodal.factors._rotations import ROTATIONS, Rotation, has_fixed_sign, towards
from arviz_multimodal.symmetry import SIGN, SIGNED_PERMUTATION, Symmetry, Transform
from arviz_multimodal.symmetry._transform import times_matrices


@dataclass(frozen=True)
class Factors:
    """Loadings to align. Means are found in the items' (item, 1) ``units``."""

    loadings: Array
    units: Array
    symmetry: Symmetry
    rotation: Rotation
    normalize: bool
    workers: Workers
    rng: np.random.Generator
    modes: Array | None = None

    def problem(self, units: Array | None = None) -> Problem:
        cost = ScaledDistance(self.symmetry, self.units if units is None else units)
        return Problem(cost, [self.loadings], self.loadings.shape[2], self.workers, self.modes)

    def each_draw(self, function: Callable[[Array], Array], label: str, effort: int = 1) -> Array:
        n_items, size = self.loadings.shape[1:]
        work = effort * (n_items + 200) * size * size // 8
        return np.concatenate(list(scan(function, [self.loadings], self.workers, label, work=work)))

    def turned(self, matrices: Array) -> "Factors":
        return replace(self, loadings=times_matrices(self.loadings, matrices, self.workers))

    @property
    def rotation_units(self) -> Array:
        """A rotation that the user chose is of the loadings as they are, as it is published."""
        return self.units if self.rotation.name == "varimax" else np.ones_like(self.units)

    def match_columns(self, solve: Callable[[Problem], Alignment]) -> Alignment:
        """Match signs and columns, after rotating if and only if the symmetry allows it."""
        if not self.symmetry.reach(self.loadings.shape[2]).mixes:
            return solve(self.problem())
        rotate = partial(_rotate, self.rotation, self.rotation_units, self.normalize)
        matrices = self.each_draw(rotate, "Rotating", self.rotation.effort)
        if (failed := _failures(matrices, self.rotation.name)).any():
            matrices[failed] = self.orthogonal(np.asarray(self.loadings[failed]))
        target = self.rotation.target
        symmetry = SIGNED_PERMUTATION if target is None else SIGN
        if self.rotation.oblique:
            found = solve(replace(self.turned(matrices), symmetry=symmetry).problem())
        else:
            cost = RotatedDistance(symmetry, self.units)
            found = solve(replace(self.problem(), cost=cost, arrays=[self.loadings, matrices]))
        if target is not None:
            found = _with_fixed_signs(found, has_fixed_sign(target))
        return replace(found, transform=found.transform._replace(rotation=matrices))

    def orthogonal(self, loadings: Array) -> Array:
        """Rotations to fall back on, with the columns in the order of any target."""
        target = self.rotation.target
        simple = ROTATIONS["varimax"] if target is None else towards(target, oblique=False)
        matrices = type(self.rotation)(**vars(simple))(loadings, self.normalize)
        return np.where(np.isnan(matrices), np.eye(matrices.shape[1]), matrices)

    def orient(self, found: Alignment, weighting: Array) -> Alignment:
        """Turn all draws together, so that their mean has the chosen rotation.

        One oblique matrix would give all draws the same correlations, as if those were known. So
        each draw is then fitted to the rotated mean, with items divided by ``weighting`` as before.
        """
        mean = found.mean * (self.units / self.rotation_units)
        turn = self.rotation(mean[None], self.normalize)[0]
        if np.isnan(turn).any():
            raise ValueError(
                f"The mean loadings have no {self.rotation.name} rotation: the search does not "
                "settle, or merges two factors. Fit fewer factors, or use varimax."
            )
        matrices = found.transform.matrix() @ turn
        if self.rotation.oblique:
            fit = towards(mean @ turn / weighting, oblique=True, starts=1)
            own = self.each_draw(partial(_rotate, fit, weighting, False), "Rotating", fit.effort)
            failed = _failures(own, self.rotation.name)
            left, _, right = np.linalg.svd(matrices[failed])
            own[failed], matrices = left @ right, own
        transform = found.transform._replace(rotation=matrices)
        return replace(found, transform=transform, mean=found.mean @ turn)


def _rotate(rotation: Rotation, units: Array, normalize: bool, loadings: Array) -> Array:
    return rotation(loadings if (units == 1).all() else loadings / units, normalize)


def _failures(matrices: Array, name: str) -> Array:
    failed = np.isnan(matrices).any(axis=(1, 2))
    if failed.any():
        warn(
            f"In {failed.sum()} of {len(failed)} draws, the {name} rotation does not settle or "
            "merges two factors. They keep an orthogonal rotation, with correlations of zero. "
            "The model may have more factors than the data support, or a target too few entries."
        )
    return failed


def _with_fixed_signs(found: Alignment, fixed: Array) -> Alignment:
    """Undo the flips of those columns whose sign the rotation has already decided."""
    sign = found.transform.sign
    usual = np.where(fixed & (sign.sum(axis=0) < 0), -1, 1)
    transform = found.transform._replace(sign=np.where(fixed, 1, sign).astype(np.int8))
    return replace(found, transform=transform, mean=found.mean * usual)


def _rsp(factors: Factors) -> Alignment:
    """Rotation-sign-permutation (Papastamoulis and Ntzoufras 2022)."""
    return factors.match_columns(lambda problem: problem.solve(factors.rng))


def _match_align(factors: Factors) -> Alignment:
    """One pass against the draw of median spectral norm (Poworoznek, Ferrari and Dunson)."""
    norms = factors.each_draw(partial(_spectral_norms, factors.units), "Choosing the pivot")

    def against_pivot(problem: Problem, rows: Any) -> Alignment:
        pivot = int(np.argsort(norms[rows], kind="stable")[(len(problem) - 1) // 2])
        found = problem.sweep(problem.draw(pivot))
        spread = found.invariant.sum() - len(problem) * problem.cost.constant(found.mean)
        return replace(found, objective=float(spread))

    return factors.match_columns(lambda problem: problem.by_mode(against_pivot))


def _spectral_norms(units: Array, loadings: Array) -> Array:
    return np.linalg.svdvals(loadings / units)[:, 0]


def _procrustes(factors: Factors) -> Alignment:
    return factors.orient(factors.problem().solve(factors.rng), factors.units)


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
    found = factors.problem(units).by_mode(lambda part, _: part.descend(mean / units))
    return factors.orient(replace(found, mean=found.mean * units / factors.units), units)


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
