"""What every aligner ends with, and the aligner that a role has unless it names its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.action import Action
from arviz_multimodal.alignment._cost import ScaledDistance
from arviz_multimodal.alignment._loop import MAX_SWEEPS, Alignment, Problem
from arviz_multimodal.alignment._units import item_units
from arviz_multimodal.alignment.composing import composing, sharing_roles, unclaimed
from arviz_multimodal.alignment.following import (
    Spellings,
    moved_variables,
    read_spellings,
    rescaled,
)
from arviz_multimodal.alignment.omissions import warn_of_omissions
from arviz_multimodal.alignment.stored import labelled_parts
from arviz_multimodal.context import Context, Outputs
from arviz_multimodal.data.absence import read_presence
from arviz_multimodal.data.draws import (
    check_finite,
    event_dims,
    flatten,
    is_sampled,
    labelled,
    per_draw,
)
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.registry import register
from arviz_multimodal.roles.base import Role, advice, complete, unlisted_fix, variables_along
from arviz_multimodal.symmetry._ways import IMPLYING


@register(Role, "align")
@composing
def _align(context: Context, role: Role) -> Outputs:
    """Match the action's first variable to its iterated mean, by squared distance."""
    if (action := complete(role).action(context.draws)) is None:
        return {}
    check_draws(context, action)
    values = as_table(context.draws[action.lead], action.dims)[1]
    cost = ScaledDistance(action.symmetry, item_units(values))
    problem = Problem(cost, [values], values.shape[2], context.workers, context.modes)
    found = problem.solve(context.rng())
    # The most central draw stays as it is, so draws that never switch do not move.
    central = found.transform.rows([found.costs.argmin()])
    found = replace(found, transform=found.transform.compose(central.inverse()))
    return aligned_groups(context, role, action, found, "squared distance")


def as_table(variable: xr.DataArray, dims: Sequence[str]) -> tuple[list[str], Array]:
    """The item dims, and the values as (sample, item, column)."""
    column_dims = [dim for dim in event_dims(variable) if dim in dims]
    if len(column_dims) > 1:
        raise ValueError(
            f"{variable.name!r} has two factor axes, {listing(column_dims)}. The dims must name "
            "the axis being aligned alone (factor_dims), not the items."
        )
    item_dims = [dim for dim in event_dims(variable) if dim not in dims]
    values = flatten(variable, [*item_dims, *column_dims])
    return item_dims, values.reshape(len(values), -1, values.shape[-1] if dims else 1)


def check_draws(context: Context, action: Action, *, absent: bool = False) -> Array | None:
    """Refuse draws that no alignment can use.

    Where columns may be ``absent``, this returns which each draw holds, as `read_presence` does.
    """
    if selected := {*action.dims} & {*context.coords}:
        raise ValueError(
            f"coords selects along {listing(selected)}, but a label means something different in "
            "each raw draw. Align first, then select from the aligned draws."
        )
    only_permutes = action.reach(context.draws).only_permutes
    variables = [context.draws[name] for name in action.following("along", "unsigned", "inverse")]
    for name in action.following(*IMPLYING):
        check_finite(context.draws[name])
    for variable in variables:
        kind = variable.dtype.kind
        if (kind == "f" and not absent) or (kind not in "biuf" and not only_permutes):
            check_finite(variable)
    return read_presence(variables, action.dims) if absent else None


def aligned_groups(
    context: Context,
    role: Role,
    action: Action,
    found: Alignment,
    method: str,
    *,
    spellings: Spellings | None = None,
    parts: Mapping[str, Array] | None = None,
    rescaling: Mapping[str, Array] | None = None,
    present: Array | None = None,
) -> Outputs:
    """The aligned draws and the ``alignment`` group, with warnings of what was left behind.

    ``parts`` are the arrays to store, where they are not those of `Symmetry.store`. ``rescaling``
    gives variables (sample, column) multipliers of their own, to take after the transform.
    ``present`` is what `check_draws` gave.
    """
    draws, transform = context.draws, found.transform
    spellings = spellings or read_spellings(action, draws, context.workers)
    aligned = moved_variables(action, draws, transform, spellings, context.workers)
    aligned |= rescaled(action, aligned, rescaling or {}, context.workers)
    test = context.model.test(role, action) if context.model else None
    computed = (
        [*test.recomputed, *context.model.probe.derived.names]
        if context.model and test and test.action
        else []
    )
    stuck = _leave_out_unlisted(context, action, unlisted_fix(role), computed)
    if unsolved := [name for name in test.stuck if name not in stuck] if test else []:
        warn(f"{listing(unsolved)} cannot follow, so it is left out of {context.aligned_group}.")
        stuck, context.step.omits = [*stuck, *unsolved], [*context.step.omits, *unsolved]
    # A variable that was moved may have a second such axis under another name.
    done = [*stuck, *action.following("labels", *IMPLYING), *([] if action.dims else aligned)]
    done += [name for name in computed if name not in done]
    if context.density and test and test.is_tested:  # which outranks the draws
        done += [n for n in context.density.free if n not in (*action.follows, *done)]
    others = unclaimed(context, draws.assign(aligned).drop_vars(done))
    taken = {dim for later in sharing_roles(context, role)[1] for dim in later.axis(context.whole)}
    context.step.overlooked.update(
        warn_of_omissions(others, action, transform, partial(advice, role), taken)
    )

    stored = labelled_parts(action, parts or action.symmetry.store(transform), draws)
    own = {f"{name}_rescaling": values for name, values in (rescaling or {}).items()}
    stored |= labelled_parts(action, own, draws) if own else {}
    for spelling in filter(None, spellings.values()):
        stored["permutation"].attrs |= {} if spelling.base is None else {"base": spelling.base}
    if present is not None:
        share = transform.unsigned().move(present, [1]).mean(axis=0)
        stored["presence"] = labelled(share, draws, action.name)
    groups = {
        context.aligned_group: xr.Dataset(aligned),
        "alignment": _report(found, action.name, draws, stored),
    }
    for dataset in groups.values():
        for variable in dataset.data_vars.values():
            variable.attrs = variable.attrs | {"method": method}
    return groups


def _leave_out_unlisted(
    context: Context, action: Action, fix: str, computed: list[str]
) -> list[str]:
    """Keep out of the aligned draws what has one of the dims but stays put.

    What the model will give is ``computed``, and needs no warning.
    """
    unlisted = [
        name
        for name in variables_along(context.draws, action.dims)
        if name not in (*action.follows, *action.excluded)
    ]
    for name in (name for name in unlisted if name not in computed):
        reason = fix if is_sampled(context.draws[name]) else "It has no draws to transform."
        warn(
            f"{name!r} has a dim among {listing(action.dims)} but was not transformed, so it is "
            f"left out of {context.aligned_group}. {reason}"
        )
    context.step.omits = list(dict.fromkeys([*context.step.omits, *action.excluded, *unlisted]))
    return [*action.excluded, *unlisted]


def _report(
    found: Alignment, prefix: str, draws: xr.Dataset, parts: dict[str, xr.DataArray]
) -> xr.Dataset:
    """The parts of the transform, and how well it was found."""
    if not found.converged:
        warn(
            f"The alignment of {prefix!r} was still changing after {MAX_SWEEPS} sweeps, so its "
            "columns are poorly separated. Treat summaries of single columns with care."
        )
    variables = parts | {
        "margin": per_draw(found.margins.min(axis=1), draws),
        "objective": xr.DataArray(found.objective, attrs={"sweeps": found.sweeps}),
        "converged": xr.DataArray(found.converged),
    }
    return xr.Dataset({f"{prefix}_{name}": variable for name, variable in variables.items()})
