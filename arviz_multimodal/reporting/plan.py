"""What a result has to show, most telling first: one plan for tables, figures and the report."""

import math
from dataclasses import dataclass
from typing import Literal

from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import event_dims, get_variable
from arviz_multimodal.multimodality.subjects import numeric_variables
from arviz_multimodal.reporting.result import Result, once
from arviz_multimodal.reporting.subsets import default_source, reweighting_switches

MOST_MODES = 3  # that get tables of their own in the report
MOST_ENTRIES = 36  # for each component; a variable with more is by item, and has its own table


@dataclass(frozen=True)
class Topic:
    """The subject of one table, and of its figure."""

    # A row for each component, for each cluster of labels, for each item, or for each entry.
    layout: Literal["components", "partition", "items", "entries"]
    names: tuple[str, ...]  # the variables; of a mixture, its parameters or else its labels
    kind: str = ""  # of its role
    action: Action | None = None
    is_chief: bool = True  # and not a variable that only goes with another
    is_whole: bool = True  # and not one parameter of a mixture

    @property
    def name(self) -> str:
        return self.names[0]


@once
def plan(result: Result) -> list[Topic]:
    """Every variable that can be shown, once."""
    numeric, topics = numeric_variables(result.raw), list[Topic]()
    covered = {*result.allocations}
    covered |= {name for step in result.aligning for name in step.omits}

    def add(topic: Topic) -> None:
        topics.append(topic)
        covered.update(topic.names)

    def add_variable(name: str, kind: str, action: Action | None, is_chief: bool = True) -> None:
        is_array = name in numeric and (is_chief or event_dims(result.raw[name]))
        if name not in covered and is_array:
            add(Topic("items", (name,), kind, action, is_chief))

    for kind, action in result.roles:
        if kind == "components" and (whole := _mixture(result, action)).names:
            add(whole)
        add_variable(action.lead, kind, action)
    for step in result.aligning:
        for name in step.subjects if not step.actions else ():
            add_variable(name, step.kind, None)
    for name in _partitioned(result):
        add(Topic("partition", (name,), "allocation"))
    if not topics:  # no role was given
        subjects = dict.fromkeys(name for step in result.steps for name in step.subjects)
        is_single = len(subjects) == 1
        for name in subjects:
            if is_single or (name in numeric and len(event_dims(result.raw[name])) > 1):
                add_variable(name, "", None)
    for kind, action in result.roles:
        for name in action.follows:
            add_variable(name, kind, action, is_chief=False)
    switching = {name for step in result.aligning for name in step.overlooked}
    held = result.made("aligned") or result.raw
    rest = tuple(name for name in numeric if name in held and name not in covered | switching)
    # Beside a partition alone, nothing is known of the other variables' symmetry or modes.
    if rest and (result.aligning or result.modes or not result.allocations):
        add(Topic("entries", rest, is_chief=not topics))
    return topics


def _partitioned(result: Result) -> list[str]:
    """The partitions whose clusters have no table with their parameters."""
    names = [step.name for step in result.partitions]
    has_estimates = result.modes or result.representative
    names = names or (result.allocations if has_estimates else [])
    return [name for name in names if not (result.mixture_of(name) and result.made("clusters"))]


def _mixture(result: Result, action: Action) -> Topic:
    held = result.made("aligned") or result.made("clusters")
    names = [name for name in row_parameters(result, action) if name in held]
    names = names or [name for name in action.following("labels") if name in held][:1]
    return Topic("components", tuple(names), "components", action)


def topic_of(result: Result, name: str | None, source: str | None = None) -> Topic:
    """The table that a variable's name asks for. With none, it is the first."""
    if name is None:
        if topics := plan(result):
            return topics[0]
        name = next(iter(result.allocations or map(str, result.raw)))
    mixture = result.mixture_of(name)
    if name in result.allocations or result.partition(name):
        is_partition = source in (None, "clusters") and name in _partitioned(result)
        if mixture is None or is_partition:
            return Topic("partition", (name,), "allocation")
        return _mixture(result, mixture)
    get_variable(result.raw, name)
    is_by_cluster = (source or default_source(result, name)) == "clusters"
    if mixture and (is_by_cluster or name in row_parameters(result, mixture)):
        return Topic("components", (name,), "components", mixture, is_whole=False)
    return Topic("items", (name,))


def views(result: Result, topic: Topic) -> list[tuple[str, int | None]]:
    """The sources and modes in which to show it, with the default first."""
    modes: list[int | None] = [None]
    if result.modes and len(result.modes) > 1:
        modes = [*result.modes.substantial[:MOST_MODES]]
    found = [(default_source(result, *topic.names, mode=mode or 0), mode) for mode in modes]
    if default_source(result, *topic.names) == "reweighted":
        return [("reweighted", None), *found]
    held = result.made("reweighted")
    is_pinned = all(name in held and not reweighting_switches(result, name) for name in topic.names)
    return [*found, ("reweighted", None)] if is_pinned else found


def row_parameters(result: Result, mixture: Action) -> list[str]:
    """Those that fit in a component's row: not by item, and with no columns of another role."""
    draws, found = result.raw, []
    for name in (name for name, way in mixture.follows.items() if way != "labels"):
        size = math.prod(draws.sizes[dim] for dim in event_dims(draws[name]))
        others = [a for kind, a in result.roles if name in a.follows and kind != "components"]
        if size <= MOST_ENTRIES * mixture.size(draws) and not any(a.dims for a in others):
            found.append(name)
    return found
