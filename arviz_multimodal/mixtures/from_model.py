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
    if not (mixtures := density.source.mixtures()):
        raise ValueError(_how_to_describe(context, density, dims))
    name = _chosen(mixtures, observed)
    terms = density.components(name, density.point(context.draws))
    values = np.exp(terms - np.logaddexp.reduce(terms, axis=-1, keepdims=True))
    dim = _component_dim(context.draws, density, dims, values.shape[-1])
    items = _items(context, name, values.shape[1:-1])
    found = per_draw(values, context.draws, *map(str, items.dims), dim).assign_coords(items.coords)
    return found.rename("membership").assign_attrs(source_group=context.group, component_dim=dim)


def _how_to_describe(context: Context, density: Density, dims: Names | None) -> str:
    """The call without the model, with the names that the draws and the model suggest."""
    own = {name: event_dims(context.draws[name]) for name in density.free}
    shares = [name for name in own if density.support[name] == "simplex"]
    weights = next((name for name in shares if len(own[name]) == 1), None)
    counts = Counter(dim for found in own.values() for dim in found)
    commonest = max(counts, key=counts.__getitem__, default="component")
    named = [*as_names(dims)] if dims else [own[weights][0] if weights else commonest]
    # Unnamed axes differ by variable, so only their size tells that they are the components'.
    size, sizes = context.draws.sizes.get(named[0]), context.draws.sizes
    for name, found in own.items() if not dims else ():
        unnamed = [dim for dim in found if dim.startswith(f"{name}_dim_") and sizes[dim] == size]
        named += [] if {*found} & {*named} else unnamed[:1]
    parameters = [name for name in own if name not in shares and name.isidentifier()]
    data = [*context.groups.get("observed_data", ())]
    arguments = [
        f"dims={named if len(named) > 1 else named[0]!r}",
        f"weights={weights!r}" if weights else "weights=weights",
        f"observed={data[0]!r}" if len(data) == 1 and density.has_likelihood else "observed=y",
        *(f"{name}={name!r}" for name in parameters),
    ]
    cause = (
        "Its likelihood is in a Potential or factor, which shows only a total"
        if "other" in density.source.terms and not density.has_likelihood
        else "It has no observed mixture and no categorical labels, or they were marginalized out"
    )
    return (
        f"The components cannot be read from the model. {cause}. Leave out model=, and describe "
        f"them:\n\n    azm.membership(fit, log_density, {', '.join(arguments)})\n\n"
        f"where log_density({', '.join(['y', *parameters])}) is that of one observation under one "
        "component, on arrays that broadcast; drop the parameters that it does not need. A "
        "scipy.stats distribution can stand for it, with its own arguments such as loc= and "
        "scale=. For a hidden Markov model, call azm.state_probabilities with transition= in "
        "place of weights=."
    )


def _chosen(mixtures: list[str], observed: Observed) -> str:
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
