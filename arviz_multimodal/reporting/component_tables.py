"""Tables with a row for each component of a mixture, or for each cluster of a partition."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array, Workers, blocks
from arviz_multimodal.action import Action
from arviz_multimodal.alignment.stored import StoredAlignment
from arviz_multimodal.data.draws import event_dims, flatten
from arviz_multimodal.data.steps import Step
from arviz_multimodal.reporting._intervals import BLOCK_ENTRIES
from arviz_multimodal.reporting.estimates import Shown, show, warn_of_other_modes
from arviz_multimodal.reporting.frame import (
    Table,
    captioned,
    cells,
    entry_names,
    index_along,
    indexed,
    others,
    two_levels,
    with_intervals,
)
from arviz_multimodal.reporting.plan import Topic
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.shapes import axis_index, transition_axes
from arviz_multimodal.reporting.subsets import Mode, checked_mode, default_source, subset
from arviz_multimodal.reporting.verdict import judge
from arviz_multimodal.reporting.wording import label_text, labels_along
from arviz_multimodal.symmetry._ways import undone

DESCRIPTION = {
    "size": "Size is the number of items in the estimated partition.",
    "certainty": "Certainty is how often, on average, a draw puts an item in its cluster.",
    "intact": "Intact is the share of draws in which the cluster is neither split nor merged.",
    "exemplar": "The exemplar is its most typical item.",
    "presence": "Presence is the share of draws that hold the component, and means are of those.",
    "component": "Component is the aligned one that holds most of its items.",
}
TRANSITION = "{!r} goes from the row's state to the column's."


def component_table(shown: Shown, topic: Topic) -> tuple[pd.DataFrame, str]:
    """Each component's size and parameters, and sentences for the caption."""
    stored, dataset = relabelling_of(shown, topic), shown.dataset
    action, names = stored.action, _parameters(shown, topic)
    index = components = axis_index(dataset, action, topic.kind)
    if action.within:
        groups = (index_along(dataset, [dim]) for dim in action.within)
        index = pd.MultiIndex.from_product([*groups, components])
    parts, notes = [], []
    for name in (n for n in action.following("labels")[:1] if n in dataset and topic.is_whole):
        sizes = cells(shown.summary_of(component_sizes(shown, stored, name)), ["component"])
        parts.append(with_intervals(shown, sizes, index, [own_head("size", names)]))
        notes.append(size_note(name))
    for name in names:
        draws, own = whole_draws(shown, action, name)
        dims, states = event_dims(draws), list(map(label_text, components))
        if transition := transition_axes(dataset[name], action):
            draws, states = draws.copy(), [f"to {state}" for state in states]
            if transition[0] > transition[1]:
                draws.values = draws.values.swapaxes(*(axis + 1 for axis in transition))
            notes.append(TRANSITION.format(name))
        row_dims = [*action.within, own]
        values = cells(shown.summary_of(draws, shown.result.period(name)), row_dims)
        labels = [
            states if dim in action.dims else labels_along(draws, dim)
            for dim in others(dims, row_dims)
        ]
        parts.append(with_intervals(shown, values, index, indexed(name, labels)))
    facts: dict[str, Array] = {}
    if (presence := presence_of(shown, action, names)) is not None:
        facts["presence"] = presence
        notes.append(DESCRIPTION["presence"])
    if (matches := shown.aligned_names(stored)) is not None:
        facts["aligned as"] = matches.values.ravel()
    return _joined(pd.DataFrame(facts, index), parts, names), " ".join(notes)


def relabelling_of(shown: Shown, topic: Topic) -> StoredAlignment:
    assert topic.action is not None
    if (stored := shown.result.relabelling(topic.action)) is None:
        raise ValueError("These components were not aligned. Pass source='clusters', or relabel.")
    return stored


def size_note(labels: str) -> str:
    return f"Size counts the items that {labels!r} puts in the component."


def presence_of(shown: Shown, action: Action, names: Sequence[str]) -> Array | None:
    """The share of draws that hold each component, unless all do."""
    for name in reversed(names):
        draws, own = whole_draws(shown, action, name)
        axes = [draws.dims.index(dim) for dim in ("draw", *action.within, own)]
        values = np.moveaxis(draws.values, axes, range(len(axes)))  # two dims may share a name
        held = ~np.isnan(values.astype(float)).all(axis=tuple(range(len(axes), values.ndim)))
        if not held.all():
            return held.mean(axis=0).ravel()
    return None


def _parameters(shown: Shown, topic: Topic) -> list[str]:
    assert topic.action is not None
    labels = topic.action.following("labels")
    return [name for name in topic.names if name in shown.dataset and name not in labels]


def own_head(head: str, names: Sequence[str]) -> str:
    """Our column makes way for the user's variable of that name."""
    return f"({head})" if head in names else head


def _joined(facts: pd.DataFrame, parts: list[pd.DataFrame], names: list[str]) -> pd.DataFrame:
    if facts.shape[1]:
        heads = two_levels([(own_head(head, names), "") for head in facts])
        parts = [facts.set_axis(heads, axis=1), *parts]
    return pd.concat(parts, axis=1)


