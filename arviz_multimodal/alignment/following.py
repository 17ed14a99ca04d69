"""Moving labelled variables as an action says."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal._runtime.passes import convert
from arviz_multimodal.action import Action, Follower
from arviz_multimodal.data._spelling import Spelling
from arviz_multimodal.data.draws import flatten, unflatten
from arviz_multimodal.errors import listing
from arviz_multimodal.symmetry import Transform
from arviz_multimodal.symmetry._transform import times_matrices

Spellings = Mapping[str, Spelling | None]


def read_spellings(
    action: Action, draws: xr.Dataset, workers: Workers, base: int | None = None
) -> Spellings:
    return {name: action.spelling(name, draws, workers, base) for name in action.follows}


def moved_variables(
    action: Action, draws: xr.Dataset, transform: Transform, spellings: Spellings, workers: Workers
) -> dict[str, xr.DataArray]:
    """Each of the action's variables after the transform. Those that are lazy stay so."""
    if action.following("flipped"):
        return _flipped(action, draws, transform)
    moved, transform = {}, action.by_entry(transform, draws)
    for name, way in action.follows.items():
        variable = draws[name]
        own = transform.unsigned() if way in ("unsigned", "labels") else transform
        if way == "along" and _is_product(action, variable, own):
            moved[name] = unflatten(
                times_matrices(flatten(variable), own.matrix(), workers), variable
            )
        else:
            follower = action.follower(variable, spellings.get(name))
            moved[name] = _moved(variable, follower, own, workers)
    return moved


def _flipped(action: Action, draws: xr.Dataset, transform: Transform) -> dict[str, xr.DataArray]:
    """The function takes all its variables at once, and so has them in memory."""
    if not action.views:
        raise ValueError(
            f"{listing(action.follows)} follow a Flip, whose function a result does not keep. "
            "Give all the roles in one call, from the raw draws."
        )
    names = [*action.views[0].stored, *action.views[0].parents]
    point = action.mover(draws)({n: np.asarray(flatten(draws[n])) for n in names}, transform)
    dtypes = {n: draws[n].dtype if draws[n].dtype.kind == "f" else None for n in action.follows}
    return {n: unflatten(np.asarray(point[n], dtype), draws[n]) for n, dtype in dtypes.items()}


def _is_product(action: Action, variable: xr.DataArray, transform: Transform) -> bool:
    """Whether `times_matrices` can move it, which saves copying each block of the result."""
    is_table = variable.ndim == 4 and variable.dtype == np.float64 and action.axes(variable) == [2]
    return (
        is_table
        and not action.within
        and transform.rotation is not None
        and transform.shift is None
    )


def rescaled(
    action: Action,
    moved: Mapping[Any, xr.DataArray],
    multipliers: Mapping[str, Array],
    workers: Workers,
) -> dict[str, xr.DataArray]:
    """Those of the moved variables that have (sample, column) multipliers of their own, times them.

    The factors of a tensor need them, as a transform has only one scale for a column.
    """
    found = {}
    for name in multipliers.keys() & moved.keys():
        scaling = Transform.identity(*multipliers[name].shape)._replace(scale=multipliers[name])
        follower = partial(Transform.move, axes=action.axes(moved[name]))
        found[name] = _moved(moved[name], follower, scaling, workers)
    return found


def _moved(
    variable: xr.DataArray, follower: Follower, transform: Transform, workers: Workers
) -> xr.DataArray:
    values = flatten(variable)
    dtype = values.dtype
    if dtype.kind in "biu" and not transform.keeps_values:
        dtype = np.dtype(np.float64)
    elif dtype.kind in "bu" and (transform.sign < 0).any():
        raise ValueError(f"{variable.name!r} is {dtype}, which has no sign. List it as unsigned.")
    elif dtype.kind == "U":
        dtype = np.dtype(object)  # a longer label may move in
    task = partial(_move_block, follower, list(transform.parts))
    arrays = [values, *(p.reshape(len(values), -1, *p.shape[1:]) for p in transform.parts.values())]
    result = convert(task, arrays, values.shape[1:], dtype, workers, f"Moving {variable.name}")
    return unflatten(result.astype(str) if values.dtype.kind == "U" else result, variable)


def _move_block(follower: Follower, names: list[str], values: Array, *parts: Array) -> Array:
    by_entry = (part.reshape(-1, *part.shape[2:]) for part in parts)
    return follower(Transform(**dict(zip(names, by_entry, strict=True))), values)
