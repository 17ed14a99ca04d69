"""What a variable says whatever an action does to it, on which an earlier role can be matched."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import event_dims, flatten, per_draw

MOST_LANDMARKS = 12


def invariants(
    action: Action, draws: xr.Dataset, name: str, dims: Sequence[str]
) -> xr.DataArray | None:
    """Along the variable's other dims, and one of features. ``dims`` are the earlier role's."""
    variable, way, reach = draws[name], action.follows[name], action.reach(draws)
    if way not in ("along", "unsigned", "inverse") or variable.dtype.kind not in "biuf":
        return None
    kept = [dim for dim in event_dims(variable) if dim not in action.dims]
    values = _with_columns_last(action, variable)
    lead = draws[action.lead]
    if way == "unsigned" or reach.only_permutes:
        features = [values.mean(axis=-1), values.std(axis=-1)]
    elif not _keeps_lengths(action, draws):
        return None
    elif len(action.axes(variable)) < 2 and not {*lead.dims} & {*dims, *action.within}:
        # Products with rows of the first variable tell apart vectors of equal length.
        rows = _with_columns_last(action, lead).reshape(len(values), -1, values.shape[-1])
        shape = (len(values), *[1] * len(kept), -1)
        landmarks = spaced_rows(rows.shape[1], MOST_LANDMARKS)
        features = [(values * rows[:, row].reshape(shape)).sum(axis=-1) for row in landmarks]
    else:
        features = [np.sqrt((values**2).sum(axis=-1))]
    return per_draw(np.stack(features, axis=-1), draws, *kept, f"{name}_invariant")


def _with_columns_last(action: Action, variable: xr.DataArray) -> Array:
    values, axes = flatten(variable).astype(float), action.axes(variable)
    values = np.moveaxis(values, axes, range(-len(axes), 0))
    return values.reshape(*values.shape[: values.ndim - len(axes)], -1)


def _keeps_lengths(action: Action, draws: xr.Dataset) -> bool:
    generators = action.entry_symmetry.generators(action.size(draws) // action.n_entries)
    matrices = generators.matrix()
    return generators.shift is None and np.allclose(matrices @ matrices.mT, np.eye(generators.size))
