"""`apply_alignment`: a stored alignment, carried to another group with the same draws."""

from dataclasses import replace
from functools import partial
from typing import Any

import xarray as xr

from arviz_multimodal.action import Action
from arviz_multimodal.alignment.following import moved_variables, rescaled
from arviz_multimodal.alignment.omissions import warn_of_omissions
from arviz_multimodal.alignment.stored import StoredAlignment, stored_alignments
from arviz_multimodal.context import Context, Outputs, Settings
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    Names,
    as_names,
    get_variable,
    select,
    with_sample_dims,
)
from arviz_multimodal.data.label_spelling import read_spelling
from arviz_multimodal.data.steps import is_result
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.roles.base import Role, variables_along
from arviz_multimodal.symmetry._ways import IMPLYING

ARGUMENTS = {"labels": "allocation", "along": "linked", "unsigned": "unsigned"}  # by way
DENSITY_GROUPS = ("log_prior", "log_likelihood")


class _NoSubject(Role):
    """What the step is recorded under, since it moves no variable of the aligned group."""

    def variables(self, draws: xr.Dataset) -> list[str]:
        return []

    def record(self) -> dict[str, Any]:
        return {"type": "Joint", "subjects": []}


def apply_alignment(
    result: Data,
    group: str,
    *,
    allocation: Names = (),
    linked: Names = (),
    unsigned: Names = (),
    n_jobs: int | None = None,
    progressbar: bool = True,
) -> Data:
    """Carry the stored alignments to another group that has the same draws.

    Variables move as those of the same name did, and any with a component dim are permuted. Log
    densities are only ever permuted: they have no sign, and are left out after a rotation.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `relabel`, `align_loadings` or `summarize`.
    group : str
        Such as ``"log_prior"`` or ``"posterior_predictive"``.
    allocation, linked, unsigned : str or list of str, optional
        Further variables of that group: component labels, and those that follow the factors.
    n_jobs, progressbar
        As for every function.

    Returns
    -------
    InferenceData or DataTree
        With a group ``<group>_aligned``.

    See Also
    --------
    summarize : Stores the alignments.
    reorder : Changes their order or names.

    Examples
    --------
    >>> out = azm.relabel(azm.load_example("galaxies"), "component", allocation="z")
    >>> azm.apply_alignment(out, "log_prior")["log_prior_aligned"]["mu"].dims
    ('chain', 'draw', 'component')
    """
    opened = Context(result, {"group": group})
    opened.ledger.refuse_replaced()
    steps = opened.ledger.alignments()
    source = steps[0].source["group"] if steps else None
    if not steps or len(stored_alignments(opened.ledger, source)) < len(
        opened.ledger.alignments(source)
    ):
        raise ValueError(
            "There is no stored transform to apply. Pass the whole result of relabel, "
            "align_loadings or summarize; a role with no action stores none."
        )
    if group == steps[0].source["group"] or is_result(opened.ledger.groups[group]):
        raise ValueError(
            f"{group!r} is already aligned, or is itself a result. Name another group."
        )
    if group.startswith(("prior", "warmup")) and not steps[0].source["group"].startswith(group[:5]):
        raise ValueError(f"{group!r} holds other draws than those aligned. Align it on its own.")
    settings = Settings(
        group=source,
        sample_dims=steps[0].source["sample_dims"],
        n_jobs=n_jobs,
        progressbar=progressbar,
    )
    context = Context(result, settings)
    extra = {"allocation": allocation, "linked": linked, "unsigned": unsigned}
    options = {"name": group} | {option: as_names(names) for option, names in extra.items()}
    context.record(_NoSubject(), "apply_alignment", _apply_alignment, options)
    return context.result()


def _apply_alignment(context: Context, role: Role, *, name: str, **extra: tuple) -> Outputs:
    alignments = stored_alignments(context.ledger, context.group)
    context.depend_on(stored.step for stored in alignments)
    draws = with_sample_dims(context.groups[name], context.sample_dims)
    if not all(draws.indexes[dim].equals(context.draws.indexes[dim]) for dim in SAMPLE_DIMS):
        raise ValueError(
            f"{name!r} has other chains or draws than {context.group!r}. A transform belongs to "
            "one draw, so the two must match exactly."
        )
    aligned_draws = {dim: alignments[0].group.indexes[dim] for dim in SAMPLE_DIMS}
    draws = select(
        draws, {d: i.values for d, i in aligned_draws.items() if not i.equals(draws.indexes[d])}
    )
    for way, argument in ARGUMENTS.items():
        if extra[argument] and sum(_takes(stored, way) for stored in alignments) != 1:
            kind = "Components" if way == "labels" else "Loadings"
            raise ValueError(f"{argument}= needs exactly one stored alignment of {kind}.")
        for variable in extra[argument]:
            get_variable(draws, variable)
    for stored in alignments:
        context.ledger.refuse_cut(stored.step)
        draws = _in_stored_order(draws, context.draws, stored.action, name)
    for stored in alignments:
        further = {n: w for w, arg in ARGUMENTS.items() for n in extra[arg] if _takes(stored, w)}
        if f"{stored.action.name}_correlation" in stored.group:  # oblique, so scores take the dual
            further |= dict.fromkeys({*extra["linked"]} - {stored.action.lead}, "inverse")
        draws = _follow(context, stored, draws, further, name in DENSITY_GROUPS)
    return {f"{name}_aligned": draws.drop_attrs(deep=False)}


