"""`figures_for`: the figures that a result calls for, for the report and the command line."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from arviz_multimodal.action import Action
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import event_dims
from arviz_multimodal.data.probability import resolve_prob
from arviz_multimodal.reporting.plan import Topic, plan, views
from arviz_multimodal.reporting.plots.components import mixture_action, plot_components
from arviz_multimodal.reporting.plots.loadings import plain_subjects, plot_loadings
from arviz_multimodal.reporting.plots.membership import plot_membership
from arviz_multimodal.reporting.plots.mode_panels import orientation_rows
from arviz_multimodal.reporting.plots.modes import plot_drift, plot_modes, plot_orientations
from arviz_multimodal.reporting.plots.n_clusters import count_in_draws, plot_n_clusters
from arviz_multimodal.reporting.plots.naming import axis_title
from arviz_multimodal.reporting.plots.positions import plot_positions
from arviz_multimodal.reporting.plots.psm import plot_psm
from arviz_multimodal.reporting.plots.shares import stored_shares
from arviz_multimodal.reporting.plots.trace import plot_aligned_trace, traced_names
from arviz_multimodal.reporting.plots.variables import drawn_variables
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.subsets import default_source, subset

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PARTNERS = 2  # difficulties and abilities, beside discriminations
CAPTIONS = {
    "modes": "The modes that are left once symmetry is removed: where their draws lie, and each "
    "one's share of the draws beside its posterior mass.",
    "orientations": "The orders and signs that the prior tells apart: each one's share of the "
    "draws beside its posterior mass.",
    "drift": "The draws of the one mode, and those that never settled in it.",
    "components": "The parameters of each {}.",
    "loadings": "The entries of {}.",
    "positions": "The points of {}. Only their distances mean anything.",
    "membership": "Each item's shares of the components, from {}.",
    "n_clusters": "How many clusters, components or factors the draws of {} hold.",
    "psm": "How often each pair of items shares a cluster in {}, with the estimate outlined.",
    "aligned_trace": "The draws as sampled and as aligned, chain after chain.",
}


@dataclass(frozen=True)
class Planned:
    """A figure that is not drawn yet."""

    name: str  # unique, and safe as a file's name
    caption: str  # plain text, with the user's names in it
    plot: Callable[[], Any]

    def draw(self) -> Figure:
        """A new figure, which the caller closes."""
        return np.ravel(self.plot())[0].figure


def figures_for(data: Data, prob: float | None = None) -> list[Planned]:
    """The most telling first. Of several modes, estimates are those of mode 0, and say so."""
    seen: Counter[str] = Counter()
    found = []
    for each in _planned(Result.open(data), resolve_prob(prob)):
        seen[each.name] += 1
        number = seen[each.name]
        found.append(replace(each, name=f"{each.name}_{number}") if number > 1 else each)
    return found


def _planned(result: Result, prob: float) -> Iterator[Planned]:
    def figure(plot: Callable[..., Any], about: str, *arguments: Any, **options: Any) -> Planned:
        name = plot.__name__.removeprefix("plot_")
        call = partial(plot, result, *arguments, **options)
        return Planned(name, CAPTIONS[name].format(about), call)

    def as_its_table(topic: Topic) -> dict[str, Any]:
        return {"prob": prob, "mode": views(result, topic)[0][1]}

    if result.n_modes > 1:
        yield figure(plot_modes, "")
    elif result.modes:
        if orientation_rows(result):
            yield figure(plot_orientations, "")
        if result.modes.n_unsettled:
            yield figure(plot_drift, "")
    shares, drawn = dict(stored_shares(result)), set()
    for topic in plan(result):
        action, name = topic.action, topic.name
        if not (action and topic.is_chief) or action.name in drawn or {*topic.names} <= {*shares}:
            continue
        if name in result.allocations or topic.kind == "periodic" or not _has_draws(result, topic):
            continue
        drawn.add(action.name)
        name = name if name in action.follows else action.lead  # of a recomputed Deterministic
        if topic.layout == "components":
            is_by_cluster = views(result, topic)[0][0] == "clusters"
            about = "cluster" if is_by_cluster else axis_title(result, action)
            chosen = None if action.name == mixture_action(result).name else topic.names
            yield figure(plot_components, about, chosen, **as_its_table(topic))
        elif topic.layout == "weights":
            about = axis_title(result, action)
            yield figure(plot_components, about, topic.names, **as_its_table(topic))
        elif event_dims(result.raw[name]) and action.reach(result.raw).shifts:
            yield figure(plot_positions, name, name, **as_its_table(topic))
        elif event_dims(result.raw[name]) and action.follows[name] in ("along", "inverse"):
            for each in _with_partners(result, action, name):
                yield figure(plot_loadings, each, each, **as_its_table(Topic("items", (each,))))
    has_role = result.aligning or result.allocations
    if not has_role and (result.representative or result.made("reweighted")):
        named = [
            t for t in plan(result) if t.layout == "items" and t.name in plain_subjects(result)
        ]
        for topic in (topic for topic in named[:1] if _has_draws(result, topic)):
            yield figure(plot_loadings, topic.name, topic.name, **as_its_table(topic))
    for name in shares:
        yield figure(plot_membership, name, name)
    partitions = [step.name for step in result.partitions]
    ragged = [a.following("along")[0] for _, a in result.roles if _is_ragged(result, a)]
    has_chains = result.raw.sizes["draw"] > 1  # and not one estimate from each run
    for name in partitions or ragged:
        if has_chains and np.ptp(count_in_draws(result, name)[0].values):
            yield figure(plot_n_clusters, name, name)
    for name in partitions:
        yield figure(plot_psm, name, name)
    if result.alignments and (has_chains or not shares):
        is_by_cluster = default_source(result, *result.made("clusters")) == "clusters"
        source = "clusters" if is_by_cluster else "aligned"
        names, moved = traced_names(result, source), result.made(source)
        if not all(moved[n].variable.equals(result.raw[n].variable) for n in names):
            yield figure(plot_aligned_trace, "", source=source)


def _with_partners(result: Result, action: Action, lead: str) -> list[str]:
    """And a factorization's other matrix, or what goes with a single factor, as ideal points do."""
    ways = ("inverse",) if action.size(result.raw) > 1 else ("along", "inverse")
    others = [n for n in action.following(*ways) if n != lead and n in result.made("aligned")]
    arrays = [name for name in drawn_variables(result, others) if event_dims(result.raw[name])]
    return [lead, *arrays[:MOST_PARTNERS]]


def _has_draws(result: Result, topic: Topic) -> bool:
    """A selection of chains may have taken those that a figure needs. Its table then says so."""
    source, mode = views(result, topic)[0]
    try:
        subset(result, source, mode)
    except ValueError:
        return False
    return source != "clusters" or not any(map(result.is_of_other_draws, result.partitions))


def _is_ragged(result: Result, action: Action) -> bool:
    return not action.within and f"{action.name}_presence" in result.written("alignment")
