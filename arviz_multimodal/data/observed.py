"""Observed data as the user holds it, matched to the draws by its labels."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.draws import SAMPLE_DIMS, select
from arviz_multimodal.errors import listing, warn

DATA_GROUPS = ("observed_data", "constant_data")

# A name in a data group, a DataArray, a table in any form, a Series, an array or one number.
Observed = Any
Groups = Mapping[str, xr.Dataset]


def data_variables(groups: Groups) -> dict[Hashable, xr.DataArray]:
    found = [groups[group] for group in reversed(DATA_GROUPS) if group in groups]
    return {name: variable for dataset in found for name, variable in dataset.items()}


def read_observed(
    groups: Groups,
    observed: Observed,
    coords: Mapping[str, Any] | None = None,
    argument: str = "observed",
) -> xr.DataArray:
    """The data with all the labels that it came with. Unnamed axes are ``<argument>_dim_<axis>``.

    Values are checked by `as_numbers`, once any columns that the model lacks have been dropped.
    """
    if isinstance(observed, str):
        if observed not in (known := data_variables(groups)):
            raise ValueError(
                f"There is no data {observed!r} in observed_data or constant_data, which hold "
                f"{listing(known)}. Name one of those, or pass the values."
            )
        variable = known[observed]
    else:
        variable = as_labelled(observed, argument)
    variable = selected(variable, coords)
    variable = variable if variable.ndim else variable.expand_dims(f"{argument}_dim_0")
    variable = variable.rename(variable.name if isinstance(variable.name, str) else argument)
    if variable.size == 0 or {*variable.dims} & {*SAMPLE_DIMS}:
        raise ValueError(
            f"The data {variable.name!r} must have an entry per item and no draws; its sizes are "
            f"{dict(variable.sizes)}."
        )
    return variable.compute()


def selected(variable: xr.DataArray, coords: Mapping[str, Any] | None) -> xr.DataArray:
    return select(variable.to_dataset(name="_values"), coords)["_values"].rename(variable.name)


def as_labelled(values: Any, prefix: str) -> xr.DataArray:
    if isinstance(values, xr.DataArray):
        return values
    if isinstance(values, xr.Dataset):
        return values.to_dataarray(f"{prefix}_variable").transpose(..., f"{prefix}_variable")
    if isinstance(values, Mapping):  # columns by name, or one point's features
        values = pd.DataFrame(values if any(map(np.ndim, values.values())) else [values])
    elif isinstance(values, np.ndarray) and values.dtype.names:
        values = pd.DataFrame(values)
    if not isinstance(values, pd.DataFrame | pd.Series):
        array = np.asanyarray(values)
        return xr.DataArray(array, dims=[f"{prefix}_dim_{axis}" for axis in range(array.ndim)])
    dims = [
        index.name if isinstance(index.name, str) else f"{prefix}_dim_{axis}"
        for axis, index in enumerate(values.axes)
    ]
    name = values.name if isinstance(values, pd.Series) else None
    variable = xr.DataArray(values.to_numpy(), dims=dims, name=name)
    for dim, index in zip(dims, values.axes, strict=True):
        if isinstance(index, pd.MultiIndex):
            variable = variable.assign_coords(xr.Coordinates.from_pandas_multiindex(index, dim))
        else:
            variable = variable.assign_coords({dim: index.to_numpy()})
    return variable


def as_numbers(observed: xr.DataArray, *, missing: bool = False) -> xr.DataArray:
    """Refuse anything but finite numbers and, where they may be ``missing``, NaN."""
    values = observed.values
    if values.dtype.kind == "O":  # as from a table with columns of several types
        with suppress(TypeError, ValueError):
            values = np.where(pd.isna(values), np.nan, values).astype(float)
    if values.dtype.kind not in "biuf":
        raise ValueError(
            f"The data {observed.name!r} holds {values.dtype} values. Pass only real numbers."
        )
    if n_bad := (np.isinf(values) if missing else ~np.isfinite(values)).sum():
        raise ValueError(
            f"The data {observed.name!r} must be finite numbers, but has {n_bad} "
            f"{'' if missing else 'NaN or '}infinite values. Drop or fill them."
        )
    return observed.copy(data=values)


def names_along(variable: xr.DataArray | xr.Dataset, dim: Hashable) -> pd.Index | None:
    """A dim's labels, unless they are 0, 1, 2, ..., which pandas and ArviZ give what has none."""
    index = variable.indexes.get(dim)
    return None if index is None or index.equals(pd.RangeIndex(len(index))) else index


