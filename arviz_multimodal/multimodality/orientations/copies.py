"""The copies that the roles' finite symmetries make of the draws, under the call's model."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.action import Action
from arviz_multimodal.alignment.stored import read_transform
from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import n_samples
from arviz_multimodal.model._support import Point
from arviz_multimodal.model.binding import Density
from arviz_multimodal.model.role_tests import BoundModel
from arviz_multimodal.multimodality.explored import is_searched
from arviz_multimodal.multimodality.orientations._cosets import Group
from arviz_multimodal.multimodality.orientations._importance_sampling import Masses
from arviz_multimodal.multimodality.orientations._prior import Prior
from arviz_multimodal.roles import defaults_for
from arviz_multimodal.roles.base import Role, actions_of

# No order of the components is then an orientation of the clusters, which are what is reported.
OFTEN_EMPTY = (
    "Components are often empty, so a cluster keeps to no one component, and their orders are not "
    "weighed."
)


def copies_of(context: Context, roles: Iterable[Role]) -> "Copies | None":
    """None if the call has no model, or no role has a finite symmetry."""
    draws = context.draws
    finite = [
        pair for role in roles for pair in actions_of(role, draws) if pair[1].is_finite(draws)
    ]
    return Copies(context, context.model, finite) if context.model and finite else None


def group_of(actions: Iterable[Action], draws: xr.Dataset) -> Group:
    return Group([(action.symmetry, action.size(draws)) for action in actions])


def blend(density: Density, draws: Point, weights: Array, rows: Array) -> Point:
    """Sums of these rows of the draws, by (point, draw) weights. Counts are one draw's."""
    return {
        name: np.tensordot(weights, values[rows], 1)
        if name in density.columns
        else values[rows[:1]].repeat(len(weights), axis=0)
        for name, values in draws.items()
    }


