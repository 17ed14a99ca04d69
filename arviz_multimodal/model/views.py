"""The views that a model's free variables may be stored in. The likelihood decides among them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import stats

from arviz_multimodal._runtime import Array
from arviz_multimodal.action import Action, Point
from arviz_multimodal.data.draws import event_dims
from arviz_multimodal.model._support import Cholesky, Interval, PackedCholesky, as_support
from arviz_multimodal.model.deterministics import Deterministics
from arviz_multimodal.symmetry._views import (
    AgainstLast,
    CholeskyFactor,
    Linear,
    LinkedSticks,
    NonCentred,
    Sticks,
    Undoable,
    View,
    agree,
    side_by_side,
    taken_apart,
)

# These bound the work: a linear view takes an evaluation for each stored entry, and a dense matrix.
MOST_LINEAR_ENTRIES = 500
MOST_MATRIX_ENTRIES = 2_000_000
MOST_COMBINATIONS = 16


class Solved(NamedTuple):
    """A view that undoes to a stored Deterministic, or to its log. Its axes are still open."""

    target: str
    view: Undoable
    is_log: bool = False


class Views:
    """``point`` holds the few ``draws`` of the free variables and the Deterministics."""

    def __init__(self, derived: Deterministics, draws: xr.Dataset, point: Point) -> None:
        self._derived, self._density = derived, derived.density
        self._draws, self._point = draws, point
        self._free = {name: point[name] for name in self._density.free}

    def combinations(self, action: Action, *, absorbing: bool) -> Iterator[tuple[View, ...]]:
        """Sets of views that could be added to the action, the smallest first.

        Solving for ``z`` in ``mean + scale * z`` absorbs any move of the mean and the scale. It
        would hide how those should follow, so it is tried only if ``absorbing``.
        """
        views = [v for v in self.candidates(action) if absorbing or not isinstance(v, NonCentred)]
        sets = (c for n in range(1, len(views) + 1) for c in combinations(views, n))
        usable = (c for c in islice(sets, MOST_COMBINATIONS**2) if _apart([*action.views, *c]))
        wanted = (c for c in usable if not absorbing or isinstance(c[-1], NonCentred))
        return islice(wanted, MOST_COMBINATIONS)

    def candidates(self, action: Action) -> list[View]:
        """Those that fit the action's axis, in the order in which they must be redone."""
        if action.within or action.reach(self._draws).shifts or action.following("flipped"):
            return []
        found = [view for solved in self.solved for view in self.along(solved, action)]
        for name in self._density.columns if action.dims else ():
            found += self._of_support(name, action)
        return sorted(found, key=lambda view: isinstance(view, NonCentred))

    def along(self, solved: Solved, action: Action) -> Iterator[View]:
        """With each way in which its Deterministic could follow."""
        target, reach = self._draws[solved.target], action.reach(self._draws)
        if solved.target in action.follows:
            ways, placings = [action.follows[solved.target]], [tuple(action.axes(target))]
        else:
            ways = ["along", *["unsigned"] * (reach.permutes and reach.flips and not reach.mixes)]
            axes = self._axes(solved.target, action, action.size(self._draws))
            placings = [(axis,) for axis in axes] if action.dims else [()]
        for way in ways:
            if not solved.is_log or way == "unsigned" or reach.only_permutes:
                yield from (replace(solved.view, axes=axes, way=way) for axes in placings)

    def _axes(self, name: str, action: Action, size: int) -> list[int]:
        """Those of this size, and of them the ones that the action names, if any."""
        variable = self._draws[name]
        axes = [a for a, dim in enumerate(event_dims(variable), 1) if variable.sizes[dim] == size]
        return [axis for axis in axes if axis in action.axes(variable)] or axes

    def _of_support(self, name: str, action: Action) -> Iterator[View]:
        """Those that need no Deterministic."""
        size, reach = action.size(self._draws), action.reach(self._draws)
        support, shape = as_support(self._density.support[name]), self._point[name].shape
        full, short = (self._axes(name, action, n) for n in (size, size - 1))
        if isinstance(support, Cholesky) and shape[-1] == size:
            axes = (len(shape) - 2, len(shape) - 1)
            yield CholeskyFactor((name,), axes, size, is_correlation=support.has_equality)
        elif isinstance(support, PackedCholesky) and 2 * shape[-1] == size * (size + 1):
            yield CholeskyFactor((name,), (len(shape) - 1, len(shape)), size, is_packed=True)
        elif self._lies_in(name, 0, 1) and reach.only_permutes:
            yield from (Sticks((name,), (axis,), size, False) for axis in full)
            yield from (Sticks((name,), (axis,), size, True) for axis in (*short, *full))
        elif self._lies_in(name, 0, np.inf) and shape[1:] == (size,):
            if reach.permutes and not reach.mixes:  # the factors of a cumulative product
                sums = np.triu(np.ones((size, size)))
                yield Linear((name,), (1,), sums, np.zeros(size), (name,), way="unsigned")
        elif self._density.support[name] == "real" and reach.only_permutes and size > 2:
            yield from (AgainstLast((name,), (axis,)) for axis in short)
            if shape[1:] == (size - 1,):
                for link in (stats.logistic, stats.norm):
                    yield LinkedSticks((name,), (1,), size, True, link)

    def _lies_in(self, name: str, lower: float, upper: float) -> bool:
        support = as_support(self._density.support[name])
        return isinstance(support, Interval) and bool(
            np.all((support.lower == lower) & (support.upper == upper))
        )

    @cached_property
    def parents(self) -> dict[str, list[str]]:
        """The free variables that each Deterministic is made of."""
        usual = self._derived.at(self._free)
        parents: dict[str, list[str]] = {name: [] for name in usual}
        for name, values in self._free.items() if usual else ():
            other = self._derived.at(self._free | {name: np.roll(values, 1, axis=0)})
            for target in usual:
                if not np.array_equal(other[target], usual[target], equal_nan=True):
                    parents[target].append(name)
        return parents

    @cached_property
    def solved(self) -> list[Solved]:
        """The Deterministics that the free variables can be solved from, found by evaluation."""
        usual = self._derived.at(self._free)
        found: list[Solved] = []
        for target, names in self.parents.items():
            if usual[target].ndim > 1 and names and {*names} <= {*self._density.columns}:
                # The model's linear algebra may fail at points that are so far from the draws.
                with np.errstate(all="ignore"), suppress(ValueError):
                    found += islice(self._solve(target, tuple(names), usual[target]), 1)
        return found

    def _solve(self, target: str, parents: tuple[str, ...], usual: Array) -> Iterator[Solved]:
        def evaluate(changed: Point) -> Array:
            n_rows = len(next(iter(changed.values())))
            first = {name: values[:1].repeat(n_rows, axis=0) for name, values in self._free.items()}
            return self._derived.at(first | changed, [target])[target]

        for name in reversed(parents):  # z usually comes after its mean
            if self._density.support[name] == "real" and self._free[name].shape == usual.shape:
                coefficients = partial(_coefficients, self._derived, target, name)
                mean, scale = coefficients(self._free)
                others = tuple(other for other in parents if other != name)
                if not others:
                    coefficients = partial(_constant, mean[:1], scale[:1])
                if scale.all() and agree(mean + scale * self._free[name], usual):
                    yield Solved(target, NonCentred((name,), (), coefficients, parents=others))
        size = sum(self._free[name][0].size for name in parents)
        if size > MOST_LINEAR_ENTRIES or size * usual[0].size > MOST_MATRIX_ENTRIES:
            return
        if any(as_support(self._density.support[name]).n_axes for name in parents):
            return
        positive = tuple(name for name in parents if self._lies_in(name, 0, np.inf))
        for is_log in (True, False) if (usual > 0).all() else (False,):
            link, logged = (np.log, positive) if is_log else (np.asarray, ())
            view = self._linear(evaluate, link, parents, logged)
            if np.isfinite(view.matrix).all() and agree(view.undo(self._free), link(usual)):
                yield Solved(target, view, is_log)

    def _linear(
        self,
        evaluate: Callable[[Point], Array],
        link: Callable[[Array], Array],
        stored: tuple[str, ...],
        logged: tuple[str, ...],
    ) -> Linear:
        """From unit steps away from the first draw, which are exact if the map is linear."""
        start = side_by_side(self._free, stored, logged)[:1]
        steps = np.concatenate([start, start + np.eye(start.size)])
        values = link(evaluate(taken_apart(steps, {n: self._free[n] for n in stored}, logged)))
        matrix = (values[1:] - values[0]).reshape(start.size, -1)
        offset = values[0] - (start @ matrix).reshape(values[0].shape)
        return Linear(stored, (), matrix, offset, logged)


def _coefficients(
    derived: Deterministics, target: str, name: str, point: Point
) -> tuple[Array, Array]:
    mean, above = (
        derived.at(point | {name: np.full(point[name].shape, z)}, [target])[target]
        for z in (0.0, 1.0)
    )
    return mean, above - mean


def _constant(mean: Array, scale: Array, point: Point) -> tuple[Array, Array]:
    return mean, scale


def _apart(views: Sequence[View]) -> bool:
    names = [name for view in views for name in view.stored]
    return len(names) == len({*names})
