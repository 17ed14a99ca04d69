"""`reorder`: aligned components, states or factors in the user's order, with the user's names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.action import Action
from arviz_multimodal.alignment.other_groups import DENSITY_GROUPS
from arviz_multimodal.alignment.recomputing import leave_out
from arviz_multimodal.alignment.renaming import Renaming
from arviz_multimodal.alignment.stored import StoredAlignment, stored_alignments
from arviz_multimodal.context import Context, Settings, draws_to_edit
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import flatten, with_sample_dims
from arviz_multimodal.data.ledger import Ledger, steps_of
from arviz_multimodal.data.steps import Step, stamped
from arviz_multimodal.errors import listing
from arviz_multimodal.multimodality.differences import differences
from arviz_multimodal.multimodality.subjects import Subjects
from arviz_multimodal.roles import Allocation, Joint
from arviz_multimodal.roles.base import Results, Role
from arviz_multimodal.symmetry._ways import IMPLYING

RAW_GROUPS = ("representative", "_reweighted")  # results that hold draws as they were sampled


def reorder(
    result: Data, dim: str, by: Any = None, names: Any = None, **settings: Unpack[Settings]
) -> Data:
    """Put aligned components, states, factors or clusters in order, or name them.

    Every stored result follows. The raw draws do not change, and nor do ``representative`` and
    ``posterior_reweighted``, which are raw draws. Aligning again starts afresh.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `relabel`, `align_loadings`, `clusters` or `summarize`.
    dim : str
        A dim that was aligned, or a partition's clusters, such as ``"z_cluster"``.
    by : str, DataArray or list, optional
        A variable, by whose rising mean to order: the mean over draws and any other dims, and
        of a matrix its diagonal. Negate a DataArray for falling order. Or list the present
        labels in the order wanted.
    names : list or dict, optional
        A name for each, in the new order; or for some, by present label. Names stay with their
        components if those are ordered again. Allocations that are numbers remain positions.
    **settings
        ``group``, where several groups of draws were aligned.

    Returns
    -------
    InferenceData or DataTree

    See Also
    --------
    relabel : Takes ``by`` too.
    align_loadings : Takes ``anchors``.

    Notes
    -----
    Deterministics that a model computed again are left out under a new order. To keep them, ask for
    the order in `summarize`, with ``options={"relabel": {"by": ...}}``.

    Examples
    --------
    >>> out = azm.relabel(azm.load_example("galaxies"), "component", allocation="z")
    >>> out = azm.reorder(out, "component", by="w", names=["far", "near", "main"])
    >>> out["posterior_aligned"]["mu"].sel(component="main").mean().values.round()
    np.float64(21.0)
    """
    if by is None and names is None:
        raise ValueError("Give by=, names= or both.")
    sources = [step.source for step in steps_of(result)]
    origin: Any = {key: source[key] for source in sources[:1] for key in ("group", "sample_dims")}
    context = Context(result, settings if settings.get("group") else origin | {**settings})
    draws_to_edit(context)
    ledger = context.ledger
    alignments = stored_alignments(ledger, context.group)
    partitions = {f"{step.name}_cluster": step for step in ledger.find("partition")}
    if stored := next((each for each in alignments if dim in each.action.dims), None):
        _reorder_alignment(context, stored, by, names)
    elif dim in partitions and ledger.outputs(partitions[dim]):
        _reorder_clusters(ledger, partitions[dim], dim, by, names)
    else:
        known = [*(name for each in alignments for name in each.action.dims), *partitions]
        raise ValueError(
            f"Nothing was aligned or clustered along {dim!r}; the dims that were are "
            f"{listing(known)}. Pass the result of relabel, align_loadings or summarize."
        )
    return context.container.rebuild(ledger.groups)


def _reorder_alignment(context: Context, stored: StoredAlignment, by: Any, names: Any) -> None:
    ledger, action, own = context.ledger, stored.action, stored.step
    ledger.refuse_cut(own)
    own.is_ordered, own.is_open = True, False
    labels = stored.group.get_index(action.name)
    reach = action.reach(stored.group)
    if by is not None and not (reach.permutes or reach.mixes):
        raise ValueError(
            f"The model's symmetry does not exchange the entries along {action.name!r}, so they "
            "have an order of their own. They can be given names."
        )
    order = _order(by, action.dims, labels, [ledger.groups[own.aligned_group], stored.group])
    was_named = not labels.equals(context.draws.get_index(action.name))
    dims = [*action.dims, f"{action.name}_bis"]
    renaming = Renaming(dims, order, labels, _names(names, labels, order, was_named), stored.base)
    if (order != np.arange(len(order))).any():
        leave_out(ledger, own, own.recomputed)
    done: set[tuple[str, str]] = set()  # roles that compose write the same variables
    for step in _dependents(ledger, own):
        of_aligned = step.source["group"] == own.aligned_group
        if of_aligned:
            step.fingerprints = {}
        for group, written in step.writes.items():
            if of_aligned or not group.endswith(RAW_GROUPS):
                dataset = ledger.groups[group]
                present = [n for n in written if n in dataset and (group, n) not in done]
                done |= {(group, name) for name in present}
                moved = {n: _followed(dataset[n], group, step, stored, renaming) for n in present}
                dataset = renaming.named(dataset.assign({n: v.variable for n, v in moved.items()}))
                ledger.groups[group] = dataset
    for step in _dependents(ledger, own):
        if step.summarizer == "modes":
            _describe_modes_again(context, step)
    for group in {group for step in _dependents(ledger, own) for group in step.writes}:
        ledger.groups[group] = stamped(ledger.groups[group], ledger.writers(group))


@dataclass(frozen=True)
class _AlreadyAligned(Role):
    """Stands in for any role of a stored result, which may be the user's own."""

    stored: Action

    def action(self, draws: xr.Dataset) -> Action:
        return self.stored

    def comparable(self, context: Results) -> xr.Dataset:
        return context.draws[list(self.stored.follows)]


