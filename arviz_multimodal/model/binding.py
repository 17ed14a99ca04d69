"""A model bound to one call's draws."""

import copy
import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array, Workers, blocks
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    STACKED_FROM,
    check_finite,
    event_dims,
    flatten,
    is_sampled,
    n_samples,
)
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.model._sampler_jacobian import unexplained
from arviz_multimodal.model._source import FreeVariable, Source, Term
from arviz_multimodal.model._stacked import Stacked
from arviz_multimodal.model._support import (
    Coordinates,
    Point,
    as_support,
    contains,
    holding,
    without_round_off,
)
from arviz_multimodal.model.stored_density import Fit, sampler_densities

# A function's own arrays, such as rows by data by components, grow with the batch.
BATCH_ROWS = 256
CHECKED_DRAWS = 61  # unlike any usual size of a dim, so that a sum over the wrong axis shows

STRAYS = 0.05  # of the draws may lie further: near a bound, a stored value loses the sampler's

MISMATCH = 100  # times round-off: a matrix factorised in float32 loses several digits
SAME_MODEL = "Pass the model that was fitted, with the data that it was fitted to."


class Density:
    """A model's terms at points: dicts of (batch, ...) arrays, laid out as the draws are.

    Attributes
    ----------
    free : tuple of str
        The variables that the density is over. A point's other entries are ignored.
    support : dict
        Each free variable's support, such as ``"discrete"``.
    columns : dict of str to slice
        Where `unconstrain` puts each continuous variable.
    has_likelihood : bool
        Whether any term is known to be observed.
    is_complete : bool
        Whether `log_joint` is the posterior's density, and not a prior alone.
    """

    def __init__(
        self, source: Source, draws: xr.Dataset, workers: Workers, coords: Mapping[str, Any] = {}
    ) -> None:
        made = {str(n): v.attrs[STACKED_FROM] for n, v in draws.items() if STACKED_FROM in v.attrs}
        if made:
            source = Stacked(source, {n: json.loads(parts) for n, parts in made.items()})
        self.source, self._workers = source, workers
        stored = [str(name) for name in draws.data_vars if is_sampled(draws[name])]
        example = {name: _rows(draws[name], spread_rows(draws)) for name in stored}
        _check_selection(coords)
        variables = source.free_variables(example)
        if missing := [name for name in variables if name not in example]:
            raise ValueError(
                f"The model's free variables {listing(missing)} are not in the draws, which hold "
                f"{listing(stored)}. Pass the model that was fitted, marginalized if that one "
                "was, and keep all its free variables when you sample: Bambi needs "
                "fit(omit_offsets=False)."
            )
        self.variables, self.free = variables, tuple(variables)
        self.support = {name: variable.support for name, variable in variables.items()}
        self.has_likelihood = "likelihood" in source.terms
        self.is_complete = source.terms != {"prior"}
        self._axes = {name: _model_axes(draws[name], variables[name]) for name in variables}
        for name in variables:
            check_finite(draws[name])
        self._check_inside(example)
        self._coordinates = Coordinates(self.support, {n: v.shape for n, v in variables.items()})
        self.columns = self._coordinates.columns

    def point(self, draws: xr.Dataset, rows: Array | slice | None = None) -> Point:
        """The free variables at these positions of the flattened draws; by default at all."""
        return {name: _rows(draws[name], rows) for name in self.free}

    def log_prior(self, point: Mapping[str, Array]) -> Array:
        """Minus infinity outside a variable's support, its order included."""
        point = self.as_modelled(point)
        inside = np.all([contains(self.support[name], point[name]) for name in self.free], axis=0)
        if inside.any() and any(variable.is_walled for variable in self.variables.values()):
            reached = self._batches(self.source.reaches, point, np.flatnonzero(inside))
            inside[inside.copy()] = np.concatenate([*reached])
        return self._where(inside, "prior", point)

    def log_likelihood(self, point: Mapping[str, Array]) -> Array:
        """The observed terms, whatever the prior makes of the point."""
        return self.term("likelihood", point)

    def log_other(self, point: Mapping[str, Array]) -> Array:
        """Terms that may be prior or likelihood: Potentials, factors, a lone ``log_density``."""
        return self.term("other", point)

    def log_joint(self, point: Mapping[str, Array]) -> Array:
        total = self.log_prior(point)
        possible, point = total > -np.inf, self.as_modelled(point)
        with np.errstate(invalid="ignore"):
            total += self._where(possible, "other", point)
            return total + self._where(possible, "likelihood", point)

    def term(self, term: Term, point: Mapping[str, Array]) -> Array:
        """Zero if the model has no such term."""
        point = self.as_modelled(point)
        # A symmetry may cross a bound or an order, but nothing is defined off a simplex.
        defined = np.ones(len(point[self.free[0]]), bool)
        for name in (n for n in self.free if as_support(self.support[n]).has_equality):
            defined &= contains(self.support[name], point[name])
        return self._where(defined, term, point)

    def deterministics(self, point: Mapping[str, Array]) -> Point:
        """What the model derives from the point. Plain functions derive nothing."""
        point = self.as_modelled(point)
        rows = np.arange(len(point[self.free[0]]))
        parts = list(self._batches(self.source.deterministics, point, rows))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def components(self, name: str, point: Mapping[str, Array]) -> Array:
        point, evaluate = self.as_modelled(point), partial(self.source.components, name)
        return np.concatenate(
            [*self._batches(evaluate, point, np.arange(len(point[self.free[0]])))]
        )

    def unconstrain(self, point: Mapping[str, Array]) -> Array:
        """The continuous variables as (batch, size) real numbers; not finite on an edge."""
        return self._coordinates.unconstrain(self.as_modelled(point))

    def constrain(self, free: Array) -> tuple[Point, Array]:
        """The continuous variables, and the log Jacobian to add to their log density."""
        point, log_jacobian = self._coordinates.constrain(free)
        return self.as_stored(point), log_jacobian

    def reaching(self, point: Mapping[str, Array]) -> "Density":
        """The density with coordinates that reach these points, in whatever order or sign."""
        other, point = copy.copy(self), self.as_modelled(point)
        support = {name: holding(self.support[name], point[name]) for name in self.free}
        other._coordinates = Coordinates(support, {n: v.shape for n, v in self.variables.items()})
        other.columns = other._coordinates.columns
        return other

    def as_modelled(self, point: Mapping[str, Array]) -> Point:
        """With each variable's axes in the model's order, as `source` takes them."""
        return {name: np.asarray(point[name]).transpose(self._axes[name]) for name in self.free}

    def as_stored(self, point: Point) -> Point:
        """The inverse of `as_modelled`."""
        return {name: x.transpose(np.argsort(self._axes[name])) for name, x in point.items()}

    def _where(self, wanted: Array, term: Term, point: Point) -> Array:
        values = np.where(wanted, 0.0, -np.inf)
        if term in self.source.terms and wanted.any():
            rows = np.flatnonzero(wanted)
            parts = self._batches(lambda batch: self.source.evaluate(term, batch), point, rows)
            values[rows] = np.concatenate(list(parts))
        return values

    def _batches(
        self, function: Callable[[Point], Any], point: Point, rows: Array
    ) -> Iterator[Any]:
        # In this thread alone: neither a user's function nor PyTensor's need be thread-safe.
        for block in self._workers.progress(blocks(len(rows), BATCH_ROWS), "Evaluating the model"):
            with np.errstate(all="ignore"):
                result = function(
                    {
                        n: without_round_off(self.support[n], x[rows[block]])
                        for n, x in point.items()
                    }
                )
            yield result

    def _check_inside(self, example: Point) -> None:
        for name, values in self.as_modelled(example).items():
            support = self.support[name]
            n_axes = as_support(support).n_axes
            fits = values.ndim > n_axes and (
                n_axes < 2 or not isinstance(support, str) or values.shape[-1] == values.shape[-2]
            )
            if not (fits and contains(support, values).all()):
                shown = support if isinstance(support, str | tuple) else type(support).__name__
                raise ValueError(
                    f"{name!r} has draws outside its support, {shown!r}. Pass the "
                    "model that was fitted, with the draws as they were sampled. A simplex or an "
                    "order lies along the last dim, and a matrix along the last two."
                )


