"""Each item's shares of the components, from whichever kind of variable holds them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal.action import Action
from arviz_multimodal.alignment.stored import StoredAlignment
from arviz_multimodal.data.allocations import read_labels
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    event_dims,
    flatten,
    is_sampled,
    n_samples,
)
from arviz_multimodal.data.steps import Step
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.mixtures._pieces import holds_shares
from arviz_multimodal.mixtures.classification import WEIGHT_TOLERANCE
from arviz_multimodal.reporting.plots import canvas
from arviz_multimodal.reporting.plots.colors import GREY_SLOT, clusters_in_mode, estimated_clusters
from arviz_multimodal.reporting.plots.items import ItemGrid, picked
from arviz_multimodal.reporting.plots.naming import axis_labels, axis_title
from arviz_multimodal.reporting.plots.reading import nothing
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.subsets import checked_mode, resampled
from arviz_multimodal.reporting.wording import counted

MOST_ROWS = 24


@dataclass(frozen=True)
class Shares:
    """``means(items, sets)`` gives (set, item, column) for flat positions of items and draws."""

    heading: str
    quantity: str
    items: ItemGrid
    title: str
    names: list[str]
    slots: Array
    means: Callable[[Array, list[Array]], Array]
    action: Action | None = None
    is_over_time: bool = False


def find_shares(result: Result, var_name: str | xr.DataArray | None) -> Shares:
    if isinstance(var_name, xr.DataArray):
        return _of_probabilities(result, var_name)
    found = dict(stored_shares(result))
    if not found:
        raise ValueError(
            f"{nothing('memberships', 'relabel, partition')} Where labels were summed out, pass "
            "what membership or state_probabilities returns as the second argument."
        )
    if var_name is not None and var_name not in found:
        raise ValueError(
            f"{var_name!r} is neither an allocation nor aligned shares that sum to one for each "
            f"item. Choose from {listing(found)}."
        )
    return found[var_name or next(iter(found))]()


def stored_shares(result: Result) -> Iterator[tuple[str, Callable[[], Shares]]]:
    """By name, the most telling first."""
    found: dict[str, Callable[[], Shares]] = {}
    aligned = result.made("aligned")
    permuting = [s for s in result.alignments if s.action.reach(result.raw).permutes]
    for stored in permuting:
        for name in stored.action.following("along", "unsigned", "inverse"):
            if name in aligned and _is_by_item(aligned[name], stored.action):
                found[name] = partial(_of_variable, result, stored, aligned[name])
    for stored in permuting:
        # Where components are often empty, the clusters mean more than the labels do.
        for name in stored.action.following("labels") if not result.made("clusters") else ():
            found[name] = partial(_of_labels, result, stored, aligned[name])
    for step in result.partitions:
        found.setdefault(step.name, partial(_of_partition, result, step))
    yield from found.items()


def _is_by_item(variable: xr.DataArray, action: Action) -> bool:
    """Whether it sums to one over the components, for each entry of some other dims."""
    axes = action.axes(variable)
    if len(axes) != 1 or len(event_dims(variable)) < 2:
        return False
    first = np.asarray(flatten(variable.isel(chain=[0], draw=[0])))
    return holds_shares(first, axes[0], WEIGHT_TOLERANCE)


def _components(
    result: Result,
    stored: StoredAlignment,
    variable: xr.DataArray,
    means: Callable[[ItemGrid, Array, list[Array]], Array],
    quantity: str,
) -> Shares:
    action = stored.action
    dims = [dim for dim in event_dims(variable) if dim not in (*action.dims, *action.within)]
    items, names = ItemGrid(variable, [*action.within, *dims]), axis_labels(result, action)
    has_transitions = _has_transitions(result, action)
    return Shares(
        f"{canvas.plain(variable.name)}, aligned",
        quantity,
        items,
        axis_title(result, action),
        names,
        np.arange(len(names)),
        partial(means, items),
        action,
        has_transitions or variable.name == "state_probabilities" or _has_dates(items),
    )


def _has_transitions(result: Result, action: Action) -> bool:
    """Any matrix between the components may be one, if only as logits."""
    return any(len(action.axes(result.raw[name])) > 1 for name in action.follows)


def _has_dates(items: ItemGrid) -> bool:
    return any(items.variable.get_index(dim).dtype.kind in "Mm" for dim in items.dims)


def _at(variable: xr.DataArray, items: ItemGrid, kept: Array) -> xr.DataArray:
    """As (chain, draw, item, ...), in memory."""
    found = picked(variable, items.indexers(variable, kept, "_item"))
    return found.transpose(*SAMPLE_DIMS, "_item", ...)


def _of_variable(
    result: Result, stored: StoredAlignment, variable: xr.DataArray, is_raw: bool = False
) -> Shares:
    def means(items: ItemGrid, kept: Array, sets: list[Array]) -> Array:
        values = np.nan_to_num(flatten(_at(variable, items, kept)))  # absent, so of no share
        if is_raw:
            order = flatten(stored.group[f"{stored.action.name}_permutation"], stored.action.within)
            order = np.asarray(order).reshape(len(values), stored.action.n_entries, -1)
            entries = kept // (items.size // stored.action.n_entries)
            values = np.take_along_axis(values, order[:, entries if order.shape[1] > 1 else [0]], 2)
        return np.stack([values[rows].mean(axis=0, dtype=float) for rows in sets])

    return _components(result, stored, variable, means, "mean share")


def _of_probabilities(result: Result, given: xr.DataArray) -> Shares:
    fitting = [s for s in result.alignments if len({*s.action.dims} & {*given.dims}) == 1]
    fitting = [s for s in fitting if f"{s.action.name}_permutation" in s.group]
    if not fitting:
        raise ValueError(
            f"No dim of the probabilities, {listing(given.dims)}, was relabelled, so their mean "
            "would mix the components. Pass the result of relabel or summarize first."
        )
    stored, group = fitting[0], given.attrs.get("source_group")
    draws = stored.group
    given = given.rename(given.name or "probabilities")
    if not is_sampled(given) or group not in (result.group, stored.step.aligned_group):
        raise ValueError(
            "The probabilities do not say whether their labels are raw or aligned. Pass them as "
            "membership or state_probabilities returns them, or put them in the posterior before "
            "you summarise it, and pass their name."
        )
    if not all(given.get_index(dim).equals(draws.get_index(dim)) for dim in SAMPLE_DIMS):
        raise ValueError(
            "The probabilities are of other draws than the result. Compute them again."
        )
    sizes = {given.sizes[dim] for dim in stored.action.dims if dim in given.dims}
    if sizes != {draws.sizes[stored.action.name]} or not _is_by_item(given, stored.action):
        raise ValueError(
            f"The probabilities must sum to one over all of {stored.action.name!r}, for each item."
        )
    return _of_variable(result, stored, given, is_raw=group == result.group)


def _frequencies(codes: Array, sets: list[Array], n_columns: int) -> Array:
    """Of (draw, item) codes, as (set, item, column)."""
    offsets = n_columns * np.arange(codes.shape[1])
    counts = [
        np.bincount((codes[rows] + offsets).ravel(), None, offsets.size * n_columns)
        for rows in sets
    ]
    shares = [count / len(rows) for count, rows in zip(counts, sets, strict=True)]
    return np.reshape(shares, (len(sets), -1, n_columns))


def _of_labels(result: Result, stored: StoredAlignment, variable: xr.DataArray) -> Shares:
    action, aligned = stored.action, result.made("aligned")

    def means(items: ItemGrid, kept: Array, sets: list[Array]) -> Array:
        labels = _at(variable, items, kept)
        few = xr.Dataset({variable.name: labels.variable}, {action.name: aligned[action.name]})
        spelling = action.spelling(str(variable.name), few, Workers(1, False), stored.base)
        assert spelling is not None
        return _frequencies(spelling.encode(flatten(labels)), sets, aligned.sizes[action.name])

    return _components(result, stored, variable, means, "share of draws")


def _of_partition(result: Result, step: Step) -> Shares:
    """Each draw's clusters are matched one to one with the estimate's, as for ``z_certainty``.

    Of several modes each has its own estimate, and clusters of one colour share a column.
    """
    by_mode = [clusters_in_mode(result, step.name, mode) for mode in range(result.n_modes)]
    estimates = [each for each in by_mode if each] or [estimated_clusters(result, step)]
    estimate = result.written("partition")[step.name]
    items = ItemGrid(estimate, list(map(str, estimate.dims)))
    names: dict[int, str] = {}
    for mode, each in enumerate(estimates):
        for slot, name in zip(each.slots, each.names, strict=False):
            names.setdefault(slot, name + f" in mode {mode}" * (len(estimates) > 1))
    columns, size = {slot: column for column, slot in enumerate(names)}, len(names)

    def means(kept: Array, sets: list[Array]) -> Array:
        labels = read_labels(_at(result.ledger.raw_draws(step)[step.subjects[0]], items, kept))
        targets = [np.array([columns[s] for s in e.slots])[e.labels[kept]] for e in estimates]
        mode = result.modes.label if result.modes and targets[1:] else np.zeros(len(labels), int)
        codes = np.empty(labels.shape, np.int32)
        for row in np.unique(np.concatenate(sets)):
            held, own = np.unique(labels[row], return_inverse=True)
            counts = np.bincount(own * size + targets[mode[row]], minlength=len(held) * size)
            overlap = counts.reshape(-1, size)
            theirs, ours = linear_sum_assignment(overlap, maximize=True)
            match = np.full(len(held), size)
            match[theirs] = np.where(overlap[theirs, ours] > 0, ours, size)
            codes[row] = match[own]
        return _frequencies(codes, sets, size + 1)

    actions = [s.action for s in result.alignments if step.subjects[0] in s.action.follows]
    has_transitions = any(_has_transitions(result, action) for action in actions)
    return Shares(
        f"{canvas.plain(step.name)}, matched to its estimate",
        "share of draws",
        items,
        estimates[0].title,
        [*names.values(), "other"],
        np.array([*names, GREY_SLOT]),
        means,
        is_over_time=has_transitions or _has_dates(items),
    )


def draw_sets(
    result: Result, shares: Shares, mode: int | None
) -> tuple[list[tuple[str, Array]], str]:
    """The draws of each row with its name, and a remark on any draws that no row holds."""
    draws, modes = result.raw, result.modes
    label = modes.label if modes else np.zeros(n_samples(draws), int)
    weight = np.ones(len(label)) if modes is None or modes.weight is None else modes.weight
    sizes = _sizes_of_runs(result, shares.action)
    noun = "run" if draws.sizes["draw"] == 1 else "draw"
    wanted = label >= 0 if mode is None else label == checked_mode(result, mode)
    wanted &= weight > 0
    if not wanted.any():
        raise ValueError("None of these draws lies in that mode. Pass all of the result.")
    sets = []
    for size, number in np.unique(np.stack([sizes, label])[:, wanted], axis=1).T:
        rows, peers = resampled(weight * (sizes == size) * (label == number)), (sizes == size).sum()
        parts = [f"K = {size}"] * bool(size) + [f"mode {number}"] * (result.n_modes > 1)
        count = f"{len(rows):,} of {counted(peers, noun)}" if len(rows) < peers else ""
        count = count or (counted(peers, noun) if parts else "")
        sets.append(("\n".join(filter(None, [", ".join(parts), count])), rows))
    if len(sets) > MOST_ROWS:
        warn(
            f"Only the {MOST_ROWS} largest of {len(sets)} rows are drawn. Name another with mode=."
        )
        largest = np.argsort([-len(rows) for _, rows in sets], kind="stable")[:MOST_ROWS]
        sets = [sets[place] for place in np.sort(largest)]
    n_unsettled = int((label < 0).sum()) if mode is None else 0
    return (
        sets,
        f"without {counted(n_unsettled, f'unsettled {noun}')}" if n_unsettled else "",
    )


def _sizes_of_runs(result: Result, action: Action | None) -> Array:
    """Each draw's number of components if that differs only from chain to chain; else zeros."""
    draws, none = result.raw, np.zeros(n_samples(result.raw), int)
    if (
        action is None
        or action.within
        or f"{action.name}_presence" not in result.written("alignment")
    ):
        return none
    variable = draws[next(n for n in action.following("along") if action.axes(draws[n]))]
    others = {dim: 0 for dim in event_dims(variable) if dim not in action.dims}
    held = np.moveaxis(~np.isnan(flatten(variable.isel(others))), 1, -1)
    sizes = np.asarray(held.any(axis=tuple(range(1, held.ndim - 1))).sum(axis=1))
    by_chain = sizes.reshape(draws.sizes["chain"], -1)
    return sizes if (by_chain == by_chain[:, :1]).all() and np.ptp(sizes) else none
