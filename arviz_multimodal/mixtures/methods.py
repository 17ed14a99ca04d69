"""Each relabelling method: what it reads, and which cost it hands to the alignment loop."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import scan, spaced_rows, take_rows
from arviz_multimodal.alignment._cost import Cost
from arviz_multimodal.alignment._loop import Alignment, Problem
from arviz_multimodal.context import Context
from arviz_multimodal.data._spelling import Spelling
from arviz_multimodal.data.draws import event_dims, flatten, sample_position
from arviz_multimodal.data.observed import Observed, along_items, as_numbers, read_observed
from arviz_multimodal.errors import listing
from arviz_multimodal.mixtures._absent_cost import Coordinates, relabel_with_absences
from arviz_multimodal.mixtures._membership_costs import (
    DataDistance,
    Mismatch,
    ProbabilityMismatch,
    Stephens,
)
from arviz_multimodal.mixtures._parameter_cost import (
    MOST_RUNS,
    ParameterDistance,
    coordinates,
    match_alike,
    relabel_by_parameters,
)
from arviz_multimodal.mixtures.inputs import (
    component_dim,
    get_probabilities,
    probability_values,
)
from arviz_multimodal.partitions._arrays import best_draw
from arviz_multimodal.roles import Components
from arviz_multimodal.symmetry._transform import Transform

Pivot = Mapping[str, Any] | str


@dataclass
class Mixture:
    """Everything that a method may decide from. Asking for what is absent is the user's error."""

    context: Context
    role: Components
    by: list[str]
    spelling: Spelling | None
    probabilities: str | xr.DataArray | None
    pivot: Pivot | None
    observed: Observed
    present: Array | None  # (sample, component), if some are absent

    @property
    def size(self) -> int:
        return self.context.draws.sizes[self.role.dims[0]]

    def problem(self, cost: Cost, *arrays: Array) -> Problem:
        return Problem(cost, arrays, self.size, self.context.workers, self.context.modes)

    def solve(self, cost: Cost, *arrays: Array) -> Alignment:
        return self.problem(cost, *arrays).solve(self.context.rng())

    def axes(self) -> list[list[int]]:
        if not self.by:
            raise ValueError(
                f"This method needs a numeric variable along {listing(self.role.dims)}."
            )
        draws = self.context.draws
        action = self.role.action(draws)
        return [action.axes(draws[name]) for name in self.by]

    def parameters(self) -> Problem:
        arrays = [flatten(self.context.draws[name]) for name in self.by]
        return self.problem(ParameterDistance(self.axes()), *arrays)

    @cached_property
    def first_entry(self) -> Array:
        """The (sample, component) values by which components are put in order."""
        values, axes = flatten(self.context.draws[self.by[0]]), self.axes()[0]
        first = tuple(slice(None if axis in (0, *axes) else 1) for axis in range(values.ndim))
        parts = scan(partial(_first_coordinate, axes), [values[first]], self.context.workers)
        return np.concatenate(list(parts))

    def check_complete(self, method: str) -> None:
        if self.present is not None:
            raise ValueError(
                f"method={method!r} needs every component in every draw, but some are NaN, and so "
                "absent. Use method='parameters', or one that matches labels or probabilities."
            )

    def allocation(self) -> tuple[Spelling, xr.DataArray]:
        if self.spelling is None or self.role.allocation is None:
            raise ValueError(
                "This method or pivot needs allocation=, the variable of component labels. For a "
                "marginalised mixture, make one with membership and draw_allocations."
            )
        return self.spelling, self.context.draws[self.role.allocation]

    def classification(self) -> Array:
        if self.probabilities is None:
            raise ValueError("This method needs probabilities=. Compute them with membership.")
        variable = get_probabilities(self.context, self.probabilities)
        dim = component_dim(variable, self.role.dims, self.size)
        variable = variable if self.present is None else variable.fillna(0)
        return probability_values(self.context, variable, dim)

    def against_pivot(self, problem: Problem) -> tuple[Alignment, int]:
        """Unless one is named, each mode has a pivot of its own. The first's is returned."""
        pivots: list[int] = []

        def against_own(part: Problem, rows: Any) -> Alignment:
            central = int(part.solve(self.context.rng()).costs.argmin())
            pivots.append(np.arange(len(problem))[rows][central])
            return part.sweep(part.draw(central))

        if self.pivot is None:
            return problem.by_mode(against_own), int(pivots[0])
        if self.pivot == "best_partition":
            labels = np.asarray(flatten(self.allocation()[1]))
            codes = labels if labels.dtype.kind in "iu" else self.allocation()[0].encode(labels)
            position = best_draw(codes.reshape(len(codes), -1), self.context.workers)
        else:
            position = sample_position(self.context.draws, self.pivot, "pivot")  # type: ignore[arg-type]
        return problem.sweep(problem.draw(position)), position

    def choose_method(self, by_given: bool) -> str:
        if self.pivot is not None:
            return "pivot" if self.spelling is None or by_given else "ecr"
        if self.probabilities is not None:
            return "stephens"
        if self.observed is not None:
            return "data"
        needs_parameters = by_given or self.present is not None
        if self.spelling is None or (
            self.by and (needs_parameters or self._has_empty_components())
        ):
            return "parameters"
        return "ecr_iterative"

    def _has_empty_components(self) -> bool:
        """Whether a draw has two empty components, which its labels cannot tell apart."""
        labels = flatten(self.allocation()[1])
        sample = take_rows([labels], spaced_rows(len(labels), 32))[0]
        return any(len(np.unique(draw)) < self.size - 1 for draw in sample)


