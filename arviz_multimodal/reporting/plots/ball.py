"""`plot_credible_ball`: a partition's estimate and the bounds of its credible ball."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import select
from arviz_multimodal.data.observed import Groups, Observed, along_items, as_numbers, read_observed
from arviz_multimodal.data.steps import Step
from arviz_multimodal.errors import check_count, listing
from arviz_multimodal.reporting.plots import canvas
from arviz_multimodal.reporting.plots.colors import (
    Clusters,
    colors_of,
    estimated_clusters,
    marker_of,
)
from arviz_multimodal.reporting.plots.items import ItemGrid, share_shown, spread_sample
from arviz_multimodal.reporting.plots.reading import Coords, named_step, result_for
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.verdict import judge
from arviz_multimodal.reporting.wording import counted, labels_along

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Points:
    """Where the items that are shown lie, as (item, feature), with one feature or two."""

    positions: Array
    values: Array
    titles: list[str]


def plot_credible_ball(
    result: Data,
    var_name: str | None = None,
    *,
    observed: Observed = None,
    coords: Coords | None = None,
    max_items: int = 5000,
    axes: Any = None,
) -> Array:
    """Plot a partition's estimate and the three bounds of its credible ball.

    A bound's cluster takes the colour and name of the estimate's cluster that it overlaps most.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `credible_ball` or `summarize`.
    var_name : str, optional
        The allocation, or the ``name`` given to a result. By default, the first.
    observed : str, DataArray, DataFrame, Series or array, optional
        One or two values for each item, or their name in ``observed_data`` or ``constant_data``.
        Two give scatter plots. With one, or none, each cluster has a row.
    coords : dict, optional
        Labels to keep, by dim: of the items, or of the features of ``observed``.
    max_items : int, default 5000
        Of more items, a sample of this many is drawn. The first title then says so.
    axes : array of Axes, optional
        Four of them.

    Returns
    -------
    ndarray of Axes
        Four: the estimate, then the horizontal, upper and lower bounds.

    See Also
    --------
    credible_ball : The bounds and their distances.
    plot_psm : The uncertainty for each pair of items.

    References
    ----------
    .. [1] Wade, S. and Ghahramani, Z. (2018). Bayesian cluster analysis: point estimation and
       credible balls (with discussion). Bayesian Analysis 13, 559–626.

    Examples
    --------
    >>> out = azm.credible_ball(azm.load_example("galaxies"), "z")
    >>> axes = azm.plot_credible_ball(out, observed="y")
    >>> axes[0].get_title().splitlines()[0]
    'Estimate of z: 3 clusters'
    """
    check_count("max_items", max_items)
    opened = result_for(result, "'credible_ball' group", "credible_ball", "credible_ball")
    step, ball = (
        named_step(opened.writers("credible_ball"), var_name),
        opened.written("credible_ball"),
    )
    opened.warn_if_of_other_draws(step)
    center = ball[f"{step.name}_center"]
    items = ItemGrid(center, list(map(str, center.dims)))
    data = None if observed is None else _read_observed(opened.ledger.groups, observed, items)
    known = [*items.dims, *(() if data is None else data.dims)]
    if unknown := {*(coords or {})} - {*known}:
        raise ValueError(f"coords names {listing(unknown)}, but the dims are {listing({*known})}.")
    partitions, chosen = _partitions(opened, step, items), items.chosen(coords)
    labels = np.array([partition.labels[chosen] for partition in partitions])
    shown = chosen[spread_sample(labels, max_items or len(chosen))]
    if data is None:
        axes = _draw_in_order(partitions, items, shown, axes)
    else:
        points = _points(data, items, shown, coords)
        axes = (_draw_rows if len(points.titles) == 1 else _draw_planes)(partitions, points, axes)
    titles = _titles(ball, step, share_shown(len(shown), len(chosen)))
    titles[0] = canvas.flagged(titles[0], judge(opened).verdict)
    for ax, title in zip(axes, titles, strict=True):
        canvas.set_title(ax, title)
    return axes


def _partitions(result: Result, step: Step, items: ItemGrid) -> list[Clusters]:
    """The centre, in the colours of the stored estimate if it has one, and the bounds."""
    labels = np.ravel(items.variable)
    center = Clusters.numbered(labels)
    for partition in result.partitions:
        if partition.name == step.name and partition.source == step.source:
            estimate = estimated_clusters(result, partition)
            if estimate.labels.shape == labels.shape:
                center = estimate.matched(labels)
    bounds = result.written("credible_ball")[step.name].transpose(..., *items.dims)
    return [center, *(center.matched(bound.ravel()) for bound in bounds.values)]


def _titles(ball: xr.Dataset, step: Step, shown: str) -> list[str]:
    name, loss = step.name, step.options["loss"]
    loss = "Binder" if loss == "binder" else loss.upper()
    size = counted(len(np.unique(ball[f"{name}_center"].values)), "cluster")
    radius = f"{100 * step.options['prob']:g}% ball of radius {float(ball[f'{name}_radius']):.3g}"
    titles = [f"Estimate of {canvas.plain(name, 16)}: {size}\n{radius}\n{shown.strip()}".strip()]
    distances, counts = ball[f"{name}_distance"], ball[f"{name}_n_clusters"].values
    bounds = labels_along(distances, str(distances.dims[0]))
    for bound, distance, n in zip(bounds, distances.values, counts, strict=True):
        size = counted(n, "cluster")
        titles.append(f"{bound.capitalize()} bound: {size}\n{loss} distance {distance:.3g}")
    return titles


def _read_observed(groups: Groups, observed: Observed, items: ItemGrid) -> xr.DataArray:
    """The data, with the items' dims. Those that it has already may be cut to the items shown."""
    data = read_observed(groups, observed)
    if {*items.dims} <= {*data.dims}:
        return data
    return along_items(data, [items.variable[dim] for dim in items.dims], groups)


