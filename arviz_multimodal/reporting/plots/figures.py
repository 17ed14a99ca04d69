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
from arviz_multimodal.reporting.component_tables import fits_in_row
from arviz_multimodal.reporting.estimates import called_for
from arviz_multimodal.reporting.plots.components import mixture_action, plot_components
from arviz_multimodal.reporting.plots.loadings import plain_subjects, plot_loadings
from arviz_multimodal.reporting.plots.membership import plot_membership
from arviz_multimodal.reporting.plots.modes import plot_modes
from arviz_multimodal.reporting.plots.n_clusters import count_in_draws, plot_n_clusters
from arviz_multimodal.reporting.plots.positions import plot_positions
from arviz_multimodal.reporting.plots.psm import plot_psm
from arviz_multimodal.reporting.plots.reading import actions_in
from arviz_multimodal.reporting.plots.shares import stored_shares
from arviz_multimodal.reporting.plots.trace import plot_aligned_trace
from arviz_multimodal.reporting.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CAPTIONS = {
    "modes": "The modes that are left once symmetry is removed: where their draws lie, and each "
    "one's share of the draws beside its posterior mass.",
    "components": "The parameters of each component or cluster along {}.",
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
    for each in _planned(Result(data), resolve_prob(prob)):
        seen[each.name] += 1
        number = seen[each.name]
        found.append(replace(each, name=f"{each.name}_{number}") if number > 1 else each)
    return found


def _planned(result: Result, prob: float) -> Iterator[Planned]:
    def plan(plot: Callable[..., Any], about: str, *arguments: Any, **options: Any) -> Planned:
        name = plot.__name__.removeprefix("plot_")
        call = partial(plot, result.data, *arguments, **options)
        return Planned(name, CAPTIONS[name].format(about), call)

    def as_its_table(name: str) -> dict[str, Any]:
        needs_mode = result.n_modes > 1 and called_for(result, name) != "reweighted"
        return {"prob": prob, "mode": 0 if needs_mode else None}

    label = result.written("modes").get("label")
    if label is not None and (label.any() or result.written("orientations")):
        yield plan(plot_modes, "")
    shares = dict(stored_shares(result))
    actions = {action.name: action for action in actions_in(result) if _is_used(result, action)}
    for action in actions.values():
        lead = action.lead
        if {*(names := _parameters(result, action))} - {*shares}:
            chosen = None if action.name == mixture_action(result).name else names
            yield plan(plot_components, action.name, chosen, **as_its_table(names[0]))
        elif lead in (*shares, *action.following("labels")) or result.period(lead):
            continue
        elif action.reach(result.raw).shifts and event_dims(result.raw[lead]):
            yield plan(plot_positions, lead, lead, **as_its_table(lead))
        elif event_dims(result.raw[lead]) and action.follows[lead] in ("along", "inverse"):
            yield plan(plot_loadings, lead, lead, **as_its_table(lead))
    if result.step("representative") or result.made("reweighted"):
        for name in plain_subjects(result)[:1]:
            yield plan(plot_loadings, name, name, **as_its_table(name))
    for name in shares:
        yield plan(plot_membership, name, name)
    partitions = [step.name for step in result.steps if step.summarizer == "partition"]
    ragged = [a.following("along")[0] for a in actions.values() if _is_ragged(result, a)]
    has_draws = result.raw.sizes["draw"] > 1  # and not one estimate from each run
    for name in partitions or ragged:
        if has_draws and np.ptp(count_in_draws(result, name)[0].values):
            yield plan(plot_n_clusters, name, name)
    for name in partitions:
        yield plan(plot_psm, name, name)
    if result.alignments and (has_draws or not shares):
        yield plan(plot_aligned_trace, "")


def _is_used(result: Result, action: Action) -> bool:
    return bool(result.alignments_of(action.lead)) or action.lead in result.made("clusters")


def _is_ragged(result: Result, action: Action) -> bool:
    return not action.within and f"{action.name}_presence" in result.written("alignment")


def _parameters(result: Result, action: Action) -> list[str]:
    """Of a mixture, those that are not by item."""
    names = [name for name, way in action.follows.items() if way != "labels"]
    return [name for name in names if action.takes_all and fits_in_row(result, action, name)]