def _first_coordinate(axes: list[int], values: Array) -> Array:
    return coordinates(values, axes)[:, 0]


Solution = tuple[Alignment, int | None]  # with the pivot's position, if there is one


def _parameters(mixture: Mixture) -> Solution:
    problem, axes, present = mixture.parameters(), mixture.axes(), mixture.present
    if present is None:
        found = relabel_by_parameters(problem, axes, mixture.context.rng())
    else:
        found = relabel_with_absences(problem, axes, present)
    if mixture.context.draws.sizes["draw"] == 1 and len(problem) <= MOST_RUNS:
        present = np.ones((len(problem), mixture.size), bool) if present is None else present
        block = [present, *map(np.asarray, problem.arrays)]
        found = match_alike(found, Coordinates(axes, *block)(*block), present)
    return found, None


def _stephens(mixture: Mixture) -> Solution:
    return mixture.solve(Stephens(), mixture.classification()), None


def _ecr(mixture: Mixture) -> Solution:
    spelling, labels = mixture.allocation()
    return mixture.against_pivot(mixture.problem(Mismatch(spelling), flatten(labels)))


def _ecr_iterative(mixture: Mixture) -> Solution:
    if mixture.probabilities is None:
        spelling, labels = mixture.allocation()
        return mixture.solve(Mismatch(spelling), flatten(labels)), None
    probabilities = mixture.classification()
    if mixture.spelling is None:
        cost = ProbabilityMismatch(Spelling(np.arange(mixture.size)))
        return mixture.solve(cost, probabilities), None
    spelling, labels = mixture.allocation()
    variable = get_probabilities(mixture.context, mixture.probabilities)
    items = [dim for dim in event_dims(variable) if dim not in mixture.role.dims]
    order = items if {*items} == {*event_dims(labels)} else None
    values = flatten(labels, order)
    if values.shape[1:] != tuple(variable.sizes[dim] for dim in items):
        raise ValueError(
            f"{labels.name!r} has sizes {dict(labels.sizes)} and the probabilities have "
            f"{dict(variable.sizes)}. Both must describe the same items."
        )
    return mixture.solve(ProbabilityMismatch(spelling), probabilities, values), None


def _pivot(mixture: Mixture) -> Solution:
    mixture.check_complete("pivot")
    return mixture.against_pivot(mixture.parameters())


def _data(mixture: Mixture) -> Solution:
    spelling, labels = mixture.allocation()
    if mixture.observed is None:
        raise ValueError("method='data' needs observed=, the data or its name in observed_data.")
    groups, items = mixture.context.groups, [labels[dim] for dim in event_dims(labels)]
    observed = read_observed(groups, mixture.observed, mixture.context.coords)
    data = as_numbers(along_items(observed, items, groups)).values.astype(float)
    data = data.reshape(math.prod(axis.size for axis in items), -1)
    if not np.ptp(data, axis=0).any():
        raise ValueError("The observed data is constant, so it cannot tell components apart.")
    return mixture.solve(DataDistance(spelling, data), flatten(labels)), None


def _order(mixture: Mixture) -> Solution:
    mixture.check_complete("order")
    mixture.axes()
    permutation = np.argsort(mixture.first_entry, axis=1, kind="stable")
    ordered = np.take_along_axis(mixture.first_entry, permutation, axis=1)
    gaps = np.diff(ordered, axis=1, prepend=-np.inf, append=np.inf)
    mean = ordered.mean(axis=0, keepdims=True)
    costs = ((ordered - mean) ** 2).sum(axis=1)
    margins = np.minimum(gaps[:, :-1], gaps[:, 1:])
    return Alignment(
        Transform.permuting(permutation), margins, costs, costs, mean, costs.sum()
    ), None


METHODS: dict[str, Callable[[Mixture], Solution]] = {
    "parameters": _parameters,
    "stephens": _stephens,
    "ecr": _ecr,
    "ecr_iterative": _ecr_iterative,
    "pivot": _pivot,
    "data": _data,
    "order": _order,
}