def whole_draws(shown: Shown, action: Action, name: str) -> tuple[xr.DataArray, str]:
    """With any entry that shares or contrasts leave implied, and the dim of the components."""
    draws, way = shown.draws(name), action.follows[name]
    dims, values = ["draw", *event_dims(draws)], draws.values
    axes = [axis for axis, dim in enumerate(dims) if dim in action.dims]
    values, axis = undone(way, values, axes, shown.dataset.sizes[action.name])
    if values.shape == draws.shape:
        return draws, dims[axes[0]]
    dims, axes = (dims, axes) if axes else ([*dims, action.name], [axis])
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


def cluster_table(shown: Shown, topic: Topic) -> tuple[pd.DataFrame, str]:
    """Each cluster's description and its own parameters, and sentences for the caption."""
    assert topic.action is not None
    (labels,) = topic.action.following("labels")
    facts = cluster_facts(shown, labels).drop(columns=["exemplar", "component"], errors="ignore")
    names, notes = _parameters(shown, topic), []
    parts, dim = [], f"{labels}_cluster"
    for name in names:
        summary = shown.summary(name)
        heads = entry_names(name, summary, others(event_dims(summary["estimate"]), [dim]))
        parts.append(with_intervals(shown, cells(summary, [dim]), facts.index, heads))
    if shown.result.n_modes > 1 and shown.intact is None:
        notes.append("The partition is that of all the draws, whatever their mode.")
    return _joined(facts, parts, names), " ".join([_explained(facts), *notes])


def cluster_facts(shown: Shown, labels: str) -> pd.DataFrame:
    """A row for each of the clusters whose draws are shown."""
    result = shown.result
    if shown.intact is not None and isinstance(shown.mode, int):
        own = result.partition_in_mode(labels, shown.mode)
        return _described(*own or ()).assign(intact=shown.intact[shown.rows].mean(axis=0))
    if (step := result.partition(labels)) is None:
        raise ValueError("The result has lost the partition of its clusters. Run clusters again.")
    return _estimated(result, step)


def partition_table(result: Result, name: str, source: str | None, mode: Mode) -> Table:
    """The clusters of an allocation: of the estimate, of one of several modes, or of one draw."""
    step, estimates = result.partition(name), result.written("mode_estimates")
    has_estimate = step is not None or name in estimates
    is_one_draw = source is None and step is None and default_source(result) == "representative"
    if source == "representative" or is_one_draw or (source is None and not has_estimate):
        shown = show(result, name, source="representative", mode=mode)
        caption = "The clusters of one draw exactly as sampled (chain {chain}, draw {draw})."
        frame = _described(np.asarray(flatten(result.raw[name])[shown.position]).ravel())
        caption = caption.format(**shown.where)
        return captioned(frame, shown.source, shown.verdict, caption, mode=shown.mode)
    if source not in (None, "clusters") or not has_estimate:
        raise ValueError(
            f"{name!r} holds cluster labels, which have no mean. Its table is that of "
            f"source='clusters', after partition or summarize, or of source='representative'."
        )
    if mode == "all" and result.n_modes > 1:
        raise ValueError("Each mode has clusters of its own, which cannot be pooled. Name one.")
    number = 0 if mode is None or mode == "all" else checked_mode(result, mode)
    verdict = judge(result).verdict
    if own := result.partition_in_mode(name, number):
        if mode is None:
            warn_of_other_modes(result, number)
        verdict = judge(result).verdict_on(subset(result, "aligned", number), [name])
        facts, mode = _described(*own), number
        about = f"the best partition of {name!r} in mode {mode} of {result.n_modes}"
    elif step is None:
        facts, about = _described(estimates[name].values[0].ravel()), f"the partition of {name!r}"
    elif mode is not None and result.n_modes > 1:
        raise ValueError(f"The modes are not those of {name!r}, so it has no partition for each.")
    else:
        facts = _estimated(result, step)
        about = f"the estimated partition of {step.subjects[0]!r} (loss {step.options['loss']!r})"
    caption = f"The clusters of {about}."
    return captioned(facts, "clusters", verdict, caption, _explained(facts), mode=mode)


def _explained(facts: pd.DataFrame) -> str:
    return " ".join(DESCRIPTION[head] for head in facts if head in DESCRIPTION)


def _estimated(result: Result, step: Step) -> pd.DataFrame:
    result.refuse_other_draws(step)
    group = result.written("partition")
    certainty = group[f"{step.name}_certainty"].transpose(*group[step.name].dims)
    facts = _described(group[step.name].values.ravel(), certainty.values.ravel())
    for head in ("intact", "exemplar", "component"):
        if f"{step.name}_{head}" in group:
            facts[head] = group[f"{step.name}_{head}"].values
    mixture = result.mixture_of(step.subjects[0])
    stored = mixture and result.relabelling(mixture)
    if "component" in facts and stored and stored.base is not None:  # so they are positions
        names = stored.group.get_index(stored.action.name)
        facts["component"] = names[facts["component"].to_numpy(int) - stored.base]
    return facts.set_axis(pd.Index(group[f"{step.name}_cluster"].values, name="cluster"))


def _described(labels: Array, certainty: Array | None = None) -> pd.DataFrame:
    """Of each item's cluster, and of how often a draw puts it there."""
    names, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    facts = {"size": sizes, "share": sizes / sizes.sum()}
    if certainty is not None:
        facts["certainty"] = np.bincount(codes, certainty) / sizes
    return pd.DataFrame(facts, pd.Index(names, name="cluster"))
