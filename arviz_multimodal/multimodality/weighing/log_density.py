"""Choose a log density that can be trusted, and say which it is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    event_dims,
    flatten,
    is_sampled,
    with_sample_dims,
)
from arviz_multimodal.errors import listing
from arviz_multimodal.multimodality._mixing import centre_by_group
from arviz_multimodal.multimodality.finding._directions import standardize
from arviz_multimodal.multimodality.subjects import chain_of_draws, numeric_variables

LogDensityLike = xr.DataArray | str | Callable[[xr.Dataset], Any] | None

SAMPLER_NAMES = ("lp", "logp")


@dataclass(frozen=True)
class LogDensity:
    """One value per draw and where they came from; or no values, and why not."""

    values: Array | None
    source: str
    jacobian: Literal["absent", "likely", "unlikely"] = "absent"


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
    if not context.group.startswith("posterior"):
        return  # stored densities belong to the posterior's draws, whatever their coordinates
    parts = [context.sampled(group) for group in ("log_prior", "log_likelihood")]
    terms = [[part[name] for name in numeric_variables(part)] for part in parts if part]
    # A selection of items would leave out their terms.
    if len(terms) == 2 and all(terms) and {*context.coords} <= {*SAMPLE_DIMS}:
        total = np.sum([_total(term) for term in terms[0] + terms[1]], axis=0)
        yield LogDensity(total, "log_prior + log_likelihood")
    stats = context.sampled("sample_stats")
    for name in SAMPLER_NAMES:
        if stats is not None and name in stats and {*stats[name].dims} == {*SAMPLE_DIMS}:
            yield LogDensity(_total(stats[name]), f"sample_stats.{name}", "likely")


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
    found = LogDensity(
        _per_sample(context, values), source, "absent" if callable(given) else "unlikely"
    )
    if getattr(values, "name", None) in SAMPLER_NAMES:
        found = replace(found, jacobian="likely")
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
    if not all(labels.isin(variable.indexes[dim]).all() for dim, labels in wanted.items()):
        raise ValueError(
            f"log_density lacks some of the chains or draws of {context.group}. "
            "Compute it from the same draws."
        )
    return _total(variable.sel({dim: labels.values for dim, labels in wanted.items()}))


def _fault(context: Context, found: LogDensity, *, given: bool = False) -> str:
    """Why these values cannot be the log density, or an empty string."""
    values, chain = np.asarray(found.values), chain_of_draws(context.draws)
    if not np.isfinite(values).all():
        return f"is NaN or infinite in {np.sum(~np.isfinite(values))} draws"
    if len(values) > 1 and np.ptp(values) == 0:
        return "is constant"
    if found.jacobian != "likely":
        return ""
    stats = context.sampled("sample_stats")
    if stats is not None and "energy" in stats and is_sampled(stats["energy"]):
        if _rises_with(values, _total(stats["energy"]), chain):
            return "is negated: it rises with energy"
    elif not given and _rises_with(values, _remoteness(context.draws), chain):
        return "looks negated: it rises with the distance from the chain's centre"
    return ""


def _rises_with(values: Array, other: Array, chain: Array) -> bool:
    """Whether the ranks are clearly correlated within chains."""
    first, second = (
        centre_by_group(pd.Series(x).rank().to_numpy(), chain) for x in (values, other)
    )
    scale = np.linalg.norm(first) * np.linalg.norm(second)
    return bool(first @ second > scale * max(0.1, 3 / np.sqrt(len(values))))


def _remoteness(draws: xr.Dataset) -> Array:
    """Each draw's squared distance from its chain's mean, over the smaller real variables."""
    total = np.zeros((draws.sizes["chain"], draws.sizes["draw"]))
    for name in numeric_variables(draws):
        if draws[name].dtype.kind == "f" and draws[name].size <= 2**22:
            values = np.asarray(flatten(draws[name])).reshape(*total.shape, -1)
            for row, chain in zip(total, values, strict=True):
                row += (standardize(chain[:, np.isfinite(chain).all(axis=0)]) ** 2).sum(axis=1)
    return total.ravel()
