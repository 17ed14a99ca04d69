"""Testing a symmetry: move a few draws by a few group elements, and evaluate the model again."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import combinations, islice, product
from typing import NamedTuple

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.action import Action, Point
from arviz_multimodal.data.draws import event_dims, flatten, is_sampled
from arviz_multimodal.model._source import Term
from arviz_multimodal.model.binding import Density
from arviz_multimodal.model.deterministics import Deterministics
from arviz_multimodal.model.views import Views
from arviz_multimodal.symmetry import Symmetry, Transform
from arviz_multimodal.symmetry._views import View, agree, follow_views
from arviz_multimodal.symmetry._ways import are_shares

# A change in a log density that counts as none. Sums in double precision move by about 1e-13 of
# their size, and in single precision by up to 1e-6; a broken symmetry moves them by far more.
ABSOLUTE_ROUND_OFF = 1e-3
RELATIVE_ROUND_OFF = 2e-6
PROBE_CHAINS = 4
PROBE_DRAWS = 2  # of each
MOST_GENERATORS = 12
N_RANDOM_ELEMENTS = 4
MOST_TRIALS = 512  # combinations of followers, for one axis and symmetry
MOST_TRIALS_WITH_VIEWS = 64  # for each set of views
TRIALS_AT_ONCE = 32


class Choice(NamedTuple):
    """One way for a variable to follow, along these of its own dims."""

    way: str
    dims: tuple[str, ...]


class Probe:
    """A few draws, at which a model's terms are compared before and after a transform."""

    def __init__(self, density: Density, draws: xr.Dataset) -> None:
        names = [n for n, v in draws.items() if is_sampled(v) and v.dtype.kind in "biuf" and v.size]
        most = {"chain": PROBE_CHAINS, "draw": PROBE_DRAWS}
        rows = {dim: spaced_rows(draws.sizes[dim], most[dim]) for dim in most}
        self.density, self.draws = density, draws[names].isel(rows).compute()
        values = {str(name): flatten(self.draws[name]) for name in names}
        self.point = {n: x.astype(float) if x.dtype.kind == "f" else x for n, x in values.items()}
        self.n_rows = self.draws.sizes["chain"] * self.draws.sizes["draw"]
        # Without observed terms, what may be the likelihood stands in for it.
        self.likelihood: Term = "likelihood" if density.has_likelihood else "other"
        self.compared: tuple[Term, ...] = (self.likelihood,)
        self._before: dict[tuple[Term, ...], Array] = {}
        self._matters: dict[tuple[str, tuple[Term, ...]], bool] = {}

    @cached_property
    def derived(self) -> Deterministics:
        return Deterministics(self.density, self.point)

    @cached_property
    def views(self) -> Views:
        return Views(self.derived, self.draws, self.point)

    @property
    def prior(self) -> tuple[Term, ...]:
        return ("prior", "other") if self.density.has_likelihood else ("prior",)

    def of_posterior(self) -> "Probe":
        """The same draws, at which the whole density is compared in place of the likelihood."""
        whole = copy(self)
        whole.compared = (self.likelihood, *self.prior)
        return whole

    def changes(self, point: Point, rows: Array, *terms: Term, gain: Array | float = 0) -> Array:
        """How far the terms' sum, plus a gain, lies from that at these rows; 0 for round-off."""
        terms = terms or self.compared
        if terms not in self._before:
            self._before[terms] = self._evaluate(self.point, terms)
        before = self._before[terms][rows]
        with np.errstate(invalid="ignore"):
            change = np.abs(self._evaluate(point, terms) + gain - before)
        change[np.isnan(change)] = np.inf
        is_real = change > ABSOLUTE_ROUND_OFF + RELATIVE_ROUND_OFF * np.abs(before)
        return np.where(is_real & np.isfinite(before), change, 0)

    def _evaluate(self, point: Point, terms: tuple[Term, ...]) -> Array:
        """NaN where a view has no solution, which the model is not asked about."""
        density, values = self.density, np.full(len(point[self.density.free[0]]), np.nan)
        gaps = [np.isnan(point[name]).reshape(len(values), -1).any(axis=1) for name in density.free]
        if (solved := ~np.any(gaps, axis=0)).any():
            point = {name: point[name][solved] for name in density.free}
            parts = [
                density.log_prior(point) if t == "prior" else density.term(t, point) for t in terms
            ]
            values[solved] = np.sum(parts, axis=0)
        return values

    def moved(self, action: Action) -> tuple[Point, Array]:
        """The draws under generators and random elements, and the row that each came from."""
        size, symmetry = action.size(self.draws), action.symmetry
        generators = symmetry.generators(size)
        elements = [
            generators.rows(spaced_rows(generators.n_rows, MOST_GENERATORS).repeat(PROBE_DRAWS)),
            symmetry.sample(size, N_RANDOM_ELEMENTS, np.random.default_rng(0)),
        ]
        follows = {name: way for name, way in action.follows.items() if name in self.point}
        move = replace(action, follows=follows).mover(self.draws)
        rows = [np.arange(each.n_rows) % self.n_rows for each in elements]
        points = [move(self.at(own), each) for own, each in zip(rows, elements, strict=True)]
        return _joined(points), np.concatenate(rows)

    def at(self, rows: Array) -> Point:
        return {name: values[rows] for name, values in self.point.items()}

    def changes_under(self, action: Action, *terms: Term) -> Array:
        """At each row of `moved`. The prior is a density, and so takes the views' Jacobian."""
        (point, rows), gain = self.moved(action), np.zeros(1)
        if "prior" in (terms or self.compared):
            with np.errstate(invalid="ignore"):
                gain = gain + action.log_jacobian(self.at(rows)) - action.log_jacobian(point)
        return self.changes(point, rows, *terms, gain=gain)

    def largest_change(self, action: Action, *terms: Term) -> float:
        return float(self.changes_under(action, *terms).max())

    def strays(self, action: Action) -> list[str]:
        """The Deterministics that the model does not recompute as the action moves them."""
        shared = {*action.follows} & {*self.derived.names}
        return [name for name in self.outdated(action) if name in shared] if shared else []

    def outdated(self, action: Action) -> list[str]:
        """The Deterministics that the action leaves wrong, whether or not it moves them."""
        point = self.moved(action)[0]
        return [
            name for name, found in self.derived.at(point).items() if not agree(found, point[name])
        ]

    def matters(self, name: str) -> bool:
        """Whether the likelihood depends on a free variable, or may, as the draws all agree."""
        if (key := (name, self.compared)) not in self._matters:
            rows, values = np.arange(self.n_rows), self.point[name]
            swapped = self.point | {name: np.roll(values, 1, axis=0)}
            is_fixed = (values == values[0]).all()
            self._matters[key] = bool(is_fixed or self.changes(swapped, rows).any())
        return self._matters[key]

    def is_exchangeable(self, name: str) -> bool:
        """Whether the prior treats all of a free variable's entries alike."""
        values, rng = self.point[name], np.random.default_rng(0)
        shuffled = rng.permuted(values.reshape(self.n_rows, -1), axis=1).reshape(values.shape)
        point = self.point | {name: shuffled}
        return not self.changes(point, np.arange(self.n_rows), "prior").any()

    def choices(self, name: str, action: Action) -> list[Choice | None]:
        """How a variable could follow, the likeliest first. None is to stay as it is."""
        variable, size = self.draws[name], action.size(self.draws) // action.n_entries
        if any(variable.dims.count(dim) != 1 for dim in action.within):
            return [None]
        reach, support = action.reach(self.draws), self.density.support.get(name, "real")
        has_sign = support == "real" or bool((variable.values < 0).any())
        if not action.dims:
            return [None, Choice("along", ())] if has_sign else [None]
        free = [dim for dim in dict.fromkeys(event_dims(variable)) if dim not in action.within]
        own = [dim for dim in free if variable.sizes[dim] == size]
        named = {*own} & {*action.dims}
        subsets = [c for n in (1, 2) for c in combinations(own, n) if named <= {*c}]
        found: list[Choice | None] = []
        for dims in subsets:
            if reach.only_permutes or has_sign or len(dims) > 1:
                found.append(Choice("along", dims))
            if reach.permutes and reach.flips and not reach.mixes:
                found.append(Choice("unsigned", dims))
        if reach.only_permutes and not named and _could_be_labels(variable, size):
            found.insert(0, Choice("labels", ()))
        # A sampler names an axis that the user left unnamed after its variable.
        is_likely = named or all(dim.startswith(f"{name}_dim_") for dim in own)
        found = [*found, None] if is_likely else [None, *found]
        if reach.only_permutes and variable.dtype.kind == "f":
            found += _implying(variable, free, tuple(d for d in own if d in named), size, has_sign)
        return found

    def completions(
        self, action: Action, names: Sequence[str], view_sets: Iterable[tuple[View, ...]] = ((),)
    ) -> Iterator[Action]:
        """The action with some of these variables added, wherever that keeps the likelihood.

        Each of the sets of views is tried in turn.
        """
        if not (view_sets := list(view_sets)):
            return
        element = _stirring_element(action.symmetry, action.size(self.draws))
        plain = replace(extended(action, {}, self.point), views=())
        start = plain.mover(self.draws)(self.at(np.zeros(1, int)), element)
        choices = {name: self.choices(name, action) for name in names}
        moved = {
            (name, choice): self.following(action, name, choice, element)[:1]
            for name in names
            for choice in choices[name]
        }
        for views in view_sets:
            viewed = replace(action, views=(*views, *action.views))
            fixed = {*viewed.solved, *viewed.absorbed}
            trials = islice(
                _by_likelihood({name: own for name, own in choices.items() if name not in fixed}),
                MOST_TRIALS_WITH_VIEWS if viewed.views else MOST_TRIALS,
            )
            while batch := list(islice(trials, TRIALS_AT_ONCE)):
                points = [start | {name: moved[name, c] for name, c in t.items()} for t in batch]
                free = _joined([{n: point[n] for n in self.density.free} for point in points])
                rows = np.zeros(len(batch), int)
                free = follow_views(viewed.views, element.rows(rows), self.at(rows), free)
                for position in np.flatnonzero(self.changes(free, rows) == 0):
                    completed = extended(viewed, batch[position])
                    if not self.largest_change(completed):
                        yield completed

    def following(
        self, action: Action, name: str, choice: Choice | None, element: Transform
    ) -> Array:
        """A variable's values if it follows one element in that way."""
        if choice is None:
            return self.point[name]
        dims = (*action.dims[:1], *choice.dims)
        alone = replace(action, dims=dims, follows={name: choice.way}, views=())
        return alone.mover(self.draws)({name: self.point[name]}, element)[name]


