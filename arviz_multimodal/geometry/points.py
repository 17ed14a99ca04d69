"""The aligner of `Positions`."""

import numpy as np

from arviz_multimodal.alignment._units import steady_points
from arviz_multimodal.alignment.aligning import aligned_groups, as_table, check_draws
from arviz_multimodal.alignment.composing import composing
from arviz_multimodal.context import Context, Outputs
from arviz_multimodal.data.draws import check_finite
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.geometry._procrustes import align_points, measure
from arviz_multimodal.registry import register
from arviz_multimodal.roles import Positions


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
