"""The integral of the model's density over each mode, with all its symmetric copies."""

from functools import partial

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.data._resampling import systematic
from arviz_multimodal.errors import listing
from arviz_multimodal.model._support import Point
from arviz_multimodal.model.binding import Density
from arviz_multimodal.multimodality._mixing import UNSETTLED
from arviz_multimodal.multimodality.finding._search import find_modes
from arviz_multimodal.multimodality.orientations._prior import spread
from arviz_multimodal.multimodality.orientations.copies import Copies, ModeCopies
from arviz_multimodal.multimodality.orientations.rotations import Rotations
from arviz_multimodal.multimodality.subjects import Subjects
from arviz_multimodal.multimodality.weighing._bridge import Integral, bridge
from arviz_multimodal.multimodality.weighing._masses import Declined
from arviz_multimodal.multimodality.weighing._symmetrised_proposals import (
    Ratios,
    SymmetrisedProposals,
)
from arviz_multimodal.multimodality.weighing.chart import NAME_SUPPORT, Chart, qr_coordinates_of

MOST_DRAWS = 20_000  # of a mode, beyond which they are thinned
FEWEST_DRAWS = 12  # that leave a proposal something to be fitted to
MOST_PARAMETERS = 5000
TOO_ROUGH = (
    "its error would be too large, because the draws are too few for so many parameters, mix "
    "slowly, or are far from normal. Run longer chains, or sum latent variables out of the model"
)


class Integrals:
    """Raises `Declined` if the draws cannot be shown to stand for the model's density."""

    def __init__(
        self,
        subjects: Subjects,
        copies: Copies | None,
        label: Array,
        rotations: Rotations | None = None,
    ) -> None:
        context, draws = subjects.context, subjects.context.draws
        assert context.model is not None
        self._density = density = context.model.density
        self._is_near = bool(copies and copies.is_near)
        _check_model(subjects, density)
        members = [np.flatnonzero(label == mode) for mode in range(label.max() + 1)]
        self._copies: list[ModeCopies | _Orbits | None] = [
            _Orbits(rotations, rows, copies)
            if rotations
            else copies.weigh(rows)
            if copies
            else None
            for rows in members
        ]
        if reasons := [mode.reason for mode in self._copies if mode and mode.reason]:
            raise Declined(reasons[0].rstrip("."))
        self.has_equal_copies = not rotations and (copies is None or copies.is_exact)
        members = [m.rows if m else rows for m, rows in zip(self._copies, members, strict=True)]
        if (fewest := min(map(len, members))) < FEWEST_DRAWS:
            raise Declined(f"a mode has only {fewest} draws. Start a chain in it")
        aligned = copies.aligned if copies else density.point(draws)
        infinite = [
            (role, context.model.test(role, action).action or action)
            for role, action in subjects.actions
            if not action.is_finite(draws)
        ]
        turning = [
            each
            for pair in infinite
            if (each := qr_coordinates_of(*pair, density, draws, bool(rotations)))
        ]
        settled = {name: values[label != UNSETTLED] for name, values in aligned.items()}
        chart, points, self._rows = Chart(density, settled, copies, turning), [], []
        for rows in (spread(rows, MOST_DRAWS) for rows in members):
            real = chart.rows({n: x[rows] for n, x in aligned.items()})[0][:, : len(chart.names)]
            _check_one_mode(subjects, real, chart.names, subjects.chain[rows])
            self._rows.append(rows[_repeats_together(real)])
            points.append({name: values[self._rows[-1]] for name, values in aligned.items()})
        folding = SymmetrisedProposals(points, chart, copies, context.rng())
        self._leak = folding.leak
        self._ratios = [
            folding.ratios(mode, partial(self._log_density, self._copies[mode]))
            for mode in context.workers.progress(range(len(points)), "Bridge sampling")
        ]

    def _log_density(self, copies: "ModeCopies | _Orbits | None", point: Point) -> Array:
        if copies is None:
            values = self._density.log_joint(point)
        else:
            values = copies.log_sampled(point)
            if not self._is_near:
                possible = values > -np.inf
                values[possible] += self._density.log_likelihood(
                    {n: x[possible] for n, x in point.items()}
                )
        return np.where(np.isfinite(values), values, -np.inf)

    def by_mode(self) -> list[Integral]:
        """A proposed point counts for a mode only where that mode's proposal is the highest."""
        counts = np.array([len(at_draws.log_density) for at_draws, _ in self._ratios])
        # Orientations of one mode lie in the same aligned place, each under a prior of its own.
        family = np.array([c.family if c else mode for mode, c in enumerate(self._copies)])
        found = []
        for mode, (at_draws, at_proposals) in enumerate(self._ratios):
            own_draws, own_proposals = (
                family[(side.log_proposals + np.log(counts)[:, None]).argmax(axis=0)]
                == family[mode]
                for side in (at_draws, at_proposals)
            )
            integral = bridge(
                at_draws.to(at_draws.log_proposals[mode]),
                np.where(own_proposals, at_proposals.to(at_proposals.log_proposals[mode]), -np.inf),
                at_draws.log_weights,
            )
            strays = np.mean(~own_draws & np.isfinite(at_draws.log_proposals[mode]))
            found.append(self._with_copies(integral, mode, strays))
        return found

    def pooled(self) -> Integral:
        """Over all modes at once, for chains that cross between them and copies that are equal."""
        at_draws, at_proposals = (Ratios.join(side) for side in zip(*self._ratios, strict=True))
        counts = np.array([len(proposed.log_density) for _, proposed in self._ratios])
        log_shares = np.log(counts / counts.sum())[:, None]
        below, above = (
            side.to(np.logaddexp.reduce(side.log_proposals + log_shares, axis=0))
            for side in (at_draws, at_proposals)
        )
        order = np.argsort(np.concatenate(self._rows))
        return self._with_copies(bridge(below[order], above, at_draws.log_weights[order]), 0, 0.0)

    def _with_copies(self, integral: Integral, mode: int, doubt: float) -> Integral:
        copies = self._copies[mode]
        log_factor, error = (copies.log_factor, copies.log_factor_error) if copies else (0, 0)
        error = float(np.linalg.norm([integral.error, error, self._leak, doubt]))
        return Integral(integral.log_value + log_factor, error, integral.is_consistent)


