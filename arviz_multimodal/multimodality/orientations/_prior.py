"""The prior at any copy of any draw: which elements leave it unchanged, and whether it factorises.

Here "prior" is every term of the model that is not known to be observed.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import linalg, sparse

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.model._support import Point
from arviz_multimodal.multimodality.orientations._cosets import Group, Subgroup

# The log prior of some fixed draws in each of these copies, as (copy, draw).
Table = Callable[[Array], Array]

MAX_ENUMERATED = 4096  # orientations
MAX_FEATURES = 1000  # pairs of a column and a place; 22 factors with their signs
N_PROBES = 16
BATCH_VALUES = 2**21
# A change in the log prior below 1e-4 moves no mass. The relative part is float32's round-off.
UNCHANGED: dict[str, Any] = {"atol": 1e-4, "rtol": 1e-6}


class Movable(Protocol):
    """The aligned draws of a model's free variables, and the model's prior."""

    group: Group
    aligned: Point
    own: Array  # the code of the copy that each draw was sampled in

    def place(self, aligned: Point, codes: Array) -> Point: ...

    def blend(self, weights: Array, rows: Array) -> Point: ...

    def log_prior(self, point: Point) -> Array: ...

    def log_likelihood(self, point: Point) -> Array | None: ...


class Prior:
    def __init__(self, model: Movable, rng: np.random.Generator) -> None:
        self.model, self._rng = model, rng
        self.group, self.own = group, own = model.group, model.own
        self.n_entries = sum(values[0].size for values in model.aligned.values())
        # Each probe is tried in its own copy and in a random one: a flat prior with bounds can
        # look symmetric from either alone.
        probes = spread(np.arange(len(own)), N_PROBES)
        self._probes = np.tile(probes, 2)
        self._copies = np.concatenate([own[probes], group.sample(len(probes), rng)])
        self._usual = self.at(self._copies, self._probes)

    def at(self, codes: Array, rows: Array) -> Array:
        """For each aligned draw, given by its position, in the copy beside it."""
        values, model = np.empty(len(rows)), self.model
        for part in blocks(len(rows), BATCH_VALUES // self.n_entries):
            aligned = {name: x[rows[part]] for name, x in model.aligned.items()}
            values[part] = model.log_prior(model.place(aligned, codes[part]))
        return values

    def grid(self, codes: Array, rows: Array) -> Array:
        """As (copy, draw), by evaluating every pair."""
        values = np.empty((len(codes), len(rows)))
        for part in blocks(len(codes), BATCH_VALUES // (len(rows) * self.n_entries)):
            repeated = np.repeat(codes[part], len(rows), axis=0)
            values[part].flat = self.at(repeated, np.tile(rows, len(codes[part])))
        return values

    def table(self, rows: Array) -> Table:
        """`grid` for these draws, through the factorisation if there is one."""
        if (additive := self.additive) is None:
            return lambda codes: self.grid(codes, rows)
        return additive.fit(self.grid(additive.design, rows))

    @cached_property
    def exact(self) -> Subgroup:
        """What the moves that keep the prior generate; in a small group, all that keeps it."""
        exact = Subgroup(self.group)
        self._add_exact(exact, self.group.moves)
        if exact.n_cosets <= MAX_ENUMERATED:
            self._add_exact(exact, exact.cosets())
        return exact

    def _add_exact(self, exact: Subgroup, candidates: Array) -> None:
        first = self.grid(self._copies[0][candidates], self._probes[:1])[:, 0]
        for code in candidates[np.isclose(first, self._usual[0], **UNCHANGED)]:
            if code not in exact and self._keeps_prior(code):
                exact.add(code)

    def _keeps_prior(self, code: Array) -> bool:
        return np.allclose(self.at(self._copies[:, code], self._probes), self._usual, **UNCHANGED)

    @cached_property
    def additive(self) -> "Additive | None":
        """The factorisation, if it saves work and predicts copies that it was not fitted to."""
        sample = self.group.sample(20 * len(self.group.identity), self._rng)
        features = np.unique(_features(self.group, sample))
        if len(features) > MAX_FEATURES:
            return None
        sample = np.concatenate([sample, self.group.sample(2 * len(features), self._rng)])
        additive = Additive(self.group, sample)
        if len(additive.design) >= self.exact.n_cosets:
            return None
        rows = spread(self._probes[: len(self._probes) // 2], 4)
        fitted, held_out = self.grid(additive.design, rows), self.grid(self._copies, rows)
        if not (np.isfinite(fitted).all() and np.isfinite(held_out).all()):
            return None
        predicted = additive.fit(fitted)(self._copies)
        return additive if np.allclose(predicted, held_out, **UNCHANGED) else None


class Additive:
    """A log prior that is a sum of one term for each column, given its place and its sign.

    It is linear in indicators of those, so its values in a few copies, the ``design``, give all
    the others: 11 for the signs of 10 factors, and 182 for their signed permutations.
    """

    def __init__(self, group: Group, sample: Array) -> None:
        self._group, self._features = group, np.unique(_features(group, sample))
        indicators = self._indicators(sample).toarray()
        triangle, order = linalg.qr(indicators.T, mode="r", pivoting=True)
        chosen = order[: np.sum(np.abs(np.diagonal(triangle)) > 1e-8)]
        self.design, self._solver = sample[chosen], np.linalg.pinv(indicators[chosen])

    def fit(self, values: Array) -> Table:
        """From the (copy, draw) log priors of the design."""
        terms = self._solver @ (values - values[0])
        return lambda codes: self._indicators(codes) @ terms + values[0]

    def _indicators(self, codes: Array) -> sparse.csr_array:
        columns = np.searchsorted(self._features, _features(self._group, codes))
        starts = np.arange(len(codes) + 1) * columns.shape[1]
        shape = len(codes), len(self._features)
        return sparse.csr_array((np.ones(columns.size), columns.ravel(), starts), shape)


def _features(group: Group, codes: Array) -> Array:
    return group.base * len(group.identity) + codes[:, group.base]


def spread(rows: Array, most: int) -> Array:
    """At most so many of the rows, evenly from the first to the last."""
    return rows[spaced_rows(len(rows), most)]
