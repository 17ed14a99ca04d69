"""Classification probabilities, checked and as plain arrays."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import scan
from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    event_dims,
    flatten,
    get_variable,
    non_finite_error,
    select,
    with_sample_dims,
)
from arviz_multimodal.errors import listing

SUM_TOLERANCE = 1e-3  # allows float32, and text output with few digits


def get_probabilities(context: Context, probabilities: str | xr.DataArray) -> xr.DataArray:
    """A variable by name, or a DataArray of the same draws."""
    if isinstance(probabilities, str):
        return get_variable(context.draws, probabilities)
    if not isinstance(probabilities, xr.DataArray):
        raise TypeError(
            "probabilities must be a variable's name or a DataArray with named dims, such as "
            f"membership returns; got a {type(probabilities).__name__}."
        )
    if probabilities.attrs.get("source_group", context.group) != context.group:
        raise ValueError(
            f"The probabilities were computed from {probabilities.attrs['source_group']!r}, so "
            f"their labels are not those of {context.group!r}. Compute them from that group."
        )
    name = str(probabilities.name or "probabilities")
    dataset = with_sample_dims(probabilities.to_dataset(name=name), context.sample_dims)
    dataset = select(dataset, context.coords)
    for dim in SAMPLE_DIMS:
        if dim not in probabilities.coords and dataset.sizes[dim] == context.draws.sizes[dim]:
            dataset = dataset.assign_coords({dim: context.draws[dim].variable})
        if not dataset.indexes[dim].equals(context.draws.indexes[dim]):
            raise ValueError(
                f"The probabilities have other labels along {dim!r} than {context.group!r} has "
                f"({dataset.sizes[dim]} against {context.draws.sizes[dim]}). Compute them from "
                "these very draws."
            )
    return get_variable(in_order_of(dataset, context.draws), name)


def in_order_of(dataset: xr.Dataset, draws: xr.Dataset) -> xr.Dataset:
    """Follow the draws' order along every dim that both label with the same coordinates."""
    for dim in {*dataset.indexes} & {*draws.indexes} & {*dataset.dims}:
        own, wanted = dataset.indexes[dim], draws.indexes[dim]
        if not own.equals(wanted) and own.is_unique and {*own} >= {*wanted}:
            dataset = dataset.sel({dim: wanted})
    return dataset


def probability_values(
    context: Context, variable: xr.DataArray, dim: str, tolerance: float = SUM_TOLERANCE
) -> Array:
    """Values as (sample, item, component), once they are known to be probabilities."""
    items = [other for other in event_dims(variable) if other != dim]
    values = flatten(variable, [*items, dim])
    values = values.reshape(len(values), -1, variable.sizes[dim])
    lows, errors = np.array(list(scan(_faults, [values], context.workers, "Checking"))).T
    if not np.isfinite([lows, errors]).all():
        raise non_finite_error(variable)
    if lows.min() < 0 or errors.max() > tolerance:
        fault = "has negative values" if lows.min() < 0 else f"does not sum to one along {dim!r}"
        raise ValueError(
            f"{variable.name!r} {fault}, so it does not hold probabilities. Exponentiate log "
            "probabilities, and divide by the sum over components."
        )
    return values


def _faults(values: Array) -> tuple[float, float]:
    with np.errstate(invalid="ignore"):
        sums = values.reshape(-1, values.shape[2]) @ np.ones(values.shape[2])
    return float(values.min()), float(np.abs(sums - 1).max())


def component_dim(variable: xr.DataArray, dims: Sequence[str], size: int) -> str:
    """The one dim of a variable that is the component axis."""
    found = [dim for dim in event_dims(variable) if dim in dims]
    if len(found) != 1 or variable.sizes[found[0]] != size:
        raise ValueError(
            f"{variable.name!r} must have one dim of size {size} among {listing(dims)}, but its "
            f"sizes are {dict(variable.sizes)}. Rename its component dim, or add that to dims."
        )
    return found[0]
