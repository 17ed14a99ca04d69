"""Tables with a row for each component of a mixture, or for each cluster of a partition."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array, Workers, blocks
from arviz_multimodal.action import Action
from arviz_multimodal.alignment.stored import StoredAlignment
from arviz_multimodal.data.draws import SAMPLE_DIMS, event_dims, flatten
from arviz_multimodal.data.steps import Step
from arviz_multimodal.errors import listing
from arviz_multimodal.reporting._intervals import BLOCK_ENTRIES
from arviz_multimodal.reporting.estimates import Shown
from arviz_multimodal.reporting.frame import (
    cells,
    entry_names,
    index_along,
    others,
    two_levels,
    with_intervals,
)
from arviz_multimodal.reporting.raw_columns import aligned_names
from arviz_multimodal.reporting.result import Result, warn_if_of_other_draws
from arviz_multimodal.symmetry._ways import IMPLYING, in_full, own_axis

MOST_ENTRIES = 36  # for each component; a variable with more is by item, and has its own table
DESCRIPTION = {
    "size": "Size is the number of items in the estimated partition.",
    "certainty": "Certainty is how often, on average, a draw puts an item in its cluster.",
    "intact": "Intact is the share of draws in which the cluster is neither split nor merged.",
    "exemplar": "The exemplar is its most typical item.",
    "presence": "Presence is the share of draws that hold the component, and means are of those.",
    "component": "Component is the aligned one that holds most of its items.",
}


def mixture_of(result: Result, name: str) -> StoredAlignment | None:
    """The relabelling that moved a variable."""
    return next((s for s in result.alignments_of(name) if s.action.takes_all), None)


def fits_in_row(result: Result, action: Action, name: str) -> bool:
    """Not a variable by item, nor one whose columns another role aligns: each has its own table."""
    draws, roles = result.raw, [stored.action for stored in result.alignments_of(name)]
    size = math.prod(draws.sizes[dim] for dim in event_dims(draws[name]))
    has_columns = any(other.dims and not other.takes_all for other in roles)
    return size <= MOST_ENTRIES * action.size(draws) and not has_columns


def component_table(
    shown: Shown, stored: StoredAlignment, only: str | None
) -> tuple[pd.DataFrame, str]:
    """Each component's size and parameters, and sentences for the caption."""
    action, dataset = stored.action, shown.dataset
    labels = [name for name in action.following("labels") if name in dataset]
    names, notes = _parameters(shown, action, only)
    index = index_along(dataset, [*action.within, action.name])
    parts = []
    if labels:
        sizes = cells(shown.summary_of(component_sizes(shown, stored, labels[0])), ["component"])
        parts.append(with_intervals(shown, sizes, index, [_free("size", names)]))
        notes.append(f"Size counts the items that {labels[0]!r} puts in the component.")
    presence = {}
    for name in names:
        draws, own = whole_draws(shown, action, name)
        row_dims = [*action.within, own]
        values = cells(shown.summary_of(draws, shown.result.period(name)), row_dims)
        heads = entry_names(name, draws, others(event_dims(draws), row_dims))
        parts.append(with_intervals(shown, values, index, heads))
        if (held := draws.notnull().any(others(event_dims(draws), row_dims))).mean() < 1:
            presence = {"presence": held.mean("draw").transpose(*row_dims).values.ravel()}
    if presence:
        notes.append(DESCRIPTION["presence"])
    matches = aligned_names(shown, stored)
    facts = presence | ({} if matches is None else {"aligned as": matches.values.ravel()})
    return _joined(pd.DataFrame(facts, index), parts, names), " ".join(notes)


def _parameters(shown: Shown, action: Action, only: str | None) -> tuple[list[str], list[str]]:
    """The variables to show, and a sentence on any that are too large."""
    ways = {name: way for name, way in action.follows.items() if name in shown.dataset}
    names = [name for name, way in ways.items() if way != "labels"]
    if only in names:
        return [str(only)], []
    large = [name for name in names if not fits_in_row(shown.result, action, name)]
    note = f"Each of these has a table of its own, by name: {listing(large)}."
    return [name for name in names if name not in large], [note] if large else []


def _free(head: str, names: Sequence[str]) -> str:
    """Our column makes way for the user's variable of that name."""
    return f"({head})" if head in names else head


def _joined(facts: pd.DataFrame, parts: list[pd.DataFrame], names: list[str]) -> pd.DataFrame:
    if facts.shape[1]:
        parts = [facts.set_axis(two_levels([(_free(h, names), "") for h in facts]), axis=1), *parts]
    return pd.concat(parts, axis=1)


