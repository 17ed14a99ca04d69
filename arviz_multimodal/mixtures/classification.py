"""`membership`: classification probabilities of a mixture whose labels were summed out."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, cast

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import convert
from arviz_multimodal.context import Context, Settings
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    Names,
    as_names,
    check_dims,
    check_finite,
    event_dims,
    flatten,
    is_sampled,
    labelled,
    n_samples,
    per_draw,
    select,
)
from arviz_multimodal.errors import listing
from arviz_multimodal.mixtures._densities import (
    LogDensity,
    as_log_density,
    classify,
    is_multivariate_normal,
)
from arviz_multimodal.mixtures.inputs import (
    component_dim,
    get_data,
    get_observed,
    in_order_of,
    probability_values,
)
from arviz_multimodal.roles import Components

WEIGHT_TOLERANCE = 0.05  # truncated stick-breaking leaves a little of the stick unused


def membership(
    data: Data,
    distribution: Any,
    *,
    dims: Names,
    weights: str | xr.DataArray,
    observed: str | xr.DataArray | Array,
    item_dims: Names | None = None,
    **parameters: Any,
) -> xr.DataArray:
    """Give the probability, in each draw, that each observation came from each component.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset or dict of arrays
    distribution : scipy.stats distribution or callable
        Any univariate distribution; ``scipy.stats.multivariate_normal``, with ``mean`` and
        either ``cov`` or ``chol`` (square, or packed as PyMC stores it); or a function
        ``(observed, **parameters) -> log density``. A function is given NumPy arrays that
        broadcast as (draw, item, component, *features), and any further dims of a parameter
        follow those. What it returns is summed over all axes after the first three.
    dims : str or list of str
        The component dim, by one name or several. The result uses the first.
    weights : str or DataArray
        The mixture weights. They may vary by item.
    observed : str, DataArray or array
        The data, or its name in ``observed_data``.
    item_dims : str or list of str, optional
        The dims of ``observed`` along which each entry has its own label. Its other dims are
        features, independent within a component unless the distribution is multivariate. It is
        needed only where the parameters' dims leave it open.
    **parameters
        The distribution's arguments, each a variable's name, a DataArray or a number; and
        ``group``, ``sample_dims``, ``coords``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    DataArray
        Along chain, draw, the items and the components. It is lazy if the draws are.

    Examples
    --------
    >>> import scipy.stats
    >>> fit = azm.load_example("galaxies")
    >>> azm.membership(
    ...     fit, scipy.stats.norm, dims="component", weights="w", observed="y",
    ...     loc="mu", scale="sigma",
    ... ).dims
    ('chain', 'draw', 'galaxy', 'component')
    """
    settings = {name: parameters.pop(name) for name in Settings.__annotations__ & parameters.keys()}
    context = Context(data, cast(Settings, settings))
    log_density, role = as_log_density(distribution), Components(dims)
    role.parameters(context.draws)
    dim, size = role.dims[0], context.draws.sizes[role.dims[0]]
    values = get_observed(context, observed)
    mixing = _parameter(context, "weights", weights, role)
    given = {name: _parameter(context, name, value, role) for name, value in parameters.items()}
    if not any(dim in variable.dims for variable in given.values()):
        raise ValueError(
            f"No parameter of the distribution has a dim among {listing(role.dims)}. Name them, "
            "as in loc='mu', and add each one's name for the component axis to dims."
        )
    _check_weights(context, mixing, role)
    multivariate = is_multivariate_normal(distribution)
    items = _item_dims(values, as_names(item_dims), mixing, given, dim, multivariate)
    layout = _Layout(context, values.transpose(*items, ...), items, dim)
    if multivariate and len(layout.features) != 1:
        raise ValueError(f"The multivariate normal needs one dim of features in {values.name!r}.")
    # A SciPy distribution would broadcast a parameter's unknown dims against the wrong axes.
    strict = log_density is not distribution
    arrays = [layout.arrange(mixing, features=False, strict=True)]
    for name, variable in given.items():
        matrix = multivariate and name != "mean"
        arrays.append(layout.arrange(variable, features=not matrix, strict=strict and not matrix))
    task = partial(_classify_block, log_density, layout.observations(), list(given))
    shape, work = (layout.n_items, size), values.size * size * 4
    result = convert(task, arrays, shape, np.float64, context.workers, "Membership", work=work)
    result = result.reshape(len(result), *(values.sizes[item] for item in items), size)
    return (
        per_draw(result, context.draws, *items, dim)
        .assign_coords(labelled(np.broadcast_to(0, result.shape[1:-1]), values, *items).coords)
        .assign_attrs(source_group=context.group, component_dim=dim)
        .rename("membership")
    )


def _classify_block(
    log_density: LogDensity, observed: Array, names: list[str], *block: Array
) -> Array:
    weights, *parameters = (np.asarray(values, np.float64) for values in block)
    return classify(log_density, observed, weights, dict(zip(names, parameters, strict=True)))


def _parameter(context: Context, argument: str, value: Any, role: Components) -> xr.DataArray:
    """A parameter as a DataArray whose component axis, if it has one, has the first name."""
    if isinstance(value, str) and value not in context.draws.data_vars:
        try:
            value = get_data(context, value)
        except ValueError:
            raise ValueError(
                f"{argument}={value!r} names no variable. The variables are "
                f"{listing(context.draws.data_vars)}."
            ) from None
    if isinstance(value, str):
        variable = context.draws[value]
    elif isinstance(value, xr.DataArray) or np.ndim(value) == 0:
        name = getattr(value, "name", None) or argument
        dataset = select(xr.DataArray(value).to_dataset(name=name), context.coords)
        variable = in_order_of(dataset, context.draws)[name]
    else:
        raise TypeError(f"{argument} must be a variable's name, a DataArray or a number.")
    for dim in {*variable.dims} & {*SAMPLE_DIMS}:
        if not is_sampled(variable) or variable.sizes[dim] != context.draws.sizes[dim]:
            raise ValueError(f"{argument} must have the chains and draws of {context.group!r}.")
    if is_sampled(variable):
        check_finite(variable)
    if not {*variable.dims} & {*role.dims}:
        return variable
    own = component_dim(variable, role.dims, context.draws.sizes[role.dims[0]])
    return variable.drop_vars(role.dims, errors="ignore").swap_dims({own: role.dims[0]})


def _check_weights(context: Context, weights: xr.DataArray, role: Components) -> None:
    dim = component_dim(weights, role.dims, context.draws.sizes[role.dims[0]])
    drawn = weights if is_sampled(weights) else weights.expand_dims(SAMPLE_DIMS)
    probability_values(context, drawn, dim, tolerance=WEIGHT_TOLERANCE)


def _item_dims(
    observed: xr.DataArray,
    chosen: tuple[str, ...],
    weights: xr.DataArray,
    parameters: Mapping[str, xr.DataArray],
    component: str,
    multivariate: bool,
) -> list[str]:
    check_dims(observed, chosen)
    dims = event_dims(observed)
    if chosen or len(dims) == 1:
        return list(chosen or dims)
    others = {
        dim: variable.sizes[dim]
        for name, variable in parameters.items()
        for dim in event_dims(variable)
        if dim != component and (name == "mean" or not multivariate)
    }
    features = {*dims} & others.keys() - {*weights.dims}
    if not features and observed.shape[-1] in (others[dim] for dim in others.keys() - {*dims}):
        features = {dims[-1]}
    items = [dim for dim in dims if dim not in features]
    n_features = math.prod(observed.sizes[dim] for dim in features)
    trailing = dims[: len(items)] == items
    if not features or not items or not (trailing or observed.size > n_features**2):
        raise ValueError(
            f"{observed.name!r} has dims {listing(dims)}, and the parameters do not show which of "
            "them index the things that are clustered. Name those with item_dims=."
        )
    return items


class _Layout:
    """Puts arrays in the order (draw, item, component, *features, *other dims)."""

    def __init__(self, context: Context, observed: xr.DataArray, items: list[str], dim: str):
        self.observed, self.items, self.dim = observed, items, dim
        self.features = event_dims(observed)[len(items) :]
        self.n_items = math.prod(observed.shape[: len(items)])
        self.n_draws = n_samples(context.draws)

    def observations(self) -> Array:
        shape = self.observed.shape[len(self.items) :]
        return self.observed.values.reshape(1, self.n_items, 1, *shape)

    def arrange(self, variable: xr.DataArray, *, features: bool, strict: bool) -> Array:
        wanted = [*self.items, self.dim, *(self.features if features else ())]
        if features:
            variable = self._with_known_dims(variable)
        dims = event_dims(variable)
        if strict and (unknown := [dim for dim in dims if dim not in wanted]):
            raise ValueError(
                f"{variable.name!r} has the dim {listing(unknown)}, which is neither a component "
                f"dim nor one of {self.observed.name!r}: {dict(self.observed.sizes)}. Add it to "
                "dims, or give it the observed dim's name."
            )
        self._check_sizes(variable)
        present = [dim for dim in wanted if dim in dims]
        drawn = variable if is_sampled(variable) else variable.expand_dims(SAMPLE_DIMS)
        values = flatten(drawn, present)
        lengths = [variable.sizes.get(dim, 1) for dim in wanted]
        values = values.reshape(len(values), *lengths, *values.shape[1 + len(present) :])
        rest = values.shape[1 + len(self.items) :]
        if {*self.items} & {*dims}:
            items = self.observed.shape[: len(self.items)]
            values = np.broadcast_to(values, (len(values), *items, *rest))
        values = values.reshape(len(values), -1, *rest)
        return np.broadcast_to(values, (self.n_draws, *values.shape[1:]))

    def _with_known_dims(self, variable: xr.DataArray) -> xr.DataArray:
        """Samplers name each variable's dims apart. Match those to the observed dims by size."""
        for dim in event_dims(variable):
            free = [d for d in self.observed.dims if d not in variable.dims]
            fitting = [d for d in free if self.observed.sizes[d] == variable.sizes.get(dim)]
            if dim not in (self.dim, *self.observed.dims) and len(fitting) == 1:
                variable = variable.drop_vars(dim, errors="ignore").swap_dims({dim: fitting[0]})
        return variable

    def _check_sizes(self, variable: xr.DataArray) -> None:
        for dim in {*variable.dims} & {*self.observed.dims}:
            if variable.sizes[dim] != self.observed.sizes[dim]:
                raise ValueError(
                    f"Along {dim!r}, {variable.name!r} has size {variable.sizes[dim]} but "
                    f"{self.observed.name!r} has {self.observed.sizes[dim]}."
                )
