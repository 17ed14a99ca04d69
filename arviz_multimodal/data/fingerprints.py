"""Short marks of a variable's draws, by which a result notices that they were replaced."""

import zlib
from typing import NamedTuple

import numpy as np
import xarray as xr

from arviz_multimodal._runtime.passes import spaced_rows

MOST_ENTRIES = 1 << 20  # of larger variables, the first and last draws of each chain are read
MOST_LABELS = 64


class Fingerprint(NamedTuple):
    layout: int  # of the dims and coordinates, which a selection changes too
    values: int


def fingerprint(variable: xr.DataArray) -> Fingerprint:
    """The same after a trip through netCDF or Zarr, which may change a dtype."""
    layout: list[object] = [variable.dims, variable.shape]
    indexes = variable.indexes
    for dim in sorted({*indexes} & {*variable.dims}, key=str):
        index = indexes[dim]
        layout += map(str, index[spaced_rows(len(index), MOST_LABELS)])
    n_draws, plain = variable.sizes["draw"], variable.variable
    n_kept = max(MOST_ENTRIES * n_draws // (2 * variable.size), 1)
    if 2 * n_kept < n_draws:
        plain = plain.isel(draw=np.r_[:n_kept, n_draws - n_kept : n_draws])
    values = plain.values
    if values.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            content = np.ascontiguousarray(values, np.float32).data
    else:
        content = memoryview("\0".join(map(str, values.ravel())).encode())
    return Fingerprint(zlib.crc32(repr(layout).encode()), zlib.crc32(content))
