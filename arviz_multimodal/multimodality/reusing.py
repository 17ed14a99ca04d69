"""The roles and modes that a later step builds on, given its model and what is stored."""

from contextlib import suppress
from typing import Any

import xarray as xr

from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import n_samples
from arviz_multimodal.data.steps import Step
from arviz_multimodal.multimodality.subjects import Subjects
from arviz_multimodal.role import actions_of
from arviz_multimodal.roles import BUILT_IN, Joint, Role
from arviz_multimodal.suggestion.assuming import assumed_roles


def with_symmetries(context: Context, joint: Joint) -> Joint:
    """The subjects and, if the call has a model but no role, the model's symmetries as roles.

    Without those, the copies that no chain visited would be taken to hold no mass.
    """
    if joint.members() or (density := context.density) is None:
        return joint
    if not joint.subjects and (step := stored_modes_step(context)) and step.actions:
        return Joint(tuple(map(restored_subject, step.role["subjects"])))
    roles = tuple(assumed_roles(context))
    moved = Joint(roles).variables(context.draws)
    others = [name for name in joint.subjects or density.free if name not in moved]
    return Joint((*roles, *others)) if roles else joint


def with_other_modes(context: Context, joint: Joint) -> Joint:
    """The subjects and, if they have modes of their own, the model's other free variables.

    A result about the whole posterior would otherwise give those modes their shares of the draws.
    """
    draws, density = context.draws, context.density
    if density is None or not density.is_complete or not joint.subjects:
        return joint
    if any(role.action(draws) is None for role in joint.members()):
        return joint  # which variables switch with it is unknown
    # What switches along with a role has that role's copies, and not modes of its own.
    actions = [context.model.test(*pair).action or pair[1] for pair in actions_of(joint, draws)]
    taken = {*joint.variables(draws), *(name for action in actions for name in action.follows)}
    dims = {dim for action in actions for dim in action.dims}
    others = [n for n in density.free if n not in taken and not dims & {*draws[n].dims}]
    if not others or not Subjects(context, Joint(tuple(others))).find_modes().label.max():
        return joint
    return Joint((*joint.subjects, *others))


def stored_modes_step(context: Context) -> Step | None:
    """The record of an earlier `modes` of these same draws."""
    ledger = context.ledger
    steps = (step for step in ledger.find("modes") if step.source == context.source)
    return next((step for step in steps if ledger.is_current(step) and ledger.outputs(step)), None)


def restored_subject(record: str | dict[str, Any]) -> Role | str:
    """A subject from its record, which holds a built-in role's arguments."""
    if isinstance(record, str):
        return record
    arguments = {name: value for name, value in record.items() if name != "type"}
    for kind in BUILT_IN:
        with suppress(TypeError, ValueError):
            if (role := kind(**arguments)).record() == record:
                return role
    raise ValueError(
        f"These draws were summarised with a role, {record['type']}, that the result cannot "
        "rebuild. Pass the same roles again, with the model."
    )


def model_mark(context: Context) -> dict[str, str]:
    """An option that tells one model from another, by its density at three draws."""
    if (density := context.density) is None:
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
