"""`membership` for a mixture that a PyMC or NumPyro model states itself."""

from collections import Counter

import numpy as np
import xarray as xr

from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import Names, as_names, check_dims, event_dims, per_draw
from arviz_multimodal.data.observed import Observed, data_variables
from arviz_multimodal.errors import listing
from arviz_multimodal.model.binding import Density


def model_membership(context: Context, observed: Observed, dims: Names | None) -> xr.DataArray:
    density = context.density
    assert density is not None
    name = _chosen(density.source.mixtures(), observed)
    terms = density.components(name, density.point(context.draws))
    values = np.exp(terms - np.logaddexp.reduce(terms, axis=-1, keepdims=True))
    dim = _component_dim(context.draws, density, dims, values.shape[-1])
    items = _items(context, name, values.shape[1:-1])
    found = per_draw(values, context.draws, *map(str, items.dims), dim).assign_coords(items.coords)
    return found.rename("membership").assign_attrs(source_group=context.group, component_dim=dim)


def _chosen(mixtures: list[str], observed: Observed) -> str:
    if not mixtures:
        raise ValueError(
            "The model has no observed mixture and no categorical labels that can be read from it. "
            "Leave out model=, and give the components' distribution, weights and parameters."
        )
    if observed is None and len(mixtures) == 1:
        return mixtures[0]
    if not isinstance(observed, str) or observed not in mixtures:
        raise ValueError(
            f"With model=, observed names one of its mixtures or labels: {listing(mixtures)}. To "
            "classify new points, give the components' distribution in place of the model."
        )
    return observed


def _component_dim(draws: xr.Dataset, density: Density, dims: Names | None, size: int) -> str:
    """The user's; else that of the weights, or the commonest of this size."""
    if dims:
        check_dims(draws, as_names(dims))
        if draws.sizes[dim := as_names(dims)[0]] != size:
            raise ValueError(f"{dim!r} has size {draws.sizes[dim]}, for {size} components.")
        return dim
    own = {name: event_dims(draws[name]) for name in density.columns}
    counts = Counter(dim for found in own.values() for dim in found if draws.sizes[dim] == size)
    weights = {found[-1] for name, found in own.items() if density.support[name] == "simplex"}
    return max(counts, key=lambda dim: (dim in weights, counts[dim]), default="component")


def _items(context: Context, name: str, shape: tuple[int, ...]) -> xr.DataArray:
    """An array along the items, labelled as the model's variable is, or else as its data."""
    known = data_variables(context.groups)
    if name in context.draws:
        known[name] = context.draws[name].isel(chain=0, draw=0, drop=True)
    for variable in sorted(known.values(), key=lambda variable: variable.name != name):
        if variable.shape[: len(shape)] == shape:
            return variable.isel(dict.fromkeys(variable.dims[len(shape) :], 0), drop=True)
    return xr.DataArray(np.zeros(shape), dims=[f"{name}_dim_{axis}" for axis in range(len(shape))])
