"""`plot_membership`: each item's shares of the components, stacked."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.observed import Observed
from arviz_multimodal.errors import check_count
from arviz_multimodal.reporting.plots import canvas
from arviz_multimodal.reporting.plots.colors import colors_of
from arviz_multimodal.reporting.plots.items import (
    ItemGrid,
    evenly,
    groups_of,
    share_shown,
    spread_sample,
)
from arviz_multimodal.reporting.plots.reading import Coords, check_item_coords, result_for
from arviz_multimodal.reporting.plots.shares import Shares, draw_sets, find_shares
from arviz_multimodal.reporting.verdict import judge

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PARTED_ITEMS = 100  # up to which a gap parts the bars


def plot_membership(
    result: Data,
    var_name: str | xr.DataArray | None = None,
    *,
    mode: int | None = None,
    by: Observed = None,
    sort: bool | None = None,
    coords: Coords | None = None,
    max_items: int = 2000,
    axes: Any = None,
) -> Array:
    """Plot each item's mean shares of the components as a stacked bar.

    Each mode has a row of its own, and so does each number of components among runs that
    `concat_runs` joined. All rows have the items in one order, and a component in one colour.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `summarize`, `relabel` or `partition`.
    var_name : str or DataArray, optional
        A variable that sums to one over the components, such as admixture proportions; an
        allocation, whose shares are those of the draws; or what `membership` or
        `state_probabilities` returned, which is aligned here if it came from the raw draws. By
        default, the first such variable.
    mode : int, optional
        Draw only this mode.
    by : str, DataArray, Series or array, optional
        A group for each item, such as its population, or the name of a coordinate or of data that
        holds one. By default, items with several dims are grouped by the first.
    sort : bool, optional
        Whether to order each group's items by their largest share. By default they are, unless
        they are dates or the model has a transition matrix.
    coords : dict, optional
        Labels of the items to keep, by dim.
    max_items : int, default 2000
        Of more items, a sample of this many is drawn, or even steps in time. The axis says so.
    axes : array of Axes, optional
        One for each row.

    Returns
    -------
    ndarray of Axes
        One for each row, by rising number of components and then by mode.

    See Also
    --------
    membership : Each item's probabilities, where the model summed its labels out.
    state_probabilities : The same for a hidden Markov model.
    plot_psm : Which items go together, whatever their labels.

    Examples
    --------
    >>> out = azm.relabel(azm.load_example("galaxies"), "component", allocation="z")
    >>> (ax,) = azm.plot_membership(out)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['A', 'B', 'C']
    """
    check_count("max_items", max_items)
    if sort not in (None, False, True):
        raise ValueError(f"sort must be True, False or None; got {sort!r}.")
    if isinstance(result, xr.DataArray):
        raise TypeError("Pass the result first: plot_membership(result, probabilities).")
    opened = result_for(result, "memberships", "relabel, partition")
    opened.refuse_cut()
    shares = find_shares(opened, var_name)
    items = shares.items
    check_item_coords(coords, items.frame)
    chosen = items.chosen(coords)
    groups, names, title = _groups(items, by, opened.ledger.groups)
    kept = _some_of_each(chosen, groups, max_items, shares.is_over_time)
    sets, left_out = draw_sets(opened, shares, mode)
    means = shares.means(kept, [rows for _, rows in sets])
    if is_sorted := not shares.is_over_time if sort is None else sort:
        order = _by_largest_share(means, groups[kept])
        kept, means = kept[order], means[:, order]

    labels = names or items.labels(kept)
    width = 9 + min(canvas.label_width(shares.names), 2)
    below = canvas.label_width(labels) if max(map(len, labels)) > 4 else 0.2
    height = max(len(sets) * (1.8 if len(sets) < 3 else 0.9), 0.15 * min(len(shares.names), 30))
    is_stack = axes is None and len(sets) > 1
    axes = canvas.get_axes(axes, (len(sets), 1), (width, height + 0.9 + below))
    for ax, (name, _), mean in zip(axes, sets, means, strict=True):
        _draw_stack(ax, mean, shares, groups[kept])
        if len(sets) > 1:
            ax.set_ylabel(name, rotation=0, ha="right", va="center")
            ax.set_yticks([])
        else:
            ax.set_ylabel(shares.quantity)
    _label_items(axes[-1], groups[kept], names, labels)
    part = share_shown(len(kept), len(chosen))
    axes[-1].set_xlabel(
        canvas.plain(items.title)
        + part
        + (title and f", by {canvas.plain(title)}")
        + ", sorted by largest share" * bool(is_sorted)
    )
    alone = sets[0][0].replace("\n", ", ") if len(sets) == 1 else ""
    heading = ", ".join(filter(None, [shares.heading, alone, left_out]))
    canvas.set_title(axes[0], canvas.flagged(heading, judge(opened).verdict))
    used = np.flatnonzero(means.any(axis=(0, 1)))
    key = [shares.names[column] for column in used]
    canvas.add_key(list(axes), shares.slots[used], key, shares.title, whole=is_stack)
    return axes


def _groups(items: ItemGrid, by: Observed, data: Any) -> tuple[Array, list[str], str]:
    if by is not None:
        return groups_of(by, items, data)
    if len(items.dims) > 1 and items.shape[0] > 1:
        first = ItemGrid(items.variable, items.dims[:1])
        codes = np.arange(items.size) // (items.size // first.size)
        return codes, first.labels(np.arange(first.size)), ""
    return np.zeros(items.size, int), [], ""


def _some_of_each(chosen: Array, groups: Array, limit: int, is_over_time: bool) -> Array:
    """Group after group."""
    ordered = chosen[np.argsort(groups[chosen], kind="stable")]
    if is_over_time:
        return evenly(ordered, limit)
    return ordered[spread_sample(groups[None, ordered], limit)]


def _by_largest_share(means: Array, groups: Array) -> Array:
    """By the largest component of each row in turn, so that splits at a larger K nest."""
    finest = means[np.count_nonzero(means.any(axis=1), axis=1).argmax()]
    return np.lexsort([-finest.max(axis=1), *means.argmax(axis=2)[::-1], groups])


def _draw_stack(ax: Axes, mean: Array, shares: Shares, groups: Array) -> None:
    from matplotlib.patches import StepPatch

    edges, tops = np.arange(len(mean) + 1) - 0.5, mean.cumsum(axis=1)
    for column in np.flatnonzero(mean.any(axis=0)):
        top, (color,) = tops[:, column], colors_of([shares.slots[column]])
        look: dict[str, Any] = {"baseline": top - mean[:, column], "color": color, "linewidth": 0}
        # Unlike Axes.stairs, this does not walk along every step to find the limits.
        ax.add_artist(StepPatch(top, edges, fill=True, **look))
    if len(mean) <= MOST_PARTED_ITEMS and not shares.is_over_time:
        ax.vlines(edges[1:-1], 0, 1, [ax.get_facecolor()], linewidth=0.4)
    if len(borders := np.flatnonzero(np.diff(groups)) + 0.5) <= MOST_PARTED_ITEMS:
        ax.vlines(borders, 0, 1, canvas.ink(), linewidth=1)
    ax.set(xlim=(edges[0], edges[-1]), ylim=(0, 1), xticks=[], yticks=[0, 0.5, 1])
    ax.grid(False)


def _label_items(ax: Axes, groups: Array, names: list[str], labels: list[str]) -> None:
    if not names:
        canvas.label_ticks(ax.xaxis, labels, gap=1.5)
        return
    present, starts, sizes = np.unique(groups, return_index=True, return_counts=True)
    shown, centres = [names[group] for group in present], starts + (sizes - 1) / 2
    room = np.diff(centres, prepend=-centres[0]).min() / len(groups) * ax.bbox.width / ax.figure.dpi
    canvas.label_ticks(ax.xaxis, shown, centres, turn=bool(room < 1.1 * canvas.label_width(shown)))
    ax.tick_params(axis="x", length=0)
