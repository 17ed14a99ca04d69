"""The items of a partition or the rows of loadings, by flat position."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.observed import Groups, Observed, along_items, read_observed
from arviz_multimodal.errors import listing
from arviz_multimodal.reporting.plots.naming import dims_title
from arviz_multimodal.reporting.plots.reading import Coords, chosen_positions
from arviz_multimodal.reporting.wording import as_text, labels_along

ROUND_OFF = 1e-6  # relative, as in single precision


class ItemGrid:
    """Some dims of a variable, flattened in the order given. ``noun`` is for unnamed ones."""

    def __init__(
        self, variable: xr.DataArray | xr.Dataset, dims: Sequence[str], noun: str = "item"
    ) -> None:
        self.variable, self.dims = variable, list(dims)
        self.shape = tuple(variable.sizes[dim] for dim in dims)
        self.size = math.prod(self.shape)
        self.title = dims_title(dims, noun)

    @property
    def frame(self) -> xr.DataArray:
        """An entry for each item."""
        return xr.DataArray(np.empty(self.shape, bool), dims=self.dims)

    def chosen(self, coords: Coords | None) -> Array:
        """Flat positions of the items that ``coords`` selects."""
        along = [chosen_positions(self.variable, dim, coords) for dim in self.dims]
        return np.ravel(np.ravel_multi_index(np.ix_(*along), self.shape))

    def labels(self, positions: Array) -> list[str]:
        along = zip(self.dims, self._unravel(positions), strict=True)
        parts = [labels_along(self.variable, dim, index) for dim, index in along]
        return [", ".join(names) for names in zip(*parts, strict=True)] or [""]

    def indexers(
        self, other: xr.DataArray, positions: Array, new_dim: str, dims: Sequence[str] = ()
    ) -> dict[str, xr.Variable]:
        """For ``other.isel``: these items, found by label, since it may be in another order."""
        found: dict[str, xr.Variable] = {}
        along = zip(self.dims, dims or self.dims, self._unravel(positions), strict=True)
        for dim, their_dim, index in along:
            ours, theirs = self.variable.indexes.get(dim), other.indexes.get(their_dim)
            if ours is None or theirs is None or ours.equals(theirs):
                covered = other.sizes[their_dim] == self.variable.sizes[dim]
            elif covered := theirs.is_unique and ours[index].isin(theirs).all():
                index = theirs.get_indexer(ours[index])
            if not covered:
                raise ValueError(
                    f"{other.name!r} does not cover the items of {self.variable.name!r}: it has "
                    f"another size or other labels along {their_dim!r}. Make them agree."
                )
            found[their_dim] = xr.Variable(new_dim, index)
        return found

    def _unravel(self, positions: Array) -> tuple[Array, ...]:
        return np.unravel_index(positions, self.shape) if self.dims else ()


def spread_sample(partitions: Array, size: int) -> Array:
    """Up to ``size`` rising positions among the columns of ``(partition, item)`` labels.

    Clusters keep their proportions, except that the smallest keep one item while there is room.
    """
    n_items = partitions.shape[1]
    if n_items <= size:
        return np.arange(n_items)
    firsts = np.unique(np.concatenate([np.unique(row, return_index=True)[1] for row in partitions]))
    firsts = firsts[: size // 4]
    rest = np.setdiff1d(np.arange(n_items), firsts)
    # Shuffled within clusters, so that even steps cannot fall in with a pattern in the items.
    rest = np.random.default_rng(0).permutation(rest)
    rest = rest[np.argsort(partitions[0, rest], kind="stable")]
    steps = np.linspace(0, len(rest) - 1, size - len(firsts)).round().astype(int)
    return np.union1d(firsts, rest[steps])


def share_shown(n_shown: int, n_items: int) -> str:
    """What a title adds when some items are left out."""
    return "" if n_shown == n_items else f" ({n_shown:,} of {n_items:,} items)"


def evenly(order: Array, limit: int) -> Array:
    """Up to ``limit`` entries at even steps, with the first and the last."""
    return order[np.linspace(0, len(order) - 1, min(limit, len(order))).round().astype(int)]


def telling_entries(values: Array, shape: Sequence[int]) -> Array:
    """Which entries of (sample, entry) values vary, and do not mirror an earlier one."""
    varies = np.fmax.reduce(values, axis=0) - np.fmin.reduce(
        values, axis=0
    ) > ROUND_OFF * np.fmax.reduce(abs(values), axis=0)
    if len(shape) > 1 and shape[-1] == shape[-2]:
        square = values.reshape(len(values), -1, *shape[-2:])
        if np.allclose(square, square.swapaxes(-1, -2), ROUND_OFF, 0, equal_nan=True):
            varies &= np.broadcast_to(np.tri(shape[-1], dtype=bool).T, square.shape[1:]).ravel()
    return varies


def groups_of(by: Observed, items: ItemGrid, groups: Groups) -> tuple[Array, list[str], str]:
    """Each item's group number, the groups' names, and their title. Text keeps its order."""
    if isinstance(by, str) and by in (*items.variable.coords, *items.dims):
        values = items.variable[by].broadcast_like(items.frame)
    else:
        values = read_observed(groups, by, argument="by")
        values = along_items(values, [items.variable[dim] for dim in items.dims], groups)
    if values.ndim != len(items.dims):
        raise ValueError(f"by must have one label for each item, along {listing(items.dims)}.")
    flat = values.transpose(*items.dims).values.ravel()
    codes, names = pd.factorize(flat, sort=flat.dtype.kind in "biuf", use_na_sentinel=False)
    return codes, [as_text(name) for name in names], "" if values.name == "by" else str(values.name)


def picked(variable: xr.DataArray, indexers: dict[str, xr.Variable]) -> xr.DataArray:
    """``isel`` one dim after another, which Dask and files do far faster than all at once."""
    for dim, index in indexers.items():
        needed, places = np.unique(index.values, return_inverse=True)
        variable = variable.isel({dim: needed})
        indexers = indexers | {dim: index.copy(data=places)}
    return variable.compute().isel(indexers)