def check_stored_density(fit: Fit, density: Density) -> None:
    """Refuse a model that is not the one which the sampler ran on."""
    rows = spread_rows(fit.draws)
    point = density.point(fit.draws, rows)
    joint = density.log_joint(point)
    if np.mean(~np.isfinite(joint)) > STRAYS:
        raise ValueError(
            f"The model's log density is NaN or infinite at {np.sum(~np.isfinite(joint))} of the "
            f"{len(rows)} draws checked, so they were not sampled from it. {SAME_MODEL}"
        )
    # A sampler of discrete variables stores its log density partway through a sweep.
    if fit.group != "posterior" or "discrete" in density.support.values():
        return
    for stored in sampler_densities(fit) if density.is_complete else ():
        known = np.isin(rows, stored.usable_rows) & np.isfinite(joint)
        values = stored.values[rows][known]
        if len(values) < 3:
            continue
        allowed = MISMATCH * stored.round_off(point.values())
        checked = {name: x[known] for name, x in point.items()}
        if (gap := _gap(density, checked, values, joint[known], allowed)) <= allowed:
            continue
        message = (
            f"The model does not match the draws: its log density differs from {stored.source} by "
            f"about {gap:.3g} from draw to draw. It holds other data, or is another model. "
            f"{SAME_MODEL} If it is the {stored.source} that is wrong, drop that."
        )
        # Plain functions may rightly differ if they integrate out variables that the draws hold.
        # Those would make the difference vary from draw to draw, and not just between modes.
        unread = [name for name in fit.draws if name not in density.free]
        steps = [np.median(np.abs(np.diff(sign * values - joint[known]))) for sign in (1, -1)]
        if "jacobian" in density.source.terms or not unread or min(steps) <= allowed:
            raise ValueError(message)
        warn(message)


