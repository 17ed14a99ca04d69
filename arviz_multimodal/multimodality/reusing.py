"""The modes that a later step builds on: those stored, unless they know nothing of its model."""

import xarray as xr

from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import n_samples
from arviz_multimodal.model.binding import density_of
from arviz_multimodal.roles import Joint


def model_mark(context: Context) -> dict[str, str]:
    """An option that tells one model from another, by its density at three draws."""
    if (density := density_of(context)) is None:
        return {}
    size = n_samples(context.draws)
    values = density.log_joint(density.point(context.draws, slice(0, size, size // 3 + 1)))
    return {"model": "log density " + ", ".join(f"{value:.9g}" for value in values)}


def weighed_modes(context: Context, joint: Joint) -> dict[str, xr.Dataset]:
    """The groups that `modes` gives with the call's model. An earlier ``n_modes`` is kept."""
    if stored := context.stored(joint, "modes", **model_mark(context)):
        return stored
    steps = [step for step in context.ledger.find("modes") if step.source == context.source]
    forced = [step.options["n_modes"] for step in steps if step.role == joint.record()]
    return context.apply(joint, "modes", n_modes=next(iter(forced), None))
