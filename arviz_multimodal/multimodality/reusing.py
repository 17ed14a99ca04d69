"""The roles and modes that a later step builds on, given its model and what is stored."""

from contextlib import suppress

import xarray as xr

from arviz_multimodal.action import Action
from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import n_samples
from arviz_multimodal.data.steps import Step
from arviz_multimodal.errors import warn
from arviz_multimodal.model.binding import density_of
from arviz_multimodal.roles import Allocation, Joint, Role, role_for
from arviz_multimodal.suggestion.from_model import Tested
from arviz_multimodal.suggestion.suggesting import suggestions


def with_symmetries(context: Context, joint: Joint) -> Joint:
    """The subjects and, if the call has a model but no role, the model's symmetries as roles.

    Without those, the copies that no chain visited would be taken to hold no mass.
    """
    if joint.members() or (density := density_of(context)) is None:
        return joint
    if not joint.subjects and (step := stored_modes_step(context)) and step.actions:
        return _restored(step)
    roles = []
    for found in suggestions(context).chosen:
        if isinstance(found, Tested) or not density.is_complete:
            roles.append(found.role)
        elif found.role.action(context.draws):
            warn(
                f"The draws look like copies under {found.role!r}, which the model does not "
                "confirm, so only the modes that chains visited are weighed. If that is a "
                "symmetry of the likelihood, pass it as a subject to weigh all its copies."
            )
    moved = Joint(tuple(roles)).variables(context.draws)
    others = [name for name in joint.subjects or density.free if name not in moved]
    return Joint((*roles, *others)) if roles else joint


def stored_modes_step(context: Context) -> Step | None:
    """The record of an earlier `modes` of these same draws."""
    ledger = context.ledger
    steps = (step for step in ledger.find("modes") if step.source == context.source)
    return next((step for step in steps if ledger.is_current(step) and ledger.outputs(step)), None)


def _restored(step: Step) -> Joint:
    """A step's subjects, if they are built-in roles that their actions describe in full."""
    roles: list[Role] = [Allocation(name) for name in step.partitions]
    for action in map(Action.restore, step.actions):
        with suppress(StopIteration):
            roles.append(role_for(action))
    subjects = [
        record if isinstance(record, str) else next((r for r in roles if r.record() == record), "")
        for record in step.role["subjects"]
    ]
    if not all(subjects):
        raise ValueError(
            "These draws were summarised with roles that the result cannot rebuild. Pass the same "
            "roles again, with the model."
        )
    return Joint(tuple(subjects))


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
    step = stored_modes_step(context)
    forced = step.options["n_modes"] if step and step.role == joint.record() else None
    return context.apply(joint, "modes", n_modes=forced)