def _takes(stored: StoredAlignment, way: str) -> bool:
    """Whether further variables could follow this alignment in that way."""
    if way == "labels":
        return stored.action.reach(stored.group).only_permutes
    reach = stored.action.reach(stored.group)
    return not stored.action.takes_all and (reach.permutes or reach.flips)


def _in_stored_order(draws: xr.Dataset, raw: xr.Dataset, action: Action, name: str) -> xr.Dataset:
    """A transform moves positions, so the group's columns must stand as the raw draws' do."""
    moves = {*action.dims} & {*draws.dims} or {*action.follows} & {*draws}
    for dim in {*action.dims, *action.within} & {*draws.dims} & {*raw.dims} if moves else ():
        own, wanted = draws.get_index(dim), raw.get_index(dim)
        if len(own) != len(wanted):
            raise ValueError(f"The group must have size {len(wanted)} along {dim!r}.")
        if own.equals(wanted):
            continue
        if own.is_unique and {*own} == {*wanted}:
            draws = draws.isel({dim: own.get_indexer(wanted)})
        elif not any(list(index) == list(range(len(index))) for index in (own, wanted)):
            raise ValueError(
                f"Along {dim!r}, {name!r} has the labels {listing(own)}, but the draws that were "
                f"aligned have {listing(wanted)}. Give it the same ones."
            )
    return draws


def _follow(
    context: Context,
    stored: StoredAlignment,
    draws: xr.Dataset,
    further: dict[str, str],
    densities: bool,
) -> xr.Dataset:
    """The group after one stored alignment."""
    action, transform, workers = stored.action, stored.by_entry, context.workers
    on_axis = variables_along(draws, action.dims)
    named = {**action.follows, **further}
    # Shares and contrasts may lie along a dim that is one short, which nothing else can follow.
    short = [dim for dim in action.dims if draws.sizes.get(dim, transform.size) != transform.size]
    whole = [name for name in on_axis if name not in variables_along(draws, short)]
    if densities:
        whole = [name for name in whole if name not in action.following(*IMPLYING)]
        named = {} if action.reach(stored.group).mixes else dict.fromkeys(whole, "unsigned")
    elif action.takes_all:
        named = dict.fromkeys(whole, "along") | named
    follows = {
        name: way
        for name, way in named.items()
        if name in draws and name not in action.excluded and action.can_follow(draws[name], way)
        if way != "flipped"
    }
    spellings = {
        name: read_spelling(draws[name], context.draws[action.name], stored.base, workers)
        for name, way in follows.items()
        if way == "labels"
    }
    if follows:
        own = replace(action, follows=follows)
        moved = moved_variables(own, draws, transform, spellings, workers)
        draws = draws.assign(
            moved | rescaled(own, moved, {} if densities else stored.rescaling, workers)
        )
    expected = () if action.takes_all else {*named} & {*draws}
    if stuck := {*on_axis, *expected} - {*follows, *action.excluded}:
        warn(
            f"{listing(sorted(stuck))} cannot follow the alignment along {listing(action.dims)}, "
            "so it is left out. If it is not a log density, list it in linked or unsigned."
        )
    draws = draws.drop_vars([*stuck, *action.excluded], errors="ignore")
    if not densities and not action.within:
        warn_of_omissions(
            draws.drop_vars(list(follows)), action, transform, partial(_advice, action)
        )
    return stored.with_names(draws, context.draws, list(spellings))


def _advice(action: Action, name: str, way: str, dims: tuple[str, ...]) -> str:
    if way in IMPLYING:
        return f"give it the name that the role lists in {way}"
    fixes = [f"rename {listing(dims)} to {action.name!r}"] if dims else []
    if way == "labels" or not action.takes_all:
        fixes.append(f"pass {ARGUMENTS[way]}={name!r}")
    return " and ".join(fixes)
