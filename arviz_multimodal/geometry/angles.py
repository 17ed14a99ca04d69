"""The aligner of `Periodic`."""

import numpy as np
import xarray as xr

from arviz_multimodal.alignment.composing import after_earlier_roles
from arviz_multimodal.alignment.following import moved_variables
from arviz_multimodal.alignment.stored import labelled_parts
from arviz_multimodal.context import Context, Outputs
from arviz_multimodal.data.draws import check_finite, flatten, labelled
from arviz_multimodal.errors import warn
from arviz_multimodal.geometry._circle import unwrap_each_mode
from arviz_multimodal.registry import register
from arviz_multimodal.roles import Periodic
from arviz_multimodal.symmetry._shifting import Turns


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
