"""Aligning after other roles, and each entry of ``within`` on its own.

An aligner sees neither: `composing` hands it one entry's draws, as earlier roles left them.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np
import xarray as xr

from arviz_multimodal.action import Action
from arviz_multimodal.alignment.following import read_spellings
from arviz_multimodal.alignment.stored import stored_alignments
from arviz_multimodal.context import Context, Outputs
from arviz_multimodal.data.draws import SAMPLE_DIMS, is_sampled, labelled
from arviz_multimodal.data.steps import Step
from arviz_multimodal.errors import listing, noting_warnings, warn
from arviz_multimodal.invariants import invariants
from arviz_multimodal.model._support import Interval, as_support
from arviz_multimodal.model.invariance import Probe
from arviz_multimodal.overlay import are_rivals
from arviz_multimodal.registry import closing
from arviz_multimodal.roles.base import Role, actions_of, complete, in_order, only_partitions

Aligner = Callable[..., Outputs]

# Matching one draw takes memory as the square of the axis and time as its cube, and cannot be
# interrupted. At these sizes it takes up to about a second.
MOST_MATCHED, MOST_ROTATED = 1000, 200
SAME_PERIOD = 1e-3  # so that 6.28 passes for 2π


def composing(aligner: Aligner) -> Aligner:
    """Let an aligner of one transform per draw follow other roles, and serve ``within``."""

    @wraps(aligner)
    def composed(context: Context, role: Role, **options: Any) -> Outputs:
        if (action := complete(role).action(context.draws)) is None:
            return aligner(context, role, **options)
        _refuse_long_axis(action, context.draws)
        context = context.on(after_earlier_roles(context, role, action, **options))
        if action.within:
            return _each_entry(aligner, context, role, action, options)
        return aligner(context, role, **options)

    return composed


def _refuse_long_axis(action: Action, draws: xr.Dataset) -> None:
    if not action.dims:
        return
    size = draws.sizes[action.dims[0]]
    reach = action.symmetry.reach(size)
    verb, most = ("rotated", MOST_ROTATED) if reach.mixes else ("matched", MOST_MATCHED)
    if size > most and (reach.permutes or reach.flips or reach.mixes):
        raise ValueError(
            f"{listing(action.dims)} has {size:,} entries, and at most {most:,} can be {verb}. "
            "Check that it is the axis of the components or factors, and not that of the items."
        )


@closing
def _record_tests(context: Context) -> None:
    """Note on the roles' alignments what the model showed."""
    for role, action in actions_of_call(context) if context.model else ():
        assert context.model is not None
        test = context.model.test(role, action)
        for step in context.ledger.alignments(context.group):
            if test.action and step.role == role.record():
                said = step.warnings | ({test.doubt: test.code} if test.doubt else {})
                context.ledger.amend(step, tested=test.is_tested, copies=test.copies, warnings=said)
                context.ledger.amend(step, scales=_scales(context.model.probe, action))
                context.ledger.amend(step, seams=_seams(context.model.probe, step))


def _seams(probe: Probe, step: Step) -> list[float] | None:
    """The lower bounds of a free angle, if its upper bounds lie one period further."""
    if step.kind != "periodic" or step.subjects[0] not in probe.density.free:
        return None
    support = as_support(probe.density.support[step.subjects[0]])
    if not isinstance(support, Interval):
        return []
    lower, upper = np.broadcast_arrays(support.lower, support.upper)
    return np.unique(
        lower[np.isclose(upper - lower, step.role["period"], rtol=SAME_PERIOD)]
    ).tolist()


def _scales(probe: Probe, action: Action) -> list[str]:
    """What has one number for each column, and reaches the likelihood apart from the lead."""
    free = (name for name in action.following("unsigned") if name in probe.density.free)
    return [
        name
        for name in free
        if probe.point[name].ndim == 2 + len(action.within) and probe.matters(name)
        if name not in probe.views.parents.get(action.lead, ())
    ]


def actions_of_call(context: Context) -> list[tuple[Role, Action]]:
    return [pair for role in context.roles for pair in actions_of(role, context.draws)]


