"""Between an allocation's dims and coordinates, and the flat items of the array layer."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Context
from arviz_multimodal.data.allocations import read_labels, read_lazy_labels
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    event_dims,
    get_variable,
    n_samples,
)
from arviz_multimodal.errors import listing
from arviz_multimodal.partitions._losses import Loss, Objective
from arviz_multimodal.partitions._packed_draws import Partitions, encode
from arviz_multimodal.partitions._search.driver import minimise
from arviz_multimodal.partitions._streaming.bands import Bands, is_worth_streaming
from arviz_multimodal.partitions._streaming.extension import extend, shows_the_clusters

Named = tuple[tuple[str, ...], Any]  # dims and values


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
        self._context = context
        if not self.dims:
            read_labels(self.variable)  # refuses a scalar

    def encode(self) -> Partitions:
        return encode(read_labels(self.variable), self._context.workers)

    def bands(self) -> Bands | None:
        """The draws to stream, or None if they are to be read into memory."""
        bands = as_bands(self.variable, self._context.rng())
        return bands if bands is not None and shows_the_clusters(bands.sample) else None

    def by_item(self, values: Array, *leading: str) -> Named:
        """Name the axes of values whose last axis is the items."""
        return (*leading, *self.dims), values.reshape(*values.shape[:-1], *self.shape)

    def by_draw(self, values: Array) -> Named:
        return SAMPLE_DIMS, values.reshape([self.variable.sizes[dim] for dim in SAMPLE_DIMS])

    def by_pair(self, values: Array) -> tuple[Named, dict[str, Named]]:
        """An item by item matrix, and the coordinates of its second dims, which end in ``_bis``."""
        coords = self._coords_along({*self.dims})
        copies: dict[str, str] = {}
        for original in dict.fromkeys([*self.dims, *coords]):
            copies[original] = self.unused(f"{original}_bis", "_bis", *copies.values())
        dims = (*self.dims, *(copies[dim] for dim in self.dims))
        return (dims, values.reshape(self.shape * 2)), {
            copies[name]: (tuple(copies[str(dim)] for dim in coord.dims), _labels_of(coord))
            for name, coord in coords.items()
        }

    def _coords_along(self, dims: set[str]) -> dict[str, xr.Variable]:
        coords = self.variable.coords.variables
        return {str(name): c for name, c in coords.items() if c.dims and {*c.dims} <= dims}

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

    def dataset(
        self, variables: Mapping[str, Named], coords: Mapping[str, Any], **attrs: Any
    ) -> xr.Dataset:
        """Result variables, named by their suffixes. The one without a suffix gets ``attrs``.

        It is made in one go: a DataArray for each would take longer than a small search.
        """
        named: dict[str, Any] = {
            self.name + suffix: (*values, {}) for suffix, values in variables.items()
        }
        if clashes := named.keys() & {*self.variable.dims, *self.variable.coords}:
            raise self._clash(clashes)
        named[self.name][2].update(attrs)
        inherited = self._coords_along({dim for dims, _ in variables.values() for dim in dims})
        return xr.Dataset(named, inherited | dict(coords))

    def axis(self, suffix: str) -> str:
        """The name of a new dim, after the result's."""
        dim = self.name + suffix
        if dim in {*self.variable.dims, *self.variable.coords}:
            raise self._clash({dim})
        return dim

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


def as_bands(
    variable: xr.DataArray, rng: np.random.Generator, rows: Array | None = None
) -> Bands | None:
    """An allocation's draws, or some of them, if Dask holds them and they are large."""
    n_draws = n_samples(variable)
    is_large = is_worth_streaming(n_draws, variable.size // n_draws)
    labels = read_lazy_labels(variable) if is_large else None
    return None if labels is None else Bands(labels, rng, rows)


def read_some_labels(variable: xr.DataArray, rng: np.random.Generator) -> Array:
    """`read_labels`, but only for a sample of the items if the draws are to be streamed."""
    bands = as_bands(variable, rng)
    return read_labels(variable) if bands is None else bands.sample


def partition_of_all(
    context: Context, variable: xr.DataArray, rows: Array, sample: Array, found: Array
) -> Array:
    """The best partition under VI of the draws at ``rows``.

    ``sample`` is those draws of `read_some_labels`, and ``found`` their best partition.
    """
    workers, is_whole = context.workers, sample.shape[1] == variable.size // n_samples(variable)
    if is_whole or (bands := as_bands(variable, context.rng(), rows)) is None:
        return found
    if not shows_the_clusters(sample):
        objective = Objective(encode(read_labels(variable)[rows], workers), Loss())
        return minimise(objective, None, context.rng(), workers)
    bands.sample, objective = sample, Objective(encode(sample, workers), Loss())
    return extend(bands, objective, found, False, context.rng(), workers)


def _whole(values: Array) -> bool:
    return values.dtype.kind != "f" or bool(
        (np.isfinite(values) & (values == values.round())).all()
    )


def _labels_of(coord: xr.Variable) -> Any:
    """NumPy's dates have no time zone."""
    return coord.to_index().rename(None) if getattr(coord.dtype, "tz", None) else coord.values
