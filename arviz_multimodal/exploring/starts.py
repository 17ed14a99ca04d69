"""Where climbs start: at prior draws, and at the fit's draws with something changed."""

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import event_dims
from arviz_multimodal.exploring.sampler import Surface
from arviz_multimodal.model._support import Ordered, Point, Simplex, as_support

FURTHEST = 100.0  # widths of the draws, to which a scattered start may lie from a known point
COPIES_TRIED = 16  # for each start in another copy, of which the prior's favourites are taken

Axis = dict[str, int]  # by variable, where one dim of the model lies in a draw's values


class Starts:
    """``unequal`` are the actions whose copies the prior tells apart."""

    def __init__(
        self,
        surface: Surface,
        draws: xr.Dataset,
        actions: list[Action],
        unequal: list[Action],
        widths: Array,
        rng: np.random.Generator,
    ) -> None:
        self._surface, self._density, self._widths, self._rng = (
            surface,
            surface.density,
            widths,
            rng,
        )
        self._draws, self._unequal = draws, unequal
        self._axes = _axes(draws[list(surface.density.free)], actions)

    def sample(self, size: int, known: Array) -> Array:
        """Half are from the prior. The rest begin at the ``known`` positions."""
        copied = self._copied if self._unequal else self._edited
        kinds = (self._edited, self._edited, self._edited, self._scattered, copied)
        origins = known[self._rng.integers(len(known), size=size)]
        starts = self._surface.positions(self._repaired(self._prior(origins)))
        for number, kind in enumerate(kinds):
            rows = slice(2 * number + 1, None, 2 * len(kinds))
            if len(origins[rows]):
                starts[rows] = kind(origins[rows])
        return starts

    def _prior(self, origins: Array) -> Point:
        size = len(origins)
        drawn = self._surface.sample_prior(size + 1, self._rng)  # one alone may lose its axis
        if drawn is None:
            return self._surface.points(self._scattered(origins))
        return {name: np.array(values[:size], float) for name, values in drawn.items()}

    def _scattered(self, origins: Array) -> Array:
        distance = FURTHEST ** self._rng.random((len(origins), 1))
        return origins + distance * self._widths * self._rng.normal(size=origins.shape)

    def _edited(self, origins: Array) -> Array:
        """One component, factor, item or scalar is redrawn, after any merge; or splits another."""
        rng, prior = self._rng, self._prior(origins)
        point = {name: np.array(x, float) for name, x in self._surface.points(origins).items()}
        for row in range(len(origins)):
            axis, move = self._axes[rng.integers(len(self._axes))], rng.integers(3)
            share = rng.random(2)
            for name, place in axis.items():
                own, drawn = (
                    np.moveaxis(x[name][row, ..., None], place, 0) for x in (point, prior)
                )
                freed, other = (share * len(own)).astype(int)
                if move == 1:
                    own[other] = (own[other] + own[freed]) / 2
                is_split = move == 2 and other != freed
                own[freed] = own[other] if is_split else drawn[freed]
        positions = self._surface.positions(self._repaired(point))
        return positions + self._widths * rng.normal(size=origins.shape)  # parts the two halves

    def _copied(self, origins: Array) -> Array:
        point = self._surface.points(origins)
        point = {name: x.repeat(COPIES_TRIED, axis=0) for name, x in point.items()}
        for action in self._unequal:
            size, n_rows = action.size(self._draws), COPIES_TRIED * len(origins)
            elements = action.symmetry.sample(size, n_rows, self._rng)
            point = action.mover(self._draws)(point, elements)
        heights = self._density.log_prior(point) + self._density.log_other(point)
        best = np.argsort(-heights, kind="stable")[: len(origins)]
        return self._surface.positions(self._repaired({n: x[best] for n, x in point.items()}))

    def _repaired(self, point: Point) -> Point:
        """Back on each simplex and in each order, which PyMC's prior draws do not keep either."""
        point = self._density.as_modelled(point)
        for name, values in point.items():
            support = as_support(self._density.support[name])
            if isinstance(support, Simplex):
                values = values.clip(np.finfo(float).eps)  # a sparse prior's draws round to zero
                point[name] = values / values.sum(axis=-1, keepdims=True)
            elif isinstance(support, Ordered):
                point[name] = support.direction * np.sort(support.direction * values, axis=-1)
        return self._density.as_stored(point)


def _axes(free: xr.Dataset, actions: list[Action]) -> list[Axis]:
    """Each dim with the variables that have it, and each scalar. A role's dims count as one."""
    alias = {dim: action.dims[0] for action in actions for dim in action.dims}
    found: dict[str, Axis] = {}
    for name, variable in free.items():
        for place, dim in enumerate(event_dims(variable) or [f"{name} alone"]):
            found.setdefault(alias.get(dim, dim), {}).setdefault(str(name), place)
    # The roles' own come up as often as all the rest.
    own = [axis for dim, axis in found.items() if dim in alias]
    return [*found.values(), *own * (len(found) // max(len(own), 1) - 1)]
