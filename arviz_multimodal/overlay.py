"""How several alignments share one group of aligned draws, and which cannot."""

from collections.abc import Container, Iterable

import xarray as xr

from arviz_multimodal.data.ledger import Ledger, column_labels
from arviz_multimodal.data.steps import Step
from arviz_multimodal.errors import listing
from arviz_multimodal.roles.base import Role, is_opaque


def add_alignment(
    ledger: Ledger,
    step: Step,
    outputs: dict[str, xr.Dataset],
    draws: xr.Dataset,
    roles: Iterable[Role],
    made_here: Container[str],
) -> None:
    """Lay aligned variables over the raw draws, beside those of other alignments.

    ``made_here`` holds the keys of this call's steps. A rival from an earlier call is replaced.
    """
    group, aligned_group = step.source["group"], step.aligned_group
    moved = {*outputs[aligned_group].data_vars}
    dims = [dim for action in step.actions for dim in action["dims"]]
    step.columns = {dim: column_labels(draws, dim) for dim in dims}
    for other in ledger.alignments():
        if ledger.is_foreign(other):
            continue
        overwritten = moved & {*other.writes[other.aligned_group]}
        if are_rivals(other, step) and other.key not in made_here:
            ledger.drop([other.key])
        elif other.source != step.source:
            raise ValueError(
                f"{listing(other.subjects)} were aligned on other draws. Use the same group "
                "and coords for both alignments, or start from data without the earlier one."
            )
        elif are_rivals(other, step) or (overwritten and other.key not in step.needs):
            raise rivals_error(other, step)
    ledger.add(step, outputs)
    aligned = ledger.groups[aligned_group]
    steps = ledger.alignments(group)
    written = {name for other in steps for name in other.writes[aligned_group]}
    # Raw draws of a role that has not aligned them would pass for aligned ones.
    opaque = [role for role in roles if is_opaque(role, draws)]
    omitted = {name for role in opaque for name in role.variables(draws)} - written
    omitted |= {name for other in steps for name in other.omits}
    omitted |= {name for other in steps for name in other.recomputed if name not in written}
    # What a replaced alignment shared with an earlier one went with it.
    followers = {name for other in steps if other.actions for name in other.subjects}
    omitted |= followers - (written & {*aligned})
    kept = [name for name in dict.fromkeys([*draws, *aligned]) if name not in omitted]
    raw = draws[[name for name in kept if name not in written]].drop_encoding()
    joined = aligned.copy()  # assign would align the variables one by one
    joined.update(raw.drop_vars({*raw.coords} & {*aligned.coords} - {*raw.dims}))
    ledger.groups[aligned_group] = joined[kept]
    for other in steps:
        names = [name for name in other.writes[aligned_group] if name not in omitted]
        ledger.amend(other, writes=other.writes | {aligned_group: names})


def are_rivals(first: Step, second: Step) -> bool:
    return bool({*first.axis} & {*second.axis})


def rivals_error(first: Step, second: Step) -> ValueError:
    shared = {*first.subjects} & {*second.subjects} or {*first.axis} & {*second.axis}
    return ValueError(
        f"Two roles both act on {listing(sorted(shared))}, and their symmetries cannot be removed "
        "one after the other. If they are one symmetry, give one role with all its dims and "
        "linked variables. Otherwise give their axes different names, or keep one of them."
    )
