"""The roles and modes that a later step builds on, given its model and what is stored."""

from contextlib import suppress
from typing import Any

import xarray as xr

from arviz_multimodal.action import Action
from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import n_samples
from arviz_multimodal.data.steps import Step
from arviz_multimodal.errors import warn
from arviz_multimodal.model.binding import density_of
from arviz_multimodal.model.role_tests import probe_of, role_test
from arviz_multimodal.roles import BUILT_IN, Joint, Role
from arviz_multimodal.suggestion.suggesting import suggestions

SMALL_GROUP = 720  # copies, which are quick to sum over whether or not they are separate
SHALLOW = 2.0  # a dip in the log likelihood that any sampler crosses


def with_symmetries(context: Context, joint: Joint) -> Joint:
    """The subjects and, if the call has a model but no role, the model's symmetries as roles.

    Without those, the copies that no chain visited would be taken to hold no mass.
    """
    if joint.members() or (density := density_of(context)) is None:
        return joint
    if not joint.subjects and (step := stored_modes_step(context)) and step.actions:
        return Joint(tuple(map(restored_subject, step.role["subjects"])))
    roles = []
    for role in suggestions(context):
        action = role.action(context.draws)
        test = action and role_test(context, role, action)
        if test and test.action and density.is_complete and not test.is_tested:
            if test.action.symmetry.count(test.action.size(context.draws)) == 2:
                continue  # the chains visited both
            warn(
                f"The draws look like copies under {role!r}, but a lone log_density cannot confirm "
                "that, so only the modes that chains visited are weighed. If the likelihood has "
                "that symmetry, pass the role as a subject to weigh all its copies."
            )
        elif not (test and test.action and _is_idle(context, test.action)):
            roles.append(role)
    moved = Joint(tuple(roles)).variables(context.draws)
    others = [name for name in joint.subjects or density.free if name not in moved]
    return Joint((*roles, *others)) if roles else joint


def _is_idle(context: Context, action: Action) -> bool:
    """Whether a large group only maps each mode onto itself, as it does independent entries.

    No valley then lies between a draw and its copies, and aligning would only distort the mode.
    """
    probe, count = probe_of(context), action.symmetry.count(action.size(context.draws))
    if probe is None or count <= SMALL_GROUP or action.following("labels"):
        return False
    moved, rows = probe.moved(action)
    usual = probe.at(rows)
    halfway = usual | {name: (usual[name] + moved[name]) / 2 for name in action.follows}
    here, there = (probe.density.term(probe.likelihood, point) for point in (usual, halfway))
    return bool((here - there < SHALLOW).all())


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