def sharing_roles(context: Context, role: Role) -> tuple[list[Role], list[Role]]:
    """The call's roles that also move some of a role's variables: before it, and after it."""
    draws, roles = context.whole, in_order(context.roles)
    records, own = [other.record() for other in roles], complete(role).record()
    if own not in records or len(roles) == 1:
        return [], []
    names, position = {*role.variables(draws)}, records.index(own)
    sharing = [
        (place, other)
        for place, other in enumerate(roles)
        if records[place] != own and other.action(draws) and names & {*other.variables(draws)}
    ]
    return [r for p, r in sharing if p < position], [r for p, r in sharing if p > position]


def unclaimed(context: Context, draws: xr.Dataset) -> xr.Dataset:
    """Without the variables that other roles, of this call or an earlier one, account for.

    Those of the alignments that the running one builds on stay, as they may follow both.
    """
    step, steps = context.step, context.ledger.alignments(context.group)
    earlier = [other.role for other in steps if other.key in step.needs]
    others = [o for o in steps if not are_rivals(o, step) and o.role not in earlier]
    claimed = {name for other in others for name in other.subjects}
    for role in context.roles:
        if complete(role).record() not in earlier and not only_partitions(role, context.whole):
            claimed |= {*role.variables(context.whole)}
    return draws.drop_vars(claimed - {*step.subjects}, errors="ignore")


def _earlier_alignments(context: Context, role: Role) -> list[Step]:
    """Those that move some of the running one's variables before it does, made if need be."""
    step, ledger, (before, after) = context.step, context.ledger, sharing_roles(context, role)
    later = [other.record() for other in after]
    ledger.drop(
        other.key
        for other in ledger.alignments(context.group)
        if other.role in later or (are_rivals(other, step) and other.key not in context.calls)
    )
    for other in before:
        if other.record() not in [done.role for done in ledger.alignments(context.group)]:
            context.apply(other, other.aligner)
    found = [
        other
        for other in ledger.alignments(context.group)
        if other.actions and {*other.subjects} & {*step.subjects} and other.source == step.source
        if not are_rivals(other, step)
    ]
    context.depend_on(found)
    return found


def invariant_draws(context: Context, role: Role) -> xr.Dataset:
    """The draws, where each variable that a later role has yet to align is free of that symmetry.

    One that says nothing without its alignment is left out.
    """
    draws, dims = context.draws, complete(role).axis(context.draws)
    found: dict[str, xr.DataArray | None] = {}
    for later in sharing_roles(context, role)[1]:
        for name in {*later.variables(draws)} & {*role.variables(draws)}:
            found[name] = (
                None if name in found else invariants(later.action(draws), draws, name, dims)
            )
    return draws.drop_vars(found).assign({n: v for n, v in found.items() if v is not None})


def after_earlier_roles(
    context: Context, role: Role, action: Action, /, **options: Any
) -> xr.Dataset:
    """The draws that a role starts from, once it is known not to contradict the others.

    They are made again from the stored transforms, since a rerun takes shared variables away.
    """
    for later in sharing_roles(context, role)[1]:
        _check_order(action, later.action(context.draws), context.draws)
    steps, draws = _earlier_alignments(context, role), context.draws
    for stored in stored_alignments(context.ledger, context.group) if steps else ():
        if stored.step not in steps:
            continue
        _check_order(stored.action, action, draws)
        if action.lead in stored.step.omits and not action.takes_all:
            raise ValueError(
                f"The alignment along {listing(stored.action.dims)} leaves {action.lead!r} out, so "
                "no later role can align it. Do not exclude it from the first role."
            )
        for name, value in options.items():
            is_draws = isinstance(value, xr.DataArray) and is_sampled(value)
            if is_draws and (shared := {*value.dims} & {*stored.action.dims}):
                raise ValueError(
                    f"{name} has the raw labels along {listing(shared)}, which an earlier role has "
                    f"changed. Add it to {context.group!r}, and pass its name."
                )
        given = (a for other, a in actions_of_call(context) if other.record() == stored.step.role)
        draws = stored.applied(draws, context.workers, next(given, stored.action).views)
    return draws


