"""New places and names for the columns of draws that are already aligned."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.symmetry import Transform
from arviz_multimodal.symmetry._ways import WAYS


@dataclass(frozen=True)
class Renaming:
    """Column ``order[k]`` goes to place ``k``, whose label was ``old[k]`` and is ``new[k]``."""

    dims: Sequence[str]
    order: Array
    old: pd.Index
    new: pd.Index
    base: int | None = 0  # of allocations that are numbers

    def columns(self, variable: xr.DataArray, *, unmoved: Collection[str] = ()) -> xr.DataArray:
        """The variable in the new order. Its coordinates name places, and so stay put."""
        values = variable.data
        for axis, dim in enumerate(variable.dims):
            if dim in self.dims and dim not in unmoved and variable.shape[axis] == len(self.order):
                values = values[(slice(None),) * axis + (self.order,)]
        return variable.copy(deep=False, data=values)

    def implying(self, variable: xr.DataArray, way: str) -> xr.DataArray:
        """Shares or contrasts in the new order."""
        axes = [axis for axis, dim in enumerate(variable.dims, 1) if dim in self.dims]
        moved = WAYS[way](Transform.permuting(self.order[None]), variable.values[None], axes)
        return variable.copy(deep=False, data=moved[0])

    def labels(self, variable: xr.DataArray) -> xr.DataArray:
        """An allocation in the new labels. Any that names no column stays as it is."""
        place, dtype = np.argsort(self.order), variable.dtype
        if is_number := dtype.kind in "biuf":
            old = pd.RangeIndex(len(place)) + (self.base or 0)
            new = (place + (self.base or 0)).astype(dtype)
        else:
            # A result may hold as text the labels that the draws hold as bytes.
            old = self.old.map(_decoded) if dtype.kind == "U" else self.old
            new = np.array(self.new[place].tolist())
            dtype = (
                np.dtype(object) if dtype.kind == "O" else np.result_type(dtype, new.astype(str))
            )

        def recode(labels: Array) -> Array:
            found = old.get_indexer(labels.ravel().astype(int if is_number else object)).reshape(
                labels.shape
            )
            return np.where(found >= 0, new.astype(dtype)[found], labels)

        options = {"dask": "parallelized", "output_dtypes": [dtype], "keep_attrs": True}
        return xr.apply_ufunc(recode, variable, **options)  # type: ignore[arg-type]

    def named(self, dataset: xr.Dataset) -> xr.Dataset:
        if self.new.equals(self.old):
            return dataset
        dims = [dim for dim in self.dims if dataset.sizes.get(dim) == len(self.new)]
        return dataset.assign_coords({dim: np.array(self.new.tolist()) for dim in dims})


def _decoded(label: object) -> object:
    return label.decode() if isinstance(label, bytes) else label
