"""What a variable says whatever an action does to it, on which an earlier role can be matched."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import event_dims, flatten, per_draw
from arviz_multimodal.symmetry._shifting import Motion, Turns

MOST_LANDMARKS = 12


def invariants(
    action: Action | None, draws: xr.Dataset, name: str, dims: Sequence[str]
) -> xr.DataArray | None:
    """Along the variable's other dims, and one of features. ``dims`` are the earlier role's."""
    if action is None:
        return None
    if isinstance(symmetry := action.entry_symmetry, Turns):
        return _on_circle(draws, name, symmetry.period)
    if isinstance(symmetry, Motion):
        return _distances(action, draws, name, dims, symmetry.scales)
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


def _on_circle(draws: xr.Dataset, name: str, period: float) -> xr.DataArray:
    radians = flatten(draws[name]).astype(float) * (2 * np.pi / period)
    point = np.stack([np.cos(radians), np.sin(radians)], axis=-1)
    return per_draw(point, draws, *event_dims(draws[name]), f"{name}_invariant")


def _distances(
    action: Action, draws: xr.Dataset, name: str, dims: Sequence[str], scale: bool
) -> xr.DataArray:
    """Distances to a few of the points or, if their own labels switch, to their centre."""
    axis = action.dims

    def coordinates(variable: xr.DataArray) -> tuple[list[str], Array]:
        kept = [dim for dim in event_dims(variable) if dim not in axis]
        values = flatten(variable, kept).astype(float)
        return kept, values if axis else values[..., None]

    (kept, values), points = coordinates(draws[name]), coordinates(draws[action.lead])[1]
    points = points.reshape(len(points), -1, points.shape[-1])
    landmarks = points[:, spaced_rows(points.shape[1], MOST_LANDMARKS)]
    if {*draws[action.lead].dims} & {*dims} - {*axis}:
        landmarks = points.mean(axis=1, keepdims=True)
    spread = (slice(None), *[None] * len(kept))
    squares = ((values[..., None, :] - landmarks[spread]) ** 2).sum(axis=-1)
    if scale:
        squares = squares / points.var(axis=1).sum(axis=1, keepdims=True)[spread]
    return per_draw(np.sqrt(squares), draws, *kept, f"{name}_invariant")


def _with_columns_last(action: Action, variable: xr.DataArray) -> Array:
    values, axes = flatten(variable).astype(float), action.axes(variable)
    values = np.moveaxis(values, axes, range(-len(axes), 0))
    return values.reshape(*values.shape[: values.ndim - len(axes)], -1)


def _keeps_lengths(action: Action, draws: xr.Dataset) -> bool:
    generators = action.entry_symmetry.generators(action.size(draws) // action.n_entries)
    matrices = generators.matrix()
    return generators.shift is None and np.allclose(matrices @ matrices.mT, np.eye(generators.size))