def _check_order(first: Action, second: Action | None, draws: xr.Dataset) -> None:
    if second is None or {*first.dims} & {*second.dims}:
        return  # rivals, of which `Context` speaks
    if first.following("flipped") and (second.following("flipped") or second.reach(draws).shifts):
        return  # its aligner allows for later flips, and for angles
    shared = listing(name for name in first.follows if name in second.follows)
    before, after = first.reach(draws), second.reach(draws)
    needs_second = first.lead in second.follows and not first.takes_all
    if needs_second or {*first.within} & {*second.dims}:
        if second.takes_all:
            raise ValueError(
                f"{first.lead!r} is aligned before its labels along {listing(second.dims)}, which "
                "still switch then. Roles compose in the order given: start from the raw draws, "
                "and give Components first, or both in one call if the other is Periodic."
            )
    elif not (before.shifts or after.shifts) or before.only_permutes or after.only_permutes:
        return
    raise ValueError(
        f"Two roles both act on {shared}, and neither can be removed while the other is there: a "
        f"{first.symmetry.name} and a {second.symmetry.name}. If they are one symmetry, give one "
        "role with all its dims and linked variables. Otherwise keep the one that the model has."
    )


def _each_entry(
    aligner: Aligner, context: Context, role: Role, action: Action, options: dict[str, Any]
) -> Outputs:
    draws, within = context.draws, action.within
    # An entry that uses few labels could not tell from where they count.
    for name, spelling in read_spellings(
        action, draws, context.workers, options.get("base")
    ).items():
        if spelling and spelling.base is not None:
            draws = draws.assign({name: draws[name].assign_attrs(first_label=spelling.base)})
    indexed = draws.assign_coords({dim: draws[dim] for dim in within})
    shape = [draws.sizes[dim] for dim in within]
    outputs, places = [], defaultdict(list)
    for position in context.workers.progress(list(np.ndindex(*shape)), "Aligning each entry"):
        entry = indexed.isel(dict(zip(within, position, strict=True)))
        labels = {dim: entry[dim].values[()] for dim in within}
        noted: dict[str, str] = {}
        with noting_warnings(noted, hold=True):
            outputs.append(aligner(context.on(entry, labels), role, **options))
        for said in noted.items():
            places[said].append(", ".join(map(str, labels.values())))
    for (message, code), where in places.items():
        place = "" if len(where) == len(outputs) else f"In {', '.join(within)} {listing(where)}: "
        warn(place + message, code)
    return {
        group: _stacked([each[group] for each in outputs], context, within, group != "alignment")
        for group in outputs[0]
    }


def _stacked(
    entries: Sequence[xr.Dataset], context: Context, within: Sequence[str], like_raw: bool
) -> xr.Dataset:
    """The entries' variables along ``within``: where the raw ones have it, or after the draws."""
    draws, found = context.draws, {}
    for name, first in {n: v for entry in entries for n, v in entry.items()}.items():
        # Only an entry with absent columns reports their presence.
        parts = [entry[name] if name in entry else xr.ones_like(first) for entry in entries]
        values = np.stack([part.data for part in parts])
        values = values.reshape(*(draws.sizes[dim] for dim in within), *first.shape)
        attrs = {key: _one_or_all([part.attrs.get(key) for part in parts]) for key in first.attrs}
        if like_raw:
            places = [draws[name].dims.index(dim) for dim in within]
            values = np.moveaxis(values, range(len(within)), places)
            found[name] = draws[name].copy(deep=False, data=values).assign_attrs(attrs)
            continue
        n_leading = len({*first.dims} & {*SAMPLE_DIMS})
        dims = [*first.dims[:n_leading], *within, *first.dims[n_leading:]]
        values = np.moveaxis(values, range(len(within)), [dims.index(dim) for dim in within])
        own = {dim: first[dim].values for dim in first.indexes if dim not in draws.coords}
        found[name] = (
            labelled(values, draws, *map(str, dims)).assign_coords(own).assign_attrs(attrs)
        )
    return xr.Dataset(found)


def _one_or_all(values: list[Any]) -> Any:
    return values[0] if len({*map(repr, values)}) == 1 else values
