"""Components and factors that come and go: NaN in every variable means absent from that draw."""

from collections.abc import Iterable, Sequence

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.draws import check_finite, event_dims, flatten, non_finite_error


def read_presence(variables: Iterable[xr.DataArray], dims: Sequence[str]) -> Array | None:
    """Whether each draw holds each component, as (sample, component); None if all always do.

    Any other NaN, and any infinity, is an error that names its place. Variables that are not
    floats cannot be NaN, and have no say.
    """
    floats = [v for v in variables if v.dtype.kind == "f"]
    for variable in floats:
        if not {*variable.dims} & {*dims}:
            check_finite(variable)
    floats = [variable for variable in floats if {*variable.dims} & {*dims}]
    if all(np.isfinite(variable.data).all() for variable in floats):
        return None
    present = np.any([_has_values(variable, dims) for variable in floats], axis=0)
    for variable in floats:
        values = flatten(variable)
        expected = held(present, _axes(variable, dims), values.ndim)
        if np.isinf(values).any() or (not present.any(axis=1).all() and np.isnan(values).any()):
            raise non_finite_error(variable)
        if (wrong := np.isnan(values) == expected).any():
            raise _partial_error(variable, dims, wrong)
    return present


def held(present: Array, axes: Sequence[int], ndim: int) -> Array:
    """Which entries of a (sample, ...) array belong only to components that are present."""
    mask = np.ones((len(present), *[1] * (ndim - 1)), bool)
    for axis in axes:
        mask = mask & np.expand_dims(present, tuple(a for a in range(1, ndim) if a != axis))
    return mask


def _axes(variable: xr.DataArray, dims: Sequence[str]) -> list[int]:
    return [axis for axis, dim in enumerate(event_dims(variable), start=1) if dim in dims]


def _has_values(variable: xr.DataArray, dims: Sequence[str]) -> Array:
    known, axes = ~np.isnan(flatten(variable)), _axes(variable, dims)
    along = [known.any(axis=tuple({*range(1, known.ndim)} - {axis})) for axis in axes]
    return np.any([np.asarray(part) for part in along], axis=0)


def _partial_error(variable: xr.DataArray, dims: Sequence[str], wrong: Array) -> ValueError:
    by_draw = np.asarray(wrong.any(axis=tuple(range(1, wrong.ndim))))
    first = int(by_draw.argmax())
    if np.asarray(wrong[first]).all():
        return non_finite_error(variable)
    position = [*divmod(first, variable.sizes["draw"]), *np.argwhere(np.asarray(wrong[first]))[0]]
    names = ["chain", "draw", *event_dims(variable)]
    place = ", ".join(
        f"{dim} {variable.indexes[dim][at] if dim in variable.indexes else at}"
        for dim, at in zip(names, position, strict=True)
    )
    return ValueError(
        f"{variable.name!r} is NaN or infinite in {by_draw.sum()} of {by_draw.size} draws, first "
        f"at {place}, where that component or factor has other values. One that is absent from "
        f"a draw must be NaN in every entry of every variable along {dims[0]!r}, its weight too. "
        "Make it so, or drop those draws."
    )