def _describe_modes_again(context: Context, step: Step) -> None:
    """What sets the modes apart is text, which names the components."""
    groups, name = context.ledger.groups, step.scoped("modes")
    if "entry" not in groups[name].dims or (outputs := context.ledger.outputs(step)) is None:
        return
    draws = with_sample_dims(groups[context.aligned_group])
    roles: list[Role] = [_AlreadyAligned(Action.restore(action)) for action in step.actions]
    roles += map(Allocation, step.partitions)
    moved = Joint(tuple(roles)).variables(draws)
    others = [name for name in step.subjects if name in draws and name not in moved]
    subjects = Subjects(context.on(draws), Joint((*roles, *others)))
    found = differences(subjects, flatten(outputs["modes"]["label"]), outputs["mode_estimates"])
    kept = {n: v.assign_attrs(groups[name][n].attrs) for n, v in found.items()}
    groups[name] = groups[name].drop_dims("entry").assign(kept)


def _dependents(ledger: Ledger, step: Step) -> list[Step]:
    """The step, and all that were made from it. Each comes once."""
    found = {step.key: step}
    for other in ledger.steps.values():
        if step.key in other.needs:
            found |= {each.key: each for each in _dependents(ledger, other)}
    return list(found.values())


def _followed(
    variable: xr.DataArray, group: str, step: Step, stored: StoredAlignment, renaming: Renaming
) -> xr.DataArray:
    name, action = str(variable.name), stored.action
    if name == f"{action.name}_rotation":  # whose rows are the raw columns
        return renaming.columns(variable, unmoved=[action.name])
    holds_draws = group.endswith(("_aligned", "mode_estimates", *RAW_GROUPS))
    holds_draws &= not group.startswith(DENSITY_GROUPS)
    allocations = action.following("labels")
    if step.summarizer == "apply_alignment" and action.takes_all:
        allocations = [*allocations, *step.options["allocation"]]
    if (holds_draws and name in allocations) or (
        step.summarizer == "cluster_components" and step.subjects[0] in allocations
    ):
        return renaming.labels(variable)
    if holds_draws and name in action.following(*IMPLYING):
        return renaming.implying(variable, action.follows[name])
    return renaming.columns(variable)


