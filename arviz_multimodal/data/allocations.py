"""Cluster labels as samplers store them, as plain integers."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    check_finite,
    event_dims,
    flatten,
    is_lazy,
    non_finite_error,
)

BLOCK_ENTRIES = 1 << 22


def read_labels(variable: xr.DataArray) -> Array:
    """Labels as (sample, item) native integers, with any gaps and offset left in.

    Integer input in (chain, draw, ...) order is not copied, so it must not be written to.
    """
    if not event_dims(variable):
        raise ValueError(
            f"{variable.name!r} is a scalar, so it cannot hold the cluster labels of items. "
            "Name a variable with one label per item."
        )
    values = np.asarray(flatten(variable))
    values = values.reshape(len(values), -1)
    if values.dtype.kind == "f":
        return _whole_numbers(values, variable)
    if values.dtype.kind == "b":
        return values.view(np.uint8)
    if values.dtype.kind in "iu":
        return values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.dtype.kind == "c":
        raise ValueError(f"{variable.name!r} is complex, so it cannot hold cluster labels.")
    codes = pd.factorize(values.ravel())[0].reshape(values.shape)
    if codes.min() < 0:
        raise ValueError(
            f"{variable.name!r} has missing labels (None or NaN). Drop those items or draws."
        )
    return codes


def read_lazy_labels(variable: xr.DataArray) -> Any:
    """The same as a Dask array; None unless they are numbers stored that way."""
    if not is_lazy(variable.data) or variable.dtype.kind not in "biuf":
        return None
    labels = flatten(variable)
    labels = labels.reshape(len(labels), -1)
    if variable.dtype.kind != "f":
        return labels
    wrong = np.asarray(
        ((labels != np.floor(labels)) | (abs(labels) >= np.float64(2**63))).any(axis=1)
    )
    if wrong.any():
        check_finite(variable)
        position = np.unravel_index(wrong.argmax(), [variable.sizes[d] for d in SAMPLE_DIMS])
        one_draw = {dim: [index] for dim, index in zip(SAMPLE_DIMS, position, strict=True)}
        read_labels(variable.isel(one_draw))  # names the fault
    return labels.astype(np.int64)


def _whole_numbers(values: Array, variable: xr.DataArray) -> Array:
    low, high = values.min(), values.max()
    if not np.isfinite([low, high]).all():
        raise non_finite_error(variable)
    if max(-float(low), float(high)) >= 2.0**63:
        raise ValueError(f"{variable.name!r} has values as large as {max(-low, high)}, not labels.")
    labels = np.empty(values.shape, np.min_scalar_type(min(int(low), -int(high) - 1, -1)))
    for rows in blocks(len(values), BLOCK_ENTRIES // values.shape[1]):
        labels[rows] = values[rows]
        fractional = values[rows][labels[rows] != values[rows]]
        if fractional.size:
            raise ValueError(
                f"{variable.name!r} has fractional values, such as {fractional[0]:.6g}, so it "
                "does not hold cluster labels. For membership probabilities, sample labels "
                "with draw_allocations."
            )
    return labels