def _gap(density: Density, point: Point, stored: Array, joint: Array, allowed: float) -> float:
    """How far stored values are from the model's, whichever sign and Jacobian they have."""
    differences = [stored - joint, -stored - joint]
    if "jacobian" not in density.source.terms:
        return unexplained(min(differences, key=np.var), point.values(), allowed)
    jacobian = density.term("jacobian", point)
    differences += [difference - jacobian for difference in differences]
    spreads = [np.abs(np.nan_to_num(gaps - np.nanmedian(gaps))) for gaps in differences]
    return float(np.quantile(spreads, 1 - STRAYS, axis=1).min())


def spread_rows(draws: xr.Dataset) -> Array:
    """A few positions in the flattened draws, from the first to the last."""
    return np.unique(np.linspace(0, n_samples(draws) - 1, CHECKED_DRAWS).astype(int))


def _rows(variable: xr.DataArray, rows: Array | slice | None) -> Array:
    return np.asarray(flatten(variable)[slice(None) if rows is None else rows])


def _check_selection(coords: Mapping[str, Any]) -> None:
    if cut := [dim for dim in coords if dim not in SAMPLE_DIMS]:
        raise ValueError(
            f"coords selects along {listing(cut)}, but the model needs every entry of its "
            "variables. With model=, select only chains and draws."
        )


def _model_axes(stored: xr.DataArray, variable: FreeVariable) -> tuple[int, ...]:
    """The transposition that takes a stored batch to the model's order of axes."""
    dims = event_dims(stored)
    order = list(range(len(dims)))
    if sorted(variable.dims) == sorted(dims):
        order = [dims.index(dim) for dim in variable.dims]
    shape = tuple(stored.sizes[dims[axis]] for axis in order)
    if shape != variable.shape:
        raise ValueError(
            f"{stored.name!r} has shape {shape} in the draws and {variable.shape} in the model. "
            f"{SAME_MODEL}"
        )
    for dim, labels in variable.dims.items():
        found = tuple(stored.indexes.get(dim, ()))
        if labels and found != labels and {*found} == {*labels}:
            raise ValueError(
                f"The draws hold {dim!r} in another order than the model. Restore it with "
                f".sel({dim}=list(model.coords[{dim!r}]))."
            )
    return (0, *(axis + 1 for axis in order))
