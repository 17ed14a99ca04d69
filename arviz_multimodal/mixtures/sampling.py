"""`draw_allocations`: labels for a fit that has none."""

from functools import partial
from typing import Unpack

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import convert
from arviz_multimodal.context import Context, Settings, draws_to_edit, with_draws
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import check_dims, event_dims, flatten, per_draw
from arviz_multimodal.data.steps import is_result
from arviz_multimodal.errors import listing
from arviz_multimodal.mixtures.inputs import SUM_TOLERANCE, get_probabilities, probability_values

METHOD = "draw_allocations"


def draw_allocations(
    data: Data,
    probabilities: str | xr.DataArray,
    name: str = "z",
    *,
    dim: str | None = None,
    **settings: Unpack[Settings],
) -> Data:
    """Sample a component for each item in each draw, and add those labels to the posterior.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset or dict of arrays
    probabilities : DataArray or str
        Classification probabilities, as from `membership`, or their name in the posterior.
    name : str, default "z"
        The new variable. It holds positions along the component dim, from 0.
    dim : str, optional
        The component dim; by default, the one along which the probabilities sum to one.
    **settings
        ``group``, ``sample_dims``, ``random_seed``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    InferenceData or DataTree
        With the labels in its posterior. They are lazy if the probabilities are.

    See Also
    --------
    membership : Computes the probabilities.
    partition : Estimates a clustering from the labels.

    Examples
    --------
    >>> import scipy.stats
    >>> fit = azm.load_example("galaxies")
    >>> probabilities = azm.membership(
    ...     fit, scipy.stats.norm, dims="component", weights="w", observed="y",
    ...     loc="mu", scale="sigma",
    ... )
    >>> azm.draw_allocations(fit, probabilities, name="label")["posterior"]["label"].dims
    ('chain', 'draw', 'galaxy')
    """
    context = Context(data, settings)
    draws = draws_to_edit(context)
    if is_result(draws):
        raise ValueError(f"Draw labels for the raw draws, not {context.group!r}; then relabel.")
    if name in draws.dims or (name in draws and not was_drawn_afterwards(draws[name])):
        raise ValueError(f"{context.group!r} already has {name!r}. Choose another name=.")
    variable = get_probabilities(context, probabilities)
    dim = _summing_dim(variable) if dim is None else dim
    check_dims(variable, [dim])
    items = [other for other in event_dims(variable) if other != dim]
    for item in {*items} & {*draws.dims}:
        if not variable[item].variable.equals(draws[item].variable):
            raise ValueError(
                f"The probabilities and {context.group!r} have different coordinates along "
                f"{item!r}. Rename that dim of the probabilities."
            )
    values = probability_values(context, variable, dim)
    dtype = np.min_scalar_type(-values.shape[2])
    task, arrays = partial(_sample, context.random_seed), [values, np.arange(len(values))]
    codes = convert(task, arrays, values.shape[1:2], dtype, context.workers, "Drawing labels")
    codes = codes.reshape(len(codes), *(variable.sizes[item] for item in items))
    labels = per_draw(codes, variable, *items)
    labels.attrs = {"method": METHOD, "random_seed": context.random_seed, "first_label": 0}
    return with_draws(context, draws.assign({name: labels}), changed=[name])


def was_drawn_afterwards(variable: xr.DataArray) -> bool:
    return variable.attrs.get("method") == METHOD


def _summing_dim(variable: xr.DataArray) -> str:
    first = np.asarray(flatten(variable.isel(chain=[0], draw=[0]))[0], float)
    dims = event_dims(variable)
    if variable.attrs.get("component_dim") in dims:
        return str(variable.attrs["component_dim"])
    found = [d for i, d in enumerate(dims) if np.allclose(first.sum(i), 1, atol=SUM_TOLERANCE)]
    if len(found) != 1:
        raise ValueError(
            f"{variable.name!r} must sum to one along exactly one of {listing(dims)}, but it does "
            f"along {listing(found)}. Normalise it, or name the component dim with dim=."
        )
    return found[0]


def _sample(seed: int, probabilities: Array, positions: Array) -> Array:
    # A stream per draw makes the labels the same however the draws are cut into blocks.
    n_items = probabilities.shape[1]
    uniform = np.array([np.random.default_rng([seed, s]).random(n_items) for s in positions])
    cumulative = probabilities.cumsum(axis=2, dtype=np.float64)
    return (cumulative[..., :-1] <= uniform[..., None] * cumulative[..., -1:]).sum(axis=2)
