"""What a result has to show, most telling first: one plan for tables, figures and the report."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import xarray as xr

from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import event_dims, get_variable, is_unnamed_dim
from arviz_multimodal.multimodality.subjects import numeric_variables
from arviz_multimodal.reporting.result import Result, once
from arviz_multimodal.reporting.shapes import (
    is_factor_model,
    is_numbered,
    item_dims,
    lead_of,
    n_items,
    raw_variables,
    shown_variables,
    simplex_axes,
)
from arviz_multimodal.reporting.subsets import default_source, reweighting_switches

MOST_MODES = 3  # that get tables of their own in the report
# Entries of one variable for each component. A row holds a point in space, but not a list of items.
MOST_IN_A_ROW = 3
MOST_ENTRIES = 50  # a questionnaire. A variable with more is by observation, and has its own table.
TOP_ENTRIES = 10  # of a topic's words, as papers list them
MOST_BESIDE = 6  # variables in the rows of the first table's items, and entries of each


@dataclass(frozen=True)
class Topic:
    """The subject of one table, and of its figure."""

    # A mixture's parameters, the weights of units, the clusters of labels, one variable by item
    # with any others of those items, or any variables entry by entry.
    layout: Literal["components", "weights", "partition", "items", "entries"]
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
    leads = {lead_of(result, action) for kind, action in result.roles if kind != "components"}
    covered |= raw_variables(result).keys() - leads

    def add(topic: Topic) -> None:
        topics.append(topic)
        covered.update(topic.names)

    def add_variable(name: str, kind: str, action: Action | None, is_chief: bool = True) -> None:
        is_array = name in numeric and (is_chief or event_dims(result.raw[name]))
        if name not in covered and is_array:
            add(Topic("items", (name,), kind, action, is_chief))

    for kind, action in result.roles:
        if (kind == "components" and (whole := _mixture(result, action)).names) or (
            kind == "loadings" and (whole := _weights(result, action, covered)).names
        ):
            add(whole)
        add_variable(lead_of(result, action), kind, action)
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
    switching = {name for step in result.aligning for name in step.overlooked}
    held = result.made("aligned") or result.raw
    sound = [name for name in numeric if name in held and name not in switching]
    if topics and topics[0].layout == "items" and topics[0].action:
        angles = {topic.name for topic in topics[1:] if topic.kind == "periodic"}
        free = [name for name in sound if name in angles or name not in covered]
        beside = _of_the_same_items(result, topics[0], free)
        topics[1:] = [topic for topic in topics[1:] if topic.name not in beside]
        topics[0] = replace(topics[0], names=(topics[0].name, *beside))
        covered.update(beside)
    for kind, action in result.roles:
        for name in action.follows:
            add_variable(name, kind, action, is_chief=False)
    # Long arrays come last, so that they bury no parameter.
    rest = [name for name in sound if name not in covered]
    rest.sort(key=lambda name: result.raw.variables[name].size > TOP_ENTRIES * len(result.chain))
    # Beside a partition alone, nothing is known of the other variables' symmetry or modes.
    if rest and (result.aligning or result.modes or not result.allocations):
        add(Topic("entries", tuple(rest), is_chief=not topics))
    return topics


def _partitioned(result: Result) -> list[str]:
    """The partitions whose clusters have no table with their parameters."""
    names = [step.name for step in result.partitions]
    has_estimates = result.modes or result.representative
    names = names or (result.allocations if has_estimates else [])
    return [name for name in names if not (result.mixture_of(name) and result.made("clusters"))]


def _mixture(result: Result, action: Action) -> Topic:
    held = result.made("aligned") or result.made("clusters")
    draws, small = result.raw, row_parameters(result, action)
    names = [
        name
        for name in shown_variables(result, action.by_column)
        if name in held
        if name in small or (is_long_simplex(draws[name], action) and not result.made("clusters"))
    ]
    own = [name for name in names if not _is_membership(draws[name], action)]
    items = {dim for name in own for dim in item_dims(draws[name], action)}
    names = [name for name in names if name in own or items >= {*item_dims(draws[name], action)}]
    names = names or [name for name in action.following("labels") if name in held][:1]
    return Topic("components", tuple(names), "components", action)


def _is_membership(variable: xr.DataArray, action: Action) -> bool:
    """Whether it holds each item's shares of the components, and so describes the items."""
    is_by_item = (
        len(axes := action.axes(variable)) == 1 and n_items(variable, action) > MOST_IN_A_ROW
    )
    return is_by_item and axes[0] - 1 in simplex_axes(variable)


def is_long_simplex(variable: xr.DataArray, action: Action) -> bool:
    """Whether each component has a distribution over more words than a paper would list."""
    dims, items = event_dims(variable), item_dims(variable, action)
    is_long = len(dims) == 2 and len(items) == 1 and n_items(variable, action) > TOP_ENTRIES
    return is_long and not action.within and dims.index(items[0]) in simplex_axes(variable)


def _weights(result: Result, action: Action, covered: set[str]) -> Topic:
    """What has the axis of a network's units, which no one variable stands for."""
    names = []
    if action.dims and not action.within and not is_factor_model(result, action):
        held = [name for name in action.follows if name in result.made("aligned")]
        small = (name for name in held if n_items(result.raw[name], action) <= MOST_ENTRIES)
        names = [name for name in small if name not in covered and action.axes(result.raw[name])]
    return Topic("weights", tuple(names), "loadings", action)


def _of_the_same_items(result: Result, topic: Topic, names: list[str]) -> list[str]:
    """The variables with an entry for each of a table's rows, or a few, as thresholds have."""
    assert topic.action is not None
    draws, action = result.raw, topic.action
    dims = [dim for dim in event_dims(draws[topic.name]) if dim not in action.dims]
    if (action.within and action.dims) or len(dims) > 1 or (not dims and action.dims):
        return []

    def is_same(own: str, dim: str) -> bool:
        """Rows that are mere positions mislabel nothing, whatever else has as many."""
        are_positions = all(is_unnamed_dim(d) and is_numbered(draws, d) for d in (own, dim))
        return own == dim or (are_positions and draws.sizes[own] == draws.sizes[dim])

    axes = {dim for _, each in result.roles for dim in each.dims}
    found = []
    for name in names:
        own = event_dims(draws[name])
        further = [draws.sizes[dim] for dim in own[len(dims) :]]
        is_short = not further or (bool(dims) and len(further) == 1 and further[0] <= MOST_BESIDE)
        is_by_row = len(own) >= len(dims) and all(map(is_same, own, dims))
        found += [name] if is_short and is_by_row and not axes & {*own} else []
    return found[:MOST_BESIDE] if dims else found


def is_by_column(result: Result, topic: Topic) -> bool:
    """Whether the components head the columns, because each has a list of items or is a state."""
    action, variables = topic.action, [result.raw[name] for name in topic.names]
    if topic.layout != "components" or action is None or action.within:
        return topic.layout == "weights"
    if not topic.is_whole and len(action.axes(variables[0])) > 1:
        return True
    parameters = (v for v in variables if action.follows[str(v.name)] != "labels")
    return any(n_items(variable, action) > MOST_IN_A_ROW for variable in parameters)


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
    for name in mixture.by_column:
        size = math.prod(draws.sizes[dim] for dim in event_dims(draws[name]))
        others = [a for kind, a in result.roles if name in a.follows and kind != "components"]
        if size <= MOST_ENTRIES * mixture.size(draws) and not any(a.dims for a in others):
            found.append(name)
    return found