def _reorder_clusters(ledger: Ledger, partition: Step, dim: str, by: Any, names: Any) -> None:
    groups = {g for step in _dependents(ledger, partition) for g in step.writes}
    along = sorted(group for group in groups if dim in ledger.groups[group].dims)
    labels = ledger.groups[along[0]].get_index(dim)
    dims = [dim, f"{dim}_bis"]
    order = _order(by, dims, labels, [ledger.groups[group] for group in along])
    was_named = not labels.equals(pd.RangeIndex(len(labels)))
    renaming = Renaming(dims, order, labels, _names(names, labels, order, was_named))
    for group in along:
        dataset = ledger.groups[group]
        moved = {name: renaming.columns(variable).variable for name, variable in dataset.items()}
        if group in partition.writes:
            moved[partition.name] = renaming.labels(dataset[partition.name]).variable
        ledger.groups[group] = renaming.named(dataset.assign(moved))
    for ball in (s for s in _dependents(ledger, partition) if s.summarizer == "credible_ball"):
        group, name = ball.scoped("credible_ball"), f"{ball.name}_center"
        center = ledger.groups[partition.scoped("partition")][partition.name]
        ledger.groups[group] = ledger.groups[group].assign(
            {name: ledger.groups[group][name].copy(data=center.values)}
        )


def _order(by: Any, dims: Sequence[str], labels: pd.Index, groups: list[xr.Dataset]) -> Array:
    if by is None:
        return np.arange(len(labels))
    if isinstance(by, str):
        known = {n: v for group in groups for n, v in group.items() if {*v.dims} & {*dims}}
        if by not in known:
            raise ValueError(f"by names {by!r}, but those along {dims[0]!r} are {listing(known)}.")
        by = known[by]
    if isinstance(by, xr.DataArray):
        return np.argsort(_means(by, dims, labels), kind="stable")
    order = labels.get_indexer(list(by)) if np.ndim(by) == 1 else []
    if sorted(order) != list(range(len(labels))):
        raise ValueError(f"by must be a variable, or list each of {listing(labels)} once.")
    return np.asarray(order)


def _means(variable: xr.DataArray, dims: Sequence[str], labels: pd.Index) -> Array:
    """NaN, which sorts last, for a component that is always absent."""
    axes = [axis for axis, dim in enumerate(variable.dims) if dim in dims]
    sizes = {variable.shape[axis] for axis in axes}
    if sizes != {len(labels)} or variable.dtype.kind not in "biuf":
        raise ValueError(f"by must be numbers along {dims[0]!r}, of size {len(labels)}.")
    own = variable.get_index(variable.dims[axes[0]])
    places = own.get_indexer(labels) if {*own} == {*labels} else np.arange(len(labels))
    values = np.moveaxis(variable.values, axes, range(len(axes)))[(places,) * len(axes)]
    return np.ma.masked_invalid(values.reshape(len(labels), -1) * 1.0).mean(axis=1).filled(np.nan)


def _names(names: Any, labels: pd.Index, order: Array, was_named: bool) -> pd.Index:
    if names is None:
        return labels[order] if was_named else labels
    if isinstance(names, Mapping):
        if unknown := [label for label in names if label not in labels]:
            raise ValueError(f"names has {listing(unknown)}, but the labels are {listing(labels)}.")
        names = [names.get(label, label) for label in labels[order]]
    if isinstance(names, str) or np.ndim(names) != 1:
        raise TypeError("names must be a list, or a dict from present labels to names.")
    new = pd.Index(np.array(list(names)))  # of one type, which a file can hold
    if len(new) != len(labels) or not new.is_unique:
        raise ValueError(f"names must be {len(labels)} distinct names; got {listing(new)}.")
    return new
