"""The aligners of `Positions` and `Periodic`."""

import numpy as np
import xarray as xr

from arviz_multimodal.alignment._units import steady_points
from arviz_multimodal.alignment.aligning import aligned_groups, as_table, check_draws
from arviz_multimodal.alignment.composing import after_earlier_roles, composing
from arviz_multimodal.alignment.following import moved_variables
from arviz_multimodal.alignment.stored import labelled_parts
from arviz_multimodal.context import Context, Outputs
from arviz_multimodal.data.draws import check_finite, flatten, labelled
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.geometry._circle import unwrap_each_mode
from arviz_multimodal.geometry._procrustes import align_points, measure
from arviz_multimodal.registry import register
from arviz_multimodal.roles import Periodic, Positions
from arviz_multimodal.symmetry._shifting import Turns


@register(Positions, "align_positions")
@composing
def _align_positions(context: Context, role: Positions) -> Outputs:
    draws, action = context.draws, role.action(context.draws)
    variable = draws[role.var_name]
    # Measuring the points shows whether they are finite, which saves a pass over them.
    if role.linked or variable.dtype.kind not in "iuf" or {*action.dims} & {*context.coords}:
        check_draws(context, action)
    points = as_table(variable, action.dims)[1]
    shapes = measure(points, context.workers)
    if not np.isfinite(shapes.radius).all():
        check_finite(variable)
        raise ValueError(f"The squares of {role.var_name!r} overflow. Rescale it.")
    if not (steady := steady_points(points, scales=role.scale)).all():
        points = points[:, steady]
        shapes = measure(points, context.workers)
    if role.scale and not shapes.radius.all():
        raise ValueError(
            f"All points of {role.var_name!r} coincide in {(shapes.radius == 0).sum()} draws, "
            "which have no size to rescale. Drop those draws, or leave out scale=True."
        )
    if points.shape[1] < points.shape[2]:
        warn(
            f"{role.var_name!r} has {points.shape[2]} axes but only {points.shape[1]} points. "
            f"Check that the points lie along {listing(role.item_dim)}, and their coordinates "
            f"along {listing(action.dims)}."
        )
    found = align_points(
        points, shapes, action.symmetry, context.workers, context.modes, scales=role.scale
    )
    return aligned_groups(context, role, action, found, "procrustes")


@register(Periodic, "unwrap")
def _unwrap(context: Context, role: Periodic) -> Outputs:
    name, action = role.var_name, role.action(context.draws)
    draws = after_earlier_roles(context, role, action)
    variable = draws[name]
    if draws is context.draws:  # otherwise an earlier role has checked it, and allows absences
        check_finite(variable)
    angles = np.asarray(flatten(variable), float)
    found = unwrap_each_mode(angles.reshape(len(angles), -1), role.period, context.modes)
    if found.is_even.any():
        entries = f"{found.is_even.sum()} of the {found.is_even.size} entries of " * (
            angles.ndim > 1
        )
        warn(
            f"The draws of {entries}{name!r} go all round a circle of period {role.period:g} about "
            "evenly, so a mean or an interval says little. Check period, which is 24 for hours "
            "and 360 for degrees. If the angles belong to components, give Components too."
        )
    transform = Turns(role.period).by(found.turns)
    parts = labelled_parts(action, action.symmetry.store(transform), draws)
    parts["circular_mean"] = labelled(found.mean.reshape(angles.shape[1:]), draws, *action.within)
    aligned = moved_variables(action, draws, transform, {}, context.workers)
    return {
        context.aligned_group: xr.Dataset(aligned),
        "alignment": xr.Dataset({f"{name}_{part}": values for part, values in parts.items()}),
    }
