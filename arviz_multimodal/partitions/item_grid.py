"""Between an allocation's dims and coordinates, and the flat items of the array layer."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Context
from arviz_multimodal.data.allocations import read_labels
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    check_finite,
    event_dims,
    flatten,
    get_variable,
    is_lazy,
    labelled,
    per_draw,
)
from arviz_multimodal.errors import listing
from arviz_multimodal.partitions._packed_draws import Partitions, encode


class Items:
    """The items of an allocation: all its dims but the sample dims, flattened in stored order."""

    def __init__(self, context: Context, var_name: str, name: str | None = None) -> None:
        if name is not None and (not isinstance(name, str) or not name or "/" in name):
            raise ValueError(f"name must be a non-empty string without '/'; got {name!r}.")
        self.variable = get_variable(context.draws, var_name)
        self.name = name or var_name
        self.dims = event_dims(self.variable)
        self.shape = tuple(self.variable.sizes[dim] for dim in self.dims)
        self.size = int(np.prod(self.shape))
        self._workers = context.workers
        if not self.dims:
            read_labels(self.variable)  # refuses a scalar

    def encode(self) -> Partitions:
        return encode(read_labels(self.variable), self._workers)

    def lazy_labels(self) -> Any:
        """Checked ``(draw, item)`` integers as a Dask array; None unless stored that way."""
        variable = self.variable
        if not is_lazy(variable.data) or variable.dtype.kind not in "biuf":
            return None
        labels = flatten(variable).reshape(-1, self.size)
        if variable.dtype.kind != "f":
            return labels
        check_finite(variable)
        wrong = np.asarray(((labels != np.floor(labels)) | (abs(labels) >= 2.0**63)).any(axis=1))
        if wrong.any():
            position = np.unravel_index(wrong.argmax(), [variable.sizes[d] for d in SAMPLE_DIMS])
            one_draw = {dim: [index] for dim, index in zip(SAMPLE_DIMS, position, strict=True)}
            read_labels(variable.isel(one_draw))  # names the fault
        return labels.astype(np.int64)

    def by_item(self, values: Array, *leading: str) -> xr.DataArray:
        """Label values whose last axis is the items."""
        shaped = values.reshape(*values.shape[:-1], *self.shape)
        return labelled(shaped, self.variable, *leading, *self.dims)

    def by_draw(self, values: Array) -> xr.DataArray:
        return per_draw(values, self.variable)

    def by_pair(self, values: Array) -> xr.DataArray:
        """Label an item by item matrix. The second copy of each dim ends in ``_bis``."""
        coords = self.by_item(np.broadcast_to(0, self.size)).coords
        copies: dict[str, str] = {}
        for original in dict.fromkeys([*self.dims, *map(str, coords)]):
            copies[original] = self.unused(f"{original}_bis", "_bis", *copies.values())
        dims = [*self.dims, *(copies[dim] for dim in self.dims)]
        matrix = xr.DataArray(values.reshape(self.shape * 2), dims=dims, coords=coords)
        return matrix.assign_coords(
            {
                copies[str(name)]: ([copies[str(dim)] for dim in coord.dims], coord.values)
                for name, coord in coords.items()
            }
        )

    def names_at(self, positions: Array) -> Array:
        """Coordinate labels of items; their flat positions when no one label names an item."""
        index = self.variable.indexes.get(self.dims[0])
        if len(self.dims) > 1 or index is None or isinstance(index, pd.MultiIndex):
            return positions
        return self.variable[self.dims[0]].values[positions]

    def unused(self, name: str, suffix: str, *taken: str) -> str:
        """A name for a new dim that is none of the user's."""
        while name in {*self.variable.dims, *self.variable.coords, self.name, *taken}:
            name += suffix
        return name

    def dataset(self, variables: Mapping[str, Any], **attrs: Any) -> xr.Dataset:
        """Result variables, named by their suffixes. The one without a suffix gets ``attrs``."""
        named = {self.name + suffix: values for suffix, values in variables.items()}
        if clashes := named.keys() & {*self.variable.dims, *self.variable.coords}:
            raise self._clash(clashes)
        dataset = xr.Dataset(named)
        dataset[self.name].attrs.update(attrs)
        return dataset

    def axis(self, suffix: str, labels: Array) -> dict[str, Array]:
        """The coordinates of a new dim, named after the result."""
        dim = self.name + suffix
        if dim in {*self.variable.dims, *self.variable.coords}:
            raise self._clash({dim})
        return {dim: labels}

    def read_estimates(self, estimate: Any, argument: str) -> tuple[Array, xr.DataArray]:
        """Partitions given by the user, as ``(estimate, item)`` labels from 0.

        Also returns an array with any dims that index several of them.
        """
        if not isinstance(estimate, xr.DataArray) or not {*estimate.dims} & {*self.dims}:
            estimate = self._named(np.asarray(estimate), argument)
        if missing := [dim for dim in self.dims if dim not in estimate.dims]:
            raise ValueError(f"{argument} lacks the item dims {listing(missing)}.")
        for dim in self.dims:
            estimate = self._in_item_order(estimate, dim, argument)
        estimate = estimate.transpose(..., *self.dims)
        values = estimate.values.reshape(-1, self.size)
        if pd.isna(values).any() or np.iscomplexobj(values) or not _whole(values):
            raise ValueError(
                f"{argument} has missing or fractional values. Give every item of "
                f"{self.variable.name!r} a cluster label."
            )
        labels = np.array(
            [pd.factorize(row.astype(row.dtype.newbyteorder("=")))[0] for row in values]
        )
        others = estimate.isel(dict.fromkeys(self.dims, 0), drop=True)
        return labels.reshape(values.shape), others

    def _named(self, values: Array, argument: str) -> xr.DataArray:
        if values.shape[-len(self.shape) :] != self.shape:
            if values.shape[-1:] != (self.size,):
                raise ValueError(
                    f"{argument} has shape {values.shape}, but {self.variable.name!r} has items "
                    f"of shape {self.shape}. Give one label per item."
                )
            values = values.reshape(*values.shape[:-1], *self.shape)
        n_leading = values.ndim - len(self.shape)
        names = ["estimate"] if n_leading == 1 else [f"estimate_{i}" for i in range(n_leading)]
        return xr.DataArray(values, dims=[*(self.unused(n, "_") for n in names), *self.dims])

    def _in_item_order(self, estimate: xr.DataArray, dim: str, argument: str) -> xr.DataArray:
        theirs, ours = estimate.indexes.get(dim), self.variable.indexes.get(dim)
        if theirs is None or ours is None or theirs.equals(ours):
            if estimate.sizes[dim] == self.variable.sizes[dim]:
                return estimate
        elif theirs.is_unique and ours.isin(theirs).all():
            return estimate.isel({dim: theirs.get_indexer(ours)})
        raise ValueError(
            f"{argument} does not cover the items of {self.variable.name!r}: it has another size "
            f"or other coordinates along {dim!r}. Give one label per item."
        )

    def _clash(self, names: set[Any]) -> ValueError:
        return ValueError(
            f"The result {listing(sorted(names))} would clash with a dim or coordinate of "
            f"{self.variable.name!r}. Pass name= to call the results something else."
        )


def _whole(values: Array) -> bool:
    return values.dtype.kind != "f" or bool(
        (np.isfinite(values) & (values == values.round())).all()
    )