def whole_draws(shown: Shown, action: Action, name: str) -> tuple[xr.DataArray, str]:
    """With any entry that shares or contrasts leave implied, and the dim of the components."""
    draws, way = shown.draws(name), action.follows[name]
    dims, values = ["draw", *event_dims(draws)], draws.values
    axes = [axis for axis, dim in enumerate(dims) if dim in action.dims]
    if way not in IMPLYING:
        return draws, dims[axes[0]]
    if not axes:
        dims, values, axes = [*dims, action.name], values[..., None], [len(dims)]
    axis = own_axis(values.shape, axes)
    values = in_full(way, values, axis, shown.dataset.sizes[action.name])
    coords = {dim: draws[dim] for dim in dims[1:] if dim != dims[axis]}
    coords[dims[axis]] = xr.DataArray(shown.dataset[action.name].values, dims=dims[axis])
    return xr.DataArray(values, coords, dims), dims[axes[0]]


def component_sizes(shown: Shown, stored: StoredAlignment, name: str) -> xr.DataArray:
    """The number of items in each (draw, component), entry after entry of ``within``."""
    action, dataset = stored.action, shown.dataset
    spelling = action.spelling(name, dataset, Workers(1, progressbar=False), stored.base)
    assert spelling is not None
    labels, size = flatten(dataset[name], action.within), dataset.sizes[action.name]
    counts = []
    for part in blocks(len(shown.rows), max(BLOCK_ENTRIES * len(labels) // labels.size, 1)):
        codes = spelling.encode(np.asarray(labels[shown.rows[part]]))
        rows = codes.reshape(len(codes) * action.n_entries, -1)
        counts += [np.bincount(row, minlength=size) for row in rows]
    return xr.DataArray(np.reshape(counts, (len(shown.rows), -1)), dims=["draw", "component"])


def clustered_action(result: Result, name: str) -> Action | None:
    """That of the `clusters` step on a variable, which needs no alignment."""
    steps = (s for s in result.steps if s.summarizer == "clusters" and name in s.subjects)
    return next((Action.restore(step.actions[0]) for step in steps), None)


def cluster_table(shown: Shown, action: Action, only: str | None) -> tuple[pd.DataFrame, str]:
    """Each cluster's description and its own parameters, and sentences for the caption."""
    (labels,) = action.following("labels")
    step = partition_step(shown.result, labels)
    facts = partition_facts(shown.result, step) if step else None
    if facts is None:
        raise ValueError("The result has lost the partition of its clusters. Run clusters again.")
    names, notes = _parameters(shown, action, only)
    parts, dim = [], f"{labels}_cluster"
    for name in names:
        summary = shown.summary(name)
        heads = entry_names(name, summary, others(event_dims(summary["estimate"]), [dim]))
        parts.append(with_intervals(shown, cells(summary, [dim]), facts.index, heads))
    facts = facts.drop(columns=["exemplar", "component"], errors="ignore")
    return _joined(facts, parts, names), " ".join([explained(facts), *notes])


def explained(facts: pd.DataFrame) -> str:
    return " ".join(DESCRIPTION[head] for head in facts if head in DESCRIPTION)


def partition_step(result: Result, name: str) -> Step | None:
    """The estimate of that name, or else the first of that variable."""
    steps = [step for step in result.steps if step.summarizer == "partition"]
    found = [s for s in steps if s.name == name] + [s for s in steps if name in s.subjects]
    return next(iter(found), None)


def partition_facts(result: Result, step: Step) -> pd.DataFrame:
    warn_if_of_other_draws(result.ledger, step)
    group = result.written("partition")
    labels = group[step.name].values.ravel().astype(np.intp)
    facts = sizes_of(labels)
    certainty = group[f"{step.name}_certainty"].transpose(*group[step.name].dims).values.ravel()
    facts["certainty"] = np.bincount(labels, certainty) / facts["size"]
    for head in ("intact", "exemplar", "component"):
        if f"{step.name}_{head}" in group:
            facts[head] = group[f"{step.name}_{head}"].values
    mixture = mixture_of(result, step.subjects[0])
    if "component" in facts and mixture and mixture.base is not None:  # so they are positions
        names = mixture.group.get_index(mixture.action.name)
        facts["component"] = names[facts["component"].to_numpy(int) - mixture.base]
    return facts.set_axis(pd.Index(group[f"{step.name}_cluster"].values, name="cluster"))


def sizes_of(labels: Array) -> pd.DataFrame:
    names, sizes = np.unique(labels, return_counts=True)
    index = pd.Index(names, name="cluster")
    return pd.DataFrame({"size": sizes, "share": sizes / sizes.sum()}, index)


def labels_of_draw(shown: Shown, name: str) -> Array:
    place = divmod(shown.position or 0, shown.dataset.sizes["draw"])
    return shown.dataset[name].isel(dict(zip(SAMPLE_DIMS, place, strict=True))).values