def dim_labelled_as(observed: xr.DataArray, axis: xr.DataArray, free: Iterable[Hashable]) -> Any:
    """The dim among ``free`` that has most of the names along ``axis``, or None if none has any."""
    if (wanted := names_along(axis, axis.dims[0])) is None:
        return None
    shared = {
        dim: wanted.map(str).isin(names.map(str)).sum()
        for dim in free
        if (names := names_along(observed, dim)) is not None
    }
    return max(reversed(shared), key=shared.__getitem__) if any(shared.values()) else None


def matched(
    observed: xr.DataArray, dim: Hashable, axis: xr.DataArray, groups: Groups | None = None
) -> xr.DataArray:
    """The data with one entry along ``dim`` for each of ``axis``, in its order.

    ``axis`` is a dim of the model, as ``variable[its_dim]``. Entries are found by label, and by
    position only if one side has no names. A fit's data ``groups`` may have the names that its
    draws lack.
    """
    model_dim, own = axis.dims[0], observed.indexes.get(dim)
    names, wanted = names_along(observed, dim), names_along(axis, model_dim)
    if wanted is None and names is not None:
        wanted = _order_in_data(names, axis.size, groups or {})
    if wanted is None and dim == model_dim:
        numbers = axis.indexes.get(model_dim)
        positions = None if own is None or numbers is None else _positions(own, numbers)
    elif wanted is None and names is not None and len(names) == axis.size:
        if (positions := _positions(names, pd.RangeIndex(axis.size))) is not None:
            warn(
                f"{observed.name!r} is numbered out of order along {dim!r}, and those numbers are "
                f"taken as positions along {model_dim!r}. If it is already in the order that was "
                "fitted, pass its plain values."
            )
    else:
        positions = None if own is None or wanted is None else _positions(own, wanted)
    if positions is not None:
        return observed.isel({dim: positions})
    if names is not None and wanted is not None:
        lacking = wanted[~wanted.isin(names)]
        fault = f"lacks {listing(lacking)}" if len(lacking) else "repeats labels"
        raise ValueError(
            f"{observed.name!r} does not cover {model_dim!r}: along {dim!r} it {fault}, and has "
            f"{listing(names)}. Give it the model's labels, or pass plain values in their order."
        )
    if observed.sizes[dim] != axis.size:
        raise ValueError(
            f"{observed.name!r} does not cover {model_dim!r}, which has size {axis.size}: it has "
            f"{observed.sizes[dim]} entries along {dim!r}."
        )
    return observed


def along_items(
    observed: xr.DataArray, items: Sequence[xr.DataArray], groups: Groups, *, place: int = 0
) -> xr.DataArray:
    """The data as (*items, *features), with the dims and in the order of these axes of the model.

    An axis is found by its name, else by its labels, else by its ``place`` among those left.
    """
    wanted = [axis.dims[0] for axis in items]
    free = [dim for dim in observed.dims if dim not in wanted]
    for axis, name in zip(items, wanted, strict=True):
        dim = name if name in observed.dims else dim_labelled_as(observed, axis, free)
        if dim is None and (not free or observed.sizes[free[place]] != axis.size):
            raise ValueError(
                f"{observed.name!r} has shape {observed.shape}, which does not fit items of shape "
                f"{tuple(axis.size for axis in items)}. Check the order of its axes, or give it "
                f"the dims {listing(wanted)}."
            )
        dim = free[place] if dim is None else dim
        free = [other for other in free if other != dim]
        observed = renamed(matched(observed, dim, axis, groups), dim, name)
    return observed.transpose(*wanted, ...)


def renamed(variable: xr.DataArray, old: Hashable, new: Hashable) -> xr.DataArray:
    """Another name for a dim, without the labels along it."""
    along = [name for name, coord in variable.coords.items() if old in coord.dims or name == new]
    return variable.drop_vars(along).swap_dims({old: new})


def _positions(own: pd.Index, wanted: pd.Index) -> Array | None:
    """Where each wanted label is, if all are there. A file's text stands for what it spells."""
    if own.equals(wanted):
        return np.arange(len(own))
    if not own.is_unique:
        return None
    positions = own.to_flat_index().get_indexer(wanted.to_flat_index())
    if (positions < 0).any() and (text := own.map(str)).is_unique:
        positions = text.get_indexer(wanted.map(str))
    return positions if (positions >= 0).all() else None


def _order_in_data(names: pd.Index, size: int, groups: Groups) -> pd.Index | None:
    for variable in data_variables(groups).values():
        for index in (names_along(variable, dim) for dim in variable.dims):
            if index is not None and len(index) == size and _positions(names, index) is not None:
                return index
    return None