class Copies:
    """The group of all the roles' finite symmetries, acting on the model's variables.

    Attributes
    ----------
    count : int
        The number of copies of any mode.
    own : array
        The code of the copy that each draw was sampled in.
    is_exact : bool
        Whether all copies are known to hold the same mass.
    is_near : bool
        Whether the likelihood tells them apart too. It then counts as a part of the prior.
    obstacle : str
        Why moving the model's free variables does not make the roles' copies, or nothing.
    """

    def __init__(
        self, context: Context, model: BoundModel, roles: list[tuple[Role, Action]]
    ) -> None:
        draws, self.density, self.random_seed = context.draws, model.density, context.random_seed
        self.chain = np.arange(n_samples(draws)) // draws.sizes["draw"]
        self.actions, self.is_searched = [action for _, action in roles], is_searched(context)
        self.obstacle, self._movers, self.is_exact = "", [], True
        self._tested: list[Action] = []
        self.is_near = any(model.test(*pair).is_near for pair in roles)
        for role, action in roles:
            test = model.test(role, action)
            self.is_exact &= test.copies == "equal"
            if test.action is None:
                self.obstacle = f"{role!r} has no copies in the model: {test.reason}."
            elif test.copies == "unequal" and "clusters" in (defaults_for(role, draws) or ()):
                self.obstacle = OFTEN_EMPTY
            else:
                follows = {**action.follows, **test.action.follows}
                self._movers.append(replace(test.action, follows=follows).mover(draws))
                self._tested.append(test.action)
        transforms = [
            read_transform(action, context.results(role, role.aligner)["alignment"])
            for role, action in roles
        ]
        self.group = group_of(self.actions, draws)
        self.count, self.own = self.group.count, self.group.encode(transforms)
        self.aligned = {} if self.obstacle else self.align(self.density.point(draws), self.own)
        self._modes: dict[bytes, ModeCopies] = {}

    def align(self, point: Point, codes: Array) -> Point:
        """From these copies."""
        for move, transform in zip(self._movers, self.group.decode(codes), strict=True):
            point = move(point, transform)
        return point

    def place(self, aligned: Point, codes: Array) -> Point:
        """Into these copies, one for each row or one for all."""
        for move, transform in zip(self._movers[::-1], self.group.decode(codes)[::-1], strict=True):
            aligned = move(aligned, transform.inverse())
        return aligned

    def blend(self, weights: Array, rows: Array) -> Point:
        return blend(self.density, self.aligned, weights, rows)

    def log_jacobian(self, point: Point) -> Array | float:
        """From the free variables to coordinates whose volumes `align` and `place` keep."""
        return sum((action.log_jacobian(point) for action in self._tested), 0.0)

    def log_prior(self, point: Point) -> Array:
        """All the terms that the symmetry may change, in those coordinates."""
        values = self.density.log_prior(point)
        possible = np.flatnonzero(values > -np.inf)
        if len(possible) < len(values):
            point = {name: x[possible] for name, x in point.items()}
        if len(possible):
            values[possible] += self.density.log_other(point) - self.log_jacobian(point)
            values[possible] += self.density.log_likelihood(point) if self.is_near else 0
        return np.where(np.isnan(values), -np.inf, values)

    def log_likelihood(self, point: Point) -> Array | None:
        """The rest of the density, if there is any."""
        has_rest = self.density.has_likelihood and not self.is_near
        return self.density.log_likelihood(point) if has_rest else None

    @cached_property
    def prior(self) -> Prior:
        return Prior(self, np.random.default_rng(self.random_seed))

    @property
    def differ(self) -> bool:
        """Whether the prior tells the copies apart, and can be asked about each."""
        return not (self.is_exact or self.obstacle)

    def weigh(self, rows: Array) -> "ModeCopies":
        """The copies of the mode whose draws lie at these positions."""
        key = rows.astype(np.int64).tobytes()
        if key not in self._modes:
            self._modes[key] = ModeCopies(self, rows)
        return self._modes[key]

    def weigh_apart(self, parts: list[Array]) -> None:
        """Have `weigh` take these rows as modes that share out the orientations of one.

        Each answers for those that it visited, and the first also for those that none did.
        """
        taken = self.prior.exact.canonical(self.own[np.concatenate(parts[1:])])
        for rows in parts:
            mode = ModeCopies(self, rows, taken, is_guest=rows is not parts[0])
            mode.family = int(parts[0][0])
            self._modes[rows.astype(np.int64).tobytes()] = mode


class ModeCopies:
    """One mode's copies.

    The aligned draws at ``rows`` follow the likelihood times ``exp(log_sampled)``. That product's
    integral over one copy's region, times ``exp(log_factor)``, is the mass of all the copies.

    Attributes
    ----------
    masses : Masses or None
        None if the copies are all alike, or cannot be made.
    family : int
        The same for modes that are orientations of one.
    reason : str
        Why the draws cannot stand for all the copies, or nothing.
    """

    def __init__(
        self, copies: Copies, rows: Array, taken: Array | None = None, *, is_guest: bool = False
    ) -> None:
        self._copies, self.rows, self.reason = copies, rows, copies.obstacle
        self.family = int(rows[0])
        self.masses: Masses | None = None
        self.log_factor, self.log_factor_error = float(np.log(float(copies.count))), 0.0
        if copies.differ:
            rng = np.random.default_rng(copies.random_seed)
            self.masses = masses = Masses(
                copies.prior,
                rows,
                copies.chain,
                rng,
                taken,
                is_guest,
                is_searched=copies.is_searched,
            )
            self.rows, self.log_factor = masses.rows, masses.log_total
            self.log_factor_error = masses.log_total_error
            if masses.obstacle:
                self.reason = f"The copies cannot be weighed: {masses.obstacle}."

    def log_sampled(self, aligned: Point) -> Array:
        copies = self._copies
        if self.masses is None:
            return copies.log_prior(aligned)
        return self.masses.log_sampled(lambda code: copies.log_prior(copies.place(aligned, code)))
