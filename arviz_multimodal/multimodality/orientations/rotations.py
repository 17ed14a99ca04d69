"""The rotations that the likelihood keeps and the prior does not, under the call's model."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from arviz_multimodal._runtime import Array, serial_blas
from arviz_multimodal.action import Action, Point
from arviz_multimodal.alignment.aligning import as_table
from arviz_multimodal.context import Context
from arviz_multimodal.model.orbits import OrbitPrior, needs_redrawing
from arviz_multimodal.model.role_tests import BoundModel
from arviz_multimodal.multimodality._mixing import UNSETTLED
from arviz_multimodal.multimodality.orientations._prior import UNCHANGED, spread
from arviz_multimodal.multimodality.orientations._redrawing import (
    BOUNDED,
    LEANING,
    common_reference,
    exact_blocks,
    folding,
    lean_weights,
    matching,
    redraw,
)
from arviz_multimodal.multimodality.orientations.merging import SHALLOW, STEPS, deepest_valley
from arviz_multimodal.multimodality.subjects import Subjects, chain_of_draws
from arviz_multimodal.multimodality.weighing._masses import Declined
from arviz_multimodal.roles import Role
from arviz_multimodal.symmetry import ROTATION, Transform
from arviz_multimodal.symmetry._orbits import Height, Quadrature, quadrature

MAX_WORK = 2**27  # entries handed to the prior in one sweep, beyond which draws are thinned
FEWEST_DRAWS, MOST_DRAWS = 1000, 8000  # that thinning leaves
LOW = 0.05  # a raw draw whose prior is below this quantile of the redrawn ones is not among them
N_CENTRES = 8  # draws on whose orbits the elements of an integral are found
# The variance of one draw's log integral, which is also about the bias of a mean of its inverses.
MOST_NOISE = 0.1
TOO_SMALL = (
    "The prior does not hold the factors in place, and the likelihood keeps every rotation, so "
    "weighing signs and order is not enough. Leave out the role, or pass symmetry='rotation'."
)


def rotations_of(subjects: Subjects) -> "Rotations | None":
    """None unless one role's rotation is all that the prior breaks, and no target was asked for."""
    context, draws = subjects.context, subjects.context.draws
    if (model := context.model) is None:
        return None
    broken = [pair for pair in subjects.actions if model.test(*pair).copies != "equal"]
    if len(broken) != 1 or (tested := model.test(*broken[0]).action) is None:
        return None
    role, action = broken[0]
    if tested.symmetry != ROTATION or tested.is_finite(draws) or role.kind != "loadings":
        return None
    step = next(s for s in context.ledger.alignments(context.group) if s.role == role.record())
    if step.is_ordered or {*action.follows.values()} != {"along"} or step.role.get("oblique"):
        return None
    return Rotations(context, model, role, action, tested)


def overlooked_rotations(subjects: Subjects) -> str:
    """Why the finite symmetry that was stated cannot weigh these draws, or nothing."""
    model, draws = subjects.context.model, subjects.context.draws
    for pair in subjects.actions if model else ():
        assert model is not None
        tested = model.test(*pair).action
        if tested and tested.is_finite(draws) and needs_redrawing(model.probe, tested):
            return TOO_SMALL
    return ""


class Rotations:
    """The counterpart of `Copies` for a continuous group."""

    def __init__(
        self, context: Context, model: BoundModel, role: Role, action: Action, tested: Action
    ) -> None:
        draws, self.random_seed = context.draws, context.random_seed
        self.role, self.action, self.chain = role, action, chain_of_draws(draws)
        whole = replace(tested, follows={**action.follows, **tested.follows})
        self.prior = OrbitPrior(model.density, whole, draws)
        self.loadings = np.asarray(as_table(draws[action.lead], action.dims)[1], float)
        self.axis = action.axes(draws[action.lead])[0]
        self._modes: dict[bytes, ModeRotations] = {}

    def weigh(self, rows: Array) -> "ModeRotations":
        """The rotations of the mode whose draws lie at these positions."""
        if (key := rows.astype(np.int64).tobytes()) not in self._modes:
            self._modes[key] = ModeRotations(self, rows)
        return self._modes[key]

    def matched(self, rows: Array) -> tuple[Array, Array, Height]:
        """These draws' mean, the matrices that turn them to it, and the prior from there on."""
        reference = common_reference(self.loadings[rows], ROTATION)
        frames = matching(self.loadings[rows], ROTATION, reference)
        return reference, frames, lambda at, matrices: self.prior(rows[at], frames[at] @ matrices)

    def merge_leaning(self, label: Array) -> Array:
        """The labels, without modes that are only chains which an improbable rotation displaced."""
        modes = [self.weigh(np.flatnonzero(label == mode)) for mode in range(label.max() + 1)]
        target = np.arange(len(modes))
        for at in (at for at, mode in enumerate(modes) if not mode.weight.any()):
            hosts = (m for m, host in enumerate(modes) if host.weight.any())
            target[at] = next((m for m in hosts if self._is_one_hill(modes[at], modes[m])), at)
        merged = np.unique(target, return_inverse=True)[1][label]
        return np.where(label == UNSETTLED, UNSETTLED, merged)

    def _is_one_hill(self, first: "ModeRotations", second: "ModeRotations") -> bool:
        """Whether no valley lies between their means, in the first's most probable rotation."""
        density = self.prior.density
        reference = first.reference @ first.redrawn.matrices[first.redrawn.heights.argmax()]
        ends = []
        for rows in (first.used, second.used):
            turns = Transform.rotating(matching(self.loadings[rows], ROTATION, reference))
            ends.append(self.prior.at(rows, turns))
        path = {
            name: np.tensordot(np.c_[1 - STEPS, STEPS], [e[name].mean(axis=0) for e in ends], 1)
            if name in density.columns
            else values[:1].repeat(len(STEPS), axis=0)
            for name, values in ends[0].items()
        }
        return deepest_valley(density.log_joint(path)[None]) < SHALLOW