class _Orbits:
    """What `ModeCopies` gives, for rotations that the prior breaks."""

    def __init__(self, rotations: Rotations, rows: Array, copies: Copies | None) -> None:
        mode = rotations.weigh(rows)
        if mode.reason:
            raise Declined(mode.reason.rstrip("."))
        if copies or rotations.action.lead not in rotations.prior.density.free:
            raise Declined(
                "rotations that the prior breaks can be integrated over only if the loadings are "
                "free variables, and the model has no other symmetry"
            )
        self.rows = mode.used[systematic(mode.weight, len(mode.used), np.random.default_rng(0))]
        self.family, self.reason, self.log_sampled = int(rows[0]), "", mode.integral
        self.log_factor, self.log_factor_error = 0.0, mode.integral.error


def check_consistent(integrals: list[Integral]) -> None:
    if not all(integral.is_consistent for integral in integrals):
        raise Declined(
            "the draws do not follow the model's density. They may not have converged, or come "
            f"from an approximation or another model. {NAME_SUPPORT}"
        )


def _check_model(subjects: Subjects, density: Density) -> None:
    draws = subjects.context.draws
    if unmapped := [name for name, free in density.variables.items() if not free.is_mapped]:
        raise Declined(
            f"the support of {listing(unmapped)} has no known map to the real numbers. Write "
            "it in terms of unconstrained variables"
        )
    if (size := sum(draws[name][0, 0].size for name in density.free)) > MOST_PARAMETERS:
        raise Declined(
            f"the model has {size} parameters, and the most is {MOST_PARAMETERS}. Sum or "
            "integrate latent variables out of it"
        )
    moved = {name for _, action in subjects.actions for name in action.follows}
    for role in subjects.roles:
        if role.action(draws) is None and not {*role.variables(draws)} <= moved:
            raise Declined(
                f"{role!r} does not say how the model's variables change under its symmetry, so "
                "a mode's copies cannot be counted. Give a role that does, such as Components"
            )


def _check_one_mode(subjects: Subjects, real: Array, names: Array, chain: Array) -> None:
    """What was not searched may hide modes, or copies that chains visited unequally."""
    unsearched = ~np.isin(names, [*subjects.entries, *subjects.others, *subjects.solved])
    finite = np.isfinite(real).all(axis=1)
    if unsearched.any() and finite.any():
        points = real[finite][:, unsearched]
        if find_modes(points, chain[finite], subjects.context.rng())[0].max() > 0:
            raise Declined(
                f"{listing(dict.fromkeys(names[unsearched]))} split a mode in several. Add them "
                "as subjects, with the role of any symmetry that they have"
            )


def _repeats_together(real: Array) -> Array:
    """An order that keeps a resampled draw beside its repeats, and so in their fold."""
    if real.shape[1] == 0:
        return np.arange(len(real))
    _, first, group = np.unique(real[:, 0], return_index=True, return_inverse=True)
    return np.argsort(first[group], kind="stable")