def extended(
    action: Action, choices: Mapping[str, Choice | None], among: Iterable[str] | None = None
) -> Action:
    """The action with more followers, and only those ``among`` some names."""
    added = {name: choice for name, choice in choices.items() if choice}
    follows = {**action.follows, **{name: choice.way for name, choice in added.items()}}
    kept = {name: way for name, way in follows.items() if among is None or name in {*among}}
    dims = (*action.dims, *(dim for choice in added.values() for dim in choice.dims))
    return replace(action, dims=dims, follows=kept)


def _stirring_element(symmetry: Symmetry, size: int) -> Transform:
    """Of a few random elements, the one that leaves least in place."""
    elements = symmetry.sample(size, 32, np.random.default_rng(0))
    matrices = elements.matrix()
    moves = (np.abs(matrices - np.eye(size)) > 1e-9).sum(axis=(1, 2)) + (matrices < 0).any((1, 2))
    return elements.rows([moves.argmax()])


def _by_likelihood(
    choices: Mapping[str, list[Choice | None]],
) -> Iterator[dict[str, Choice | None]]:
    """Every combination, by how many variables depart from their first choice."""
    usual = {name: own[0] for name, own in choices.items()}
    open_names = [name for name, own in choices.items() if len(own) > 1]
    for n_departures in range(len(open_names) + 1):
        for names in combinations(open_names, n_departures):
            for others in product(*(choices[name][1:] for name in names)):
                yield usual | dict(zip(names, others, strict=True))


def _implying(
    variable: xr.DataArray, free: list[str], named: tuple[str, ...], size: int, has_sign: bool
) -> Iterator[Choice]:
    """As shares or contrasts: along a dim that is one short, or one that starts with a zero."""
    values, dims = flatten(variable), event_dims(variable)
    axes = {dim: dims.index(dim) + 1 for dim in free if dims.count(dim) == 1}
    short = [(dim,) for dim in axes if variable.sizes[dim] == size - 1]
    for own in [()] if size == 2 and not named else short:
        if has_sign:
            yield Choice("contrasts", (*named, *own))
        if are_shares(values, tuple(axes[dim] for dim in own)):
            yield Choice("shares", (*named, *own))
    for dim, axis in axes.items():
        if variable.sizes[dim] == size and not values.take(0, axis).any():
            yield Choice("contrasts", (*(other for other in named if other != dim), dim))


def _could_be_labels(variable: xr.DataArray, size: int) -> bool:
    values = variable.values
    if not event_dims(variable) or (values != np.round(values)).any():
        return False
    return any(base <= values.min() and values.max() < base + size for base in (0, 1))


def _joined(points: Sequence[Point]) -> Point:
    return {name: np.concatenate([point[name] for point in points]) for name in points[0]}