class OrbitIntegral:
    """The prior's mean over the orbit of any point of one mode. It may raise `Declined`.

    Attributes
    ----------
    at_draws : array
        Its log for the draws at ``rows``.
    error : float
        Of that log, as far as averaging over draws does not remove it.
    """

    @serial_blas()
    def __init__(self, rotations: Rotations, rows: Array) -> None:
        self._rotations, prior = rotations, rotations.prior
        self._reference, frames, height = rotations.matched(rows)
        at = np.arange(len(rows))
        rng = np.random.default_rng(rotations.random_seed)
        probes = spread(at, N_CENTRES)
        uniform = ROTATION.sample(prior.size, len(probes), rng).matrix()
        self._rule: Quadrature | None = None
        if np.allclose(height(probes, uniform), height(probes, frames[probes].mT), **UNCHANGED):
            self.at_draws, self.error = height(at, frames.mT), 0.0
            return
        if (rule := quadrature(height, probes, prior.size, rng)) is None:
            raise Declined(f"the prior cannot be integrated over the rotations: {BOUNDED}")
        self.at_draws, variances = rule.log_integrals(height, at)
        if not (noise := float(variances.mean())) <= MOST_NOISE:
            raise Declined("the prior is too tight to be integrated over each draw's rotations")
        self._rule, self.error = rule, float(np.hypot(rule.error, noise))

    def __call__(self, point: Point) -> Array:
        """At any values of the free variables, among which the loadings must be."""
        rotations, prior = self._rotations, self._rotations.prior
        if self._rule is None:
            return prior.log_prior(point)
        loadings = np.moveaxis(point[rotations.action.lead], rotations.axis, -1)
        loadings = np.nan_to_num(
            loadings.reshape(len(loadings), -1, prior.size), posinf=0, neginf=0
        )
        frames = matching(loadings, ROTATION, self._reference)

        def height(at: Array, matrices: Array) -> Array:
            some = {name: values[at] for name, values in point.items()}
            return prior.log_prior(prior.move(some, Transform.rotating(frames[at] @ matrices)))

        return self._rule.log_integrals(height, np.arange(len(frames)))[0]


class ModeRotations:
    """One mode's draws, each with a rotation as a sampler that moved freely would give it.

    Attributes
    ----------
    used : array
        The positions of the draws that were redrawn. The others have no weight.
    matrices : array
        For each of those, the matrix that takes it to its new rotation.
    weight : array
        Of each of those, which undoes its chain's lean.
    reason : str
        Why they cannot stand for the posterior, or nothing.
    """

    @serial_blas()
    def __init__(self, rotations: Rotations, rows: Array) -> None:
        self._rotations, self.rows, prior = rotations, rows, rotations.prior
        affordable = MAX_WORK // (prior.n_entries * prior.size**2)
        self.used = used = spread(rows, int(np.clip(affordable, FEWEST_DRAWS, MOST_DRAWS)))
        self.reference, frames, height = rotations.matched(used)
        at = np.arange(len(used))
        rng = np.random.default_rng(rotations.random_seed)
        self.redrawn = found = redraw(height, at, frames.mT, rng)
        self.matrices, self._own_heights = frames @ found.matrices, height(at, frames.mT)
        self._blocks = exact_blocks(height, at, found.matrices)
        self.weight = lean_weights(height, at, frames.mT, found.matrices, rotations.chain[used])
        obstacle = found.obstacle or ("" if self.weight.any() else LEANING)
        self.reason = obstacle and f"The rotations cannot be weighed: {obstacle}."

    @cached_property
    def integral(self) -> "OrbitIntegral":
        return OrbitIntegral(self._rotations, self.used)

    @property
    def log_gain(self) -> float:
        """What takes the raw draws' mean log density to that of their whole orbits, if known."""
        return np.inf if self.reason else self.redrawn.log_integral - self._own_heights.mean()

    @cached_property
    def is_probable(self) -> Array:
        """Which of the used draws were sampled in a probable rotation."""
        return (self.weight > 0) & (self._own_heights >= np.quantile(self.redrawn.heights, LOW))

    @cached_property
    def aligning(self) -> tuple[Array, int]:
        """The matrices with the exact symmetry taken out, and the most typical raw draw.

        That one keeps its own rotation if it is a probable one, and so can stand beside the mean.
        """
        raw = self._rotations.loadings[self.used]
        new = raw @ self.matrices
        folds, own_folds = np.split(folding(np.concatenate([new, raw]), self._blocks, new), 2)
        new, weight = new @ folds, self.weight if self.weight.any() else None
        mean = np.average(new, axis=0, weights=weight)
        variance = np.average((new - mean) ** 2, axis=0, weights=weight).clip(1e-300)
        distances = ((raw @ own_folds - mean) ** 2 / variance).sum(axis=(1, 2))
        typical = np.lexsort((distances, ~self.is_probable))[0]
        matrices = self.matrices @ folds
        if self.is_probable[typical]:
            matrices[typical] = own_folds[typical]
        return matrices, int(self.used[typical])