def _points(data: xr.DataArray, items: ItemGrid, shown: Array, coords: Coords | None) -> Points:
    name = str(data.name)
    features = {dim: labels for dim, labels in (coords or {}).items() if dim not in items.dims}
    lists = {dim: v if isinstance(v, slice) else np.atleast_1d(v) for dim, v in features.items()}
    others = [str(dim) for dim in data.dims if dim not in items.dims]
    data = data.assign_coords({dim: data.get_index(dim) for dim in others})
    data = select(data.to_dataset(name="_data"), lists)["_data"].rename(name)
    grid = ItemGrid(data, others)
    if (n_features := int(np.prod(grid.shape))) not in (1, 2):
        raise ValueError(
            f"{name!r} has {n_features} values for each item, along {listing(others)}. Choose one "
            "or two with coords=, or pass a projection as observed=."
        )
    data = data.isel(items.indexers(data, shown, "_item")).transpose("_item", *others)
    values = as_numbers(data, missing=True).values
    if n_missing := np.isnan(values).sum():
        raise ValueError(
            f"{name!r} has {n_missing} NaN values, whose items could not be drawn. "
            "Select the others with coords=, or leave observed out."
        )
    titles = [f"{name}[{label}]" if label else name for label in grid.labels(np.arange(n_features))]
    return Points(shown, values.reshape(len(shown), -1), [canvas.plain(t, 40) for t in titles])


def _scatter(ax: Axes, x: Array, y: Array, slots: Array, marker: str | None = None) -> None:
    """Small clusters come last, so that large ones do not hide them."""
    present, sizes = np.unique(slots, return_counts=True)
    area = float(np.clip(4000 / len(x), 4, 28)) if marker is None else 60
    area *= canvas.style_scale() ** 2
    for slot in present[np.argsort(-sizes, kind="stable")]:
        own = slots == slot
        look: dict[str, Any] = {
            "marker": marker or marker_of(slot),
            "linewidths": 1.8 if marker else 0,
        }
        ax.scatter(x[own], y[own], area, colors_of([slot]), **look)


def _present(partitions: list[Clusters], shown: Array) -> tuple[Array, list[str]]:
    """The slots that some panel uses, with their names."""
    names = {
        partition.slots[number]: partition.names[number]
        for partition in partitions
        for number in np.unique(partition.labels[shown])
    }
    return np.array(list(names)), list(names.values())


def _draw_planes(partitions: list[Clusters], points: Points, given: Any) -> Array:
    present, names = _present(partitions, points.positions)
    size = (8 + canvas.label_width(names), 7)
    axes = canvas.get_axes(given, (2, 2), size, sharex=True, sharey=True)
    for ax, partition in zip(axes, partitions, strict=True):
        slots = partition.slots[partition.labels[points.positions]]
        _scatter(ax, points.values[:, 0], points.values[:, 1], slots)
        ax.set(xlabel=points.titles[0], ylabel=points.titles[1])
        if given is None:
            ax.label_outer()
    beside = [axes[1], axes[3]] if given is None else [axes[3]]
    canvas.add_key(beside, present, names, partitions[0].title, markers=True)
    return axes


def _draw_rows(partitions: list[Clusters], points: Points, given: Any) -> Array:
    """A row for each cluster, at the same height in every panel."""
    present, names = _present(partitions, points.positions)
    rows = np.zeros(present.max() + 1, int)
    rows[present] = np.arange(len(present))
    size = (8.5 + canvas.label_width(names), 2 * np.clip(0.2 * len(names), 1.4, 7) + 1.9)
    axes = canvas.get_axes(given, (2, 2), size, sharex=True, sharey=True)
    for ax, partition in zip(axes, partitions, strict=True):
        slots = partition.slots[partition.labels[points.positions]]
        _scatter(ax, points.values[:, 0], rows[slots], slots, "|")
        canvas.label_ticks(ax.yaxis, names)
        ax.set(xlabel=points.titles[0], ylabel=canvas.plain(partition.title))
        ax.set_ylim(len(names) - 0.4, -0.6)
        if given is None:
            ax.label_outer()
    return axes


def _draw_in_order(partitions: list[Clusters], items: ItemGrid, shown: Array, given: Any) -> Array:
    """With no data, items lie side by side in the order of their clusters."""
    shown = shown[np.lexsort([partition.labels[shown] for partition in partitions[::-1]])]
    points = Points(shown, np.arange(len(shown))[:, None], [canvas.plain(items.title)])
    axes, names = _draw_rows(partitions, points, given), items.labels(shown)
    for ax in axes:
        canvas.label_ticks(ax.xaxis, names)
    if given is None:
        axes[0].figure.set_figheight(axes[0].figure.get_figheight() + canvas.label_width(names))
    return axes
