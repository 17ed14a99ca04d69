"""The roles and modes that a later step builds on, given its model and what is stored."""

from contextlib import suppress
from typing import Any

from arviz_multimodal.context import Context
from arviz_multimodal.data.steps import Step
from arviz_multimodal.errors import warn
from arviz_multimodal.roles import BUILT_IN, Joint, Role
from arviz_multimodal.suggestion.assuming import assumed_roles


def with_symmetries(context: Context, joint: Joint) -> Joint:
    """The subjects and, if the call has a model but no role, the model's symmetries as roles.

    Without those, the copies that no chain visited would be taken to hold no mass.
    """
    if joint.members() or context.model is None:
        return joint
    if not joint.subjects and (step := stored_modes_step(context)) and step.actions:
        try:
            return Joint(tuple(map(restored_subject, step.role["subjects"])))
        except ValueError:  # a Flip that the model showed can be found again
            if not all(each.assumed for each in context.ledger.alignments(context.group)):
                raise
    roles = tuple(assumed := assumed_roles(context))
    if assumed.to_stack:
        warn(f"Copies of a mode are taken for modes, or missed. {assumed.evidence()}")
    moved = Joint(roles).variables(context.draws)
    others = [name for name in joint.subjects if name not in moved]
    return Joint((*roles, *others)) if roles else joint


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
