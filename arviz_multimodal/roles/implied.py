"""Shares and contrasts, which leave one component's value implied: finding their own dim."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import event_dims, flatten, per_draw
from arviz_multimodal.errors import listing
from arviz_multimodal.symmetry._ways import are_shares, in_full, own_axis

SAMPLE_DRAWS = 8


def own_dim(
    variable: xr.DataArray, way: str, named: Sequence[str], size: int, within: Sequence[str]
) -> list[str]:
    """The dim that shares sum along, or contrasts compare along. Two components need none.

    A dim among those ``named`` in the role is preferred to one that merely has the right size.
    """
    name, sizes = variable.name, variable.sizes
    dims = [dim for dim in event_dims(variable) if dim not in within]
    # With two components, any dim of size 1 would do, and so would none.
    fitting = [dim for dim in dims if sizes[dim] == size - 1 and (size > 2 or dim in named)]
    full = [dim for dim in dict.fromkeys(dims) if sizes[dim] == size]
    if way == "contrasts":
        fitting += [dim for dim in full if _is_zero(variable, dim, 0)]
    fitting = [dim for dim in fitting if dim in named] or fitting
    if len(fitting) > 1:
        raise ValueError(
            f"{name!r} could hold {way} along any of {listing(fitting)}. Add the right one to dims."
        )
    if fitting:
        return fitting
    reference_last = way == "contrasts" and any(_is_zero(variable, dim, -1) for dim in full)
    if size == 2 and not {*dims} & {*named} and not reference_last:
        return []
    needs = {
        "shares": "Weights that are stored whole follow their dim without shares=.",
        "contrasts": f"Or it may have {size} entries, of which the first is 0. If another "
        "component is the reference, subtract the first from all.",
    }
    raise ValueError(
        f"{name!r} has sizes { {dim: sizes[dim] for dim in dims} }, but as {way} of {size} "
        f"components it needs a dim of size {size - 1}. {needs[way]}"
    )


def _is_zero(variable: xr.DataArray, dim: str, position: int) -> bool:
    values = flatten(variable)
    axis = len(values.shape) - 1 - event_dims(variable)[::-1].index(dim)
    sample = np.asarray(values[spaced_rows(len(values), SAMPLE_DRAWS)])
    return not sample.take(position, axis).any()


def written_in_full(action: Action, variable: xr.DataArray, dim: str, size: int) -> xr.DataArray:
    """With an entry for every component, along ``dim``, so that it can decide a match.

    Contrasts are centred, which frees them of their reference.
    """
    name, way = str(variable.name), action.follows[str(variable.name)]
    values, dims, axes = (
        flatten(variable).astype(float),
        event_dims(variable),
        action.axes(variable),
    )
    if not axes:
        values, dims, axes = values[..., None], [*dims, dim], [values.ndim]
    own = own_axis(values.shape, axes)
    full, dims[own - 1] = in_full(way, values, own, size), dim
    if way == "contrasts":
        full = full - full.mean(axis=own, keepdims=True)
    elif not are_shares(values, (own,)):
        raise ValueError(
            f"{name!r} is negative or sums to more than 1, so it does not hold shares. If it is "
            "on the logit scale, list it in contrasts."
        )
    return per_draw(full, variable, *dims)
