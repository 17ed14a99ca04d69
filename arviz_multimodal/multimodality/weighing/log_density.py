"""Choose a log density that can be trusted, and say which it is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    event_dims,
    flatten,
    with_sample_dims,
)
from arviz_multimodal.errors import listing
from arviz_multimodal.model._sampler_jacobian import unexplained
from arviz_multimodal.model.stored_density import (
    SAMPLER_NAMES,
    SamplerDensity,
    energy_of,
    has_stored_densities,
    rises_with,
    sampler_densities,
)
from arviz_multimodal.multimodality.subjects import numeric_variables
from arviz_multimodal.multimodality.weighing._unconstraining import unconstrain

LogDensityLike = xr.DataArray | str | Callable[[xr.Dataset], Any] | None

SUM = "log_prior + log_likelihood"
COMPARED_DRAWS = 400  # in all, between two densities; a chain, between a density and its draws
NEIGHBOURS = 5


@dataclass(frozen=True)
class LogDensity:
    """One value per draw and where they came from; or no values, and why not."""

    values: Array | None
    source: str
    jacobian: Literal["absent", "likely", "unlikely"] = "absent"
    fault: str = ""  # what its source is known to get wrong


def choose_log_density(context: Context, given: LogDensityLike = None) -> LogDensity:
    """The user's, else ``log_prior + log_likelihood``, else the sampler's."""
    if given is not None:
        return _given(context, given)
    faults = []
    for found in _stored(context):
        if not (fault := _fault(context, found)):
            return found
        faults.append(f"{found.source} {fault}")
    return LogDensity(None, "; ".join(faults) or "no log density is stored")


def _stored(context: Context) -> Iterator[LogDensity]:
    if not has_stored_densities(context):
        return
    samplers = list(sampler_densities(context))
    parts = [context.sampled(group) for group in ("log_prior", "log_likelihood")]
    terms = [[part[name] for name in numeric_variables(part)] for part in parts if part]
    # A selection of items would leave out their terms.
    if len(terms) == 2 and all(terms) and {*context.coords} <= {*SAMPLE_DIMS}:
        total = np.sum([_total(term) for term in terms[0] + terms[1]], axis=0)
        free = [term.name for term in terms[0] if term.name in numeric_variables(context.draws)]
        # One term may cover several variables, so only names that all match list the free ones.
        names = free if len(free) == len(terms[0]) else numeric_variables(context.draws)
        omissions = (_omission(total, stored, context.draws[names]) for stored in samplers)
        yield LogDensity(total, SUM, fault=next(filter(None, omissions), ""))
    for stored in samplers:
        jacobian: Any = "likely" if stored.has_jacobian else "absent"
        yield LogDensity(stored.values, stored.source, jacobian, stored.fault)


def has_usable_lp(context: Context) -> bool:
    return any(len(stored.usable_rows) for stored in sampler_densities(context))


def _omission(total: Array, stored: SamplerDensity, free: xr.Dataset) -> str:
    """Whether the sampler's density has a term that the sum lacks, as PyMC's lacks Potentials."""
    rows = stored.usable_rows[np.isfinite(total[stored.usable_rows])]
    rows = rows[:: len(rows) // COMPARED_DRAWS + 1]
    if len(rows) == 0:
        return ""
    variables = [np.asarray(flatten(variable)[rows]) for variable in free.values()]
    real = [x for x in variables if x.dtype.kind == "f" and np.isfinite(x).all()]
    differences = (sign * stored.values[rows] - total[rows] for sign in (1, -1))
    round_off = stored.round_off(variables)
    if any(unexplained(x, real, round_off) <= round_off for x in sorted(differences, key=np.var)):
        return ""
    return f"differs from {stored.source} by more than a Jacobian, so it may omit a Potential"


def _total(variable: xr.DataArray) -> Array:
    values = flatten(variable)
    with np.errstate(invalid="ignore"):
        return np.asarray(values.sum(axis=tuple(range(1, values.ndim)), dtype=float))


def _given(context: Context, given: LogDensityLike) -> LogDensity:
    values: Any
    if isinstance(given, str):
        values, source = _named(context, given), given
    elif callable(given):
        values, source = given(context.draws), "the given function"
    else:
        values, source = given, "the given array"
    # A function of the stored values is on their scale. An array may be on the sampler's.
    by_draw = _per_sample(context, values)
    found = LogDensity(by_draw, source, "absent" if callable(given) else "unlikely")
    if getattr(values, "name", None) in SAMPLER_NAMES:
        found = replace(found, jacobian="likely")
        for own in sampler_densities(context):
            if np.array_equal(-own.values if own.was_negated else own.values, by_draw):
                found = replace(found, values=own.values, fault=own.fault)
    if fault := _fault(context, found, given=True):
        raise ValueError(
            f"log_density ({found.source}) {fault}. Pass the log posterior density of each draw."
        )
    return found


def _named(context: Context, name: str) -> xr.DataArray:
    known: list[object] = []
    for dataset in (context.draws, context.sampled("sample_stats") or xr.Dataset()):
        if name in dataset.data_vars:
            return dataset[name]
        known += [other for other in dataset if {*dataset[other].dims} == {*SAMPLE_DIMS}]
    raise ValueError(
        f"log_density names {name!r}, which is not in {context.group} or sample_stats. "
        f"Those with one value per draw are {listing(known)}."
    )


def _per_sample(context: Context, given: Any) -> Array:
    shape = tuple(context.draws.sizes[dim] for dim in SAMPLE_DIMS)
    if not isinstance(given, xr.DataArray):
        if np.shape(given) != shape:
            raise ValueError(
                f"log_density must give one value per draw, as a DataArray or a (chain, draw) "
                f"array of shape {shape}; got a {type(given).__name__} of shape {np.shape(given)}."
            )
        return np.asarray(given, float).ravel()
    if given.sizes == dict(zip(SAMPLE_DIMS, shape, strict=True)) and not given.indexes:
        return _total(given)
    variable = with_sample_dims(given.to_dataset(name="density"), context.sample_dims)["density"]
    if event_dims(variable):
        raise ValueError(
            f"log_density must have one value per draw, but also has dims "
            f"{listing(event_dims(variable))}. Sum over them."
        )
    wanted = {dim: context.draws.indexes[dim] for dim in SAMPLE_DIMS}
    if all(labels.equals(variable.indexes[dim]) for dim, labels in wanted.items()):
        return _total(variable)  # by position, since labels may repeat
    if not all(variable.indexes[dim].is_unique for dim in wanted):
        raise ValueError(
            f"log_density repeats chain or draw labels, and not as {context.group} does, so its "
            "values cannot be matched to the draws. Compute it from the same draws."
        )
    if not all(labels.isin(variable.indexes[dim]).all() for dim, labels in wanted.items()):
        raise ValueError(
            f"log_density lacks some of the chains or draws of {context.group}. "
            "Compute it from the same draws."
        )
    return _total(variable.sel({dim: labels.values for dim, labels in wanted.items()}))


def _fault(context: Context, found: LogDensity, *, given: bool = False) -> str:
    """Why these values cannot be the log density, or an empty string."""
    values = np.asarray(found.values)
    if not np.isfinite(values).all():
        return f"is NaN or infinite in {np.sum(~np.isfinite(values))} draws"
    if len(values) > 1 and np.ptp(values) == 0:
        return "is constant"
    if found.fault or found.jacobian != "likely":
        return found.fault
    if (energy := energy_of(context.sampled("sample_stats"))) is not None:
        if rises_with(values, energy):
            return "is negated: it rises with energy"
    elif not given and _looks_negated(values, context.draws):
        return "looks negated: it is highest where the draws are sparsest"
    return ""


def _looks_negated(values: Array, draws: xr.Dataset) -> bool:
    """Whether values rise with the distance to nearby draws, on the stored scale and a sampler's.

    The distance from a chain's centre would not do: it lies in a valley if the chain crosses
    between modes, or circles a ring.
    """
    positions = np.arange(len(values)).reshape(draws.sizes["chain"], -1)
    rows = positions[:, :: positions.shape[1] // COMPARED_DRAWS + 1]
    names = [name for name in numeric_variables(draws) if draws[name].dtype.kind == "f"]
    variables = [np.asarray(flatten(draws[name])[rows.ravel()], float) for name in names]
    variables = [x for x in variables if np.isfinite(x).all()]
    if not variables or rows.shape[1] <= NEIGHBOURS:
        return False
    scales = [x.reshape(len(x), -1) for x in variables], [unconstrain(x)[0] for x in variables]
    for columns in scales:
        by_chain = np.split(np.concatenate(columns, axis=1), len(rows))
        sparseness = np.array([_neighbour_distance(points) for points in by_chain])
        if not rises_with(values[rows.ravel()], sparseness):
            return False
    return True


def _neighbour_distance(points: Array) -> Array:
    points = (points - points.mean(axis=0)) / points.std(axis=0).clip(1e-300)
    products = points @ points.T
    squared = np.diag(products)[:, None] + np.diag(products) - 2 * products
    return np.partition(squared, NEIGHBOURS, axis=1)[:, NEIGHBOURS]
