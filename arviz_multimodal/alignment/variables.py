"""Applying a transform to labelled variables, and naming it in the ``alignment`` group."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal._runtime.passes import convert
from arviz_multimodal.alignment._loop import MAX_SWEEPS, Alignment
from arviz_multimodal.alignment.label_spelling import Coding
from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    event_dims,
    flatten,
    is_sampled,
    per_draw,
    unflatten,
)
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.roles import variables_along
from arviz_multimodal.symmetry._transform import Transform


def axes_along(variable: xr.DataArray, dims: Sequence[str]) -> list[int]:
    """Where these dims lie in the variable's flattened values."""
    return [axis for axis, dim in enumerate(event_dims(variable), start=1) if dim in dims]


def moved(
    variable: xr.DataArray, dims: Sequence[str], transform: Transform, workers: Workers
) -> xr.DataArray:
    """The variable after the transform, along each of its axes among ``dims``."""
    return _converted(variable, partial(_move, axes_along(variable, dims)), transform, workers)


def recoded(
    variable: xr.DataArray, coding: Coding, transform: Transform, workers: Workers
) -> xr.DataArray:
    """An allocation in the new labels, spelled as the old ones were."""
    return _converted(variable, partial(_recode, coding), transform, workers)


def _move(axes: list[int], values: Array, *transform: Array) -> Array:
    return Transform(*transform).move(values, axes)


def _recode(coding: Coding, labels: Array, *transform: Array) -> Array:
    return coding.names[Transform(*transform).recode(coding.encode(labels))]


def _converted(
    variable: xr.DataArray, function: Callable[..., Array], transform: Transform, workers: Workers
) -> xr.DataArray:
    values = flatten(variable)
    dtype = values.dtype
    if dtype.kind in "biu" and transform.rotation is not None:
        dtype = np.dtype(np.float64)
    elif dtype.kind in "bu" and (transform.sign < 0).any():
        raise ValueError(f"{variable.name!r} is {dtype}, which has no sign. List it as unsigned.")
    elif dtype.kind == "U":
        dtype = np.dtype(object)  # a longer label may move in
    arrays = [values, *transform.arrays]
    result = convert(function, arrays, values.shape[1:], dtype, workers, f"Moving {variable.name}")
    return unflatten(result.astype(str) if values.dtype.kind == "U" else result, variable)


def check_whole_axis(context: Context, dims: Sequence[str]) -> None:
    if selected := {*dims} & {*context.coords}:
        raise ValueError(
            f"coords selects along {listing(selected)}, but a label means something different in "
            "each raw draw. Align first, then select from the aligned draws."
        )


def leave_out_unlisted(context: Context, dims: Sequence[str], listed: Sequence[str]) -> None:
    """Keep out of the aligned draws, with a warning, what has one of the dims but stays put."""
    for name in variables_along(context.draws, tuple(dims)):
        if name not in listed:
            context.leave_out([name])
            fix = "List it in linked, or in unsigned if it is a scale."
            reason = fix if is_sampled(context.draws[name]) else "It has no draws to transform."
            warn(
                f"{name!r} has a dim among {listing(dims)} but was not transformed, so it is left "
                f"out of {context.aligned_group}. {reason}"
            )


def report(found: Alignment, prefix: str, draws: xr.Dataset, **parts: xr.DataArray) -> xr.Dataset:
    """The ``alignment`` group: the parts of the transform, and how well it was found."""
    if not found.converged:
        warn(
            f"The alignment of {prefix!r} was still changing after {MAX_SWEEPS} sweeps, so its "
            "columns are poorly separated. Treat summaries of single columns with care."
        )
    variables = parts | {
        "margin": per_draw(found.margins.min(axis=1), draws),
        "objective": xr.DataArray(found.objective, attrs={"sweeps": found.sweeps}),
        "converged": xr.DataArray(found.converged),
    }
    return xr.Dataset({f"{prefix}_{name}": variable for name, variable in variables.items()})


def read_transform(alignment: xr.Dataset, prefix: str, symmetry: str) -> Transform:
    """The transform that `report` stored."""

    def part(name: str) -> Array:
        variable = alignment[f"{prefix}_{name}"]
        return np.asarray(
            flatten(variable if variable.ndim > len(SAMPLE_DIMS) else variable.expand_dims("_"))
        )

    if symmetry == "permutation":
        return Transform.permuting(part("permutation"))
    if f"{prefix}_rotation" not in alignment:
        return Transform(np.zeros(part("sign").shape, np.intp), part("sign"))
    if symmetry != "rotation":
        return Transform(part("permutation"), part("sign"))
    rotation = part("rotation")
    unmoved = Transform.permuting(np.broadcast_to(np.arange(rotation.shape[1]), rotation.shape[:2]))
    return unmoved._replace(rotation=rotation)


def with_method(outputs: dict[str, xr.Dataset], method: str) -> dict[str, xr.Dataset]:
    """Record the method that was really used."""
    for dataset in outputs.values():
        for variable in dataset.data_vars.values():
            variable.attrs = variable.attrs | {"method": method}
    return outputs
