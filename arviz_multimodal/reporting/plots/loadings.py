"""`plot_loadings`: loadings as a heatmap, a forest, or one factor's sorted intervals."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import event_dims, get_variable, is_sampled
from arviz_multimodal.errors import check_choice, check_count, listing
from arviz_multimodal.reporting.estimates import show
from arviz_multimodal.reporting.loadings import simultaneous_region
from arviz_multimodal.reporting.plots import canvas
from arviz_multimodal.reporting.plots.colors import colors_of
from arviz_multimodal.reporting.plots.columns import Columns, aligned_columns
from arviz_multimodal.reporting.plots.items import evenly
from arviz_multimodal.reporting.plots.reading import (
    Coords,
    check_item_coords,
    nothing,
    result_for,
)
from arviz_multimodal.reporting.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

USUAL_ITEMS = 50
USUAL_RANKED_ITEMS = 500
FEWEST_FOREST_ITEMS = 6
FOREST_COLUMNS = 5
REMARKS = {
    "aligned as": "the same columns in the aligned draws",
    "present in": "share of draws that hold the factor",
}


def plot_loadings(
    result: Data,
    var_name: str | None = None,
    *,
    source: str | None = None,
    mode: int | Literal["all"] | None = None,
    sort: bool | None = None,
    kind: str | None = None,
    prob: float | None = None,
    simultaneous: bool = False,
    coords: Coords | None = None,
    max_items: int | None = None,
    cmap: Any = "RdBu_r",
    ax: Axes | None = None,
    axes: Any = None,
) -> Any:
    """Plot loadings, marking those whose interval excludes zero.

    The numbers, and the factors' names and order, are those of `table` with the same ``source``,
    ``mode`` and ``prob``. Among many loadings, some intervals exclude zero by chance: see
    ``simultaneous``. Scores, and the factors of a `Factorization` or of your own role, can be drawn
    too.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `summarize`, `align_loadings`, `representative` or `reweight`.
    var_name : str, optional
        The loadings, or a linked variable such as the scores. By default, the first loadings. If
        it has no role, its last dim gives the factors.
    source : {"aligned", "representative", "reweighted"}, optional
        ``"representative"`` is the unrotated draw, with intervals from its mode. Labels say which
        aligned factor each of its columns is: ``-B`` is B with its sign flipped. The default is
        that of `table`, and the title says which.
    mode, prob
        As in `table`.
    sort : bool, optional
        Whether to order the items: a heatmap's by the factor that they load on most, and
        intervals by their estimates. By default only a single factor's are. Factors never move.
    kind : {"heatmap", "forest"}, optional
        A heatmap centred on zero, or a panel of intervals for each factor. By default a heatmap,
        or one panel of intervals if there is one factor.
    simultaneous : bool, default False
        Use the region of `summarize_loadings`, which holds all loadings at once, selected or not.
    coords : dict, optional
        Labels of the items and factors to keep, by dim.
    max_items : int, optional
        Of more items, those with each factor's largest loadings are drawn, and the axis says so.
        By default 50, or fewer in a forest of many factors. A single factor shows up to 500, at
        even steps through their order.
    cmap : str or Colormap, default "RdBu_r"
        For the heatmap.
    ax : Axes, optional
        For the heatmap, or the single factor.
    axes : array of Axes, optional
        For the forest: one for each factor.

    Returns
    -------
    Axes or ndarray of Axes
        One Axes. For the forest, one for each factor.

    See Also
    --------
    table : The same numbers.
    align_loadings : Removes the rotation, order and signs.
    summarize_loadings : The simultaneous region, as numbers.

    References
    ----------
    .. [1] Papastamoulis, P. and Ntzoufras, I. (2022). On the identifiability of Bayesian factor
       analytic models. Statistics and Computing 32, 23.

    Examples
    --------
    >>> fit = azm.load_example("wine")
    >>> out = azm.align_loadings(fit, "W", "factor", symmetry="rotation", linked="F")
    >>> azm.plot_loadings(out, sort=True).images[0].get_array().shape
    (13, 3)
    >>> len(azm.plot_loadings(out, kind="forest"))
    3
    """
    if kind is not None:
        check_choice("kind", kind, ("heatmap", "forest"))
    if sort not in (None, False, True):
        raise ValueError(f"sort must be True, False or None; got {sort!r}.")
    check_count("max_items", max_items)
    if ax is not None and axes is not None:
        raise ValueError("Pass ax for a heatmap or axes for a forest, not both.")
    opened = result_for(result, "loadings", "align_loadings, representative")
    name = _name(opened, var_name, source)
    check_item_coords(coords, opened.raw[name])
    shown = show(opened, name, source=source, mode=mode, prob=prob)
    found = Loadings(Columns.read(shown, name, coords), simultaneous)
    given = axes if ax is None else ax
    if kind == "forest":
        return _draw_forest(found, max_items, bool(sort), given)
    if kind is None and len(found.titles) == 1:
        return _draw_ranking(found, max_items or USUAL_RANKED_ITEMS, sort in (None, True), given)
    return _draw_heatmap(found, max_items or USUAL_ITEMS, bool(sort), cmap, given)


def _name(result: Result, var_name: str | None, source: str | None) -> str:
    """A variable whose columns can be shown: aligned, or else a subject with no symmetry."""
    ranks = {"loadings": -1, "components": 1}
    by_kind = sorted(
        result.alignments, key=lambda s: (ranks.get(s.step.kind, 0), not s.action.dims)
    )
    leads = {s.action.name: s.action.lead for s in by_kind if s.step.kind != "components"}
    aligned = [name for s in by_kind for name in s.action.following("along", "inverse")]
    plain = plain_subjects(result)
    usual = [*leads.values(), *(n for n in aligned if len(event_dims(result.raw[n])) > 1), *plain]
    if var_name is None:
        if not usual:
            raise nothing("loadings", "align_loadings, representative")
        return usual[0]
    if var_name in leads and var_name not in result.raw:
        return leads[var_name]
    if var_name not in (*aligned, *plain) and source not in ("representative", "reweighted"):
        choices = listing(dict.fromkeys(usual))
        raise ValueError(f"There is no result for {var_name!r} to plot. Choose from {choices}.")
    get_variable(result.raw, var_name)
    return var_name


def plain_subjects(result: Result) -> list[str]:
    """Arrays that were named without a role, matrices first."""
    steps = [s for s in result.steps if s.kind == "joint"]
    taken = {*result.allocations, *(name for _, a in result.roles for name in a.follows)}
    names = dict.fromkeys(n for step in steps for n in step.subjects or map(str, result.raw))
    arrays = [result.raw[name] for name in names if name not in taken]
    arrays = [v for v in arrays if is_sampled(v) and event_dims(v) and v.dtype.kind in "iuf"]
    return [str(v.name) for v in sorted(arrays, key=lambda v: len(event_dims(v)) != 2)]


@dataclass(frozen=True)
class Loadings:
    """What the three kinds of plot share."""

    table: Columns
    simultaneous: bool

    def ends(self, kept: Array) -> Array:
        """(estimate or lower or upper, item, factor)."""
        ends = self.table.ends(kept)
        if self.simultaneous:
            cells = np.ix_(self.table.rows[kept], self.table.columns)
            ends[1:] = np.moveaxis(self._region[cells], -1, 0)
        return ends

    @cached_property
    def _region(self) -> Array:
        values = np.nan_to_num(self.table.values.astype(float))
        return simultaneous_region(values, self.table.shown.interval.prob, Workers())

    @property
    def interval(self) -> str:
        interval = self.table.shown.interval
        region = f"{100 * interval.prob:g}% simultaneous region"
        return region if self.simultaneous else interval.brief

    @property
    def statistic(self) -> str:
        return "mean" if self.table.shown.position is None else "value"

    @property
    def legend(self) -> str:
        filled = "; filled if it excludes 0" if self.is_signed else ""
        return f"{self.statistic.capitalize()} and {self.interval}{filled}"

    @property
    def heading(self) -> str:
        shown = self.table.shown
        return canvas.flagged(f"{canvas.plain(self.table.name, 20)}, {shown.title}", shown.verdict)

    @property
    def titles(self) -> list[str]:
        return self.table.factor_labels

    @cached_property
    def remarks(self) -> tuple[str, list[str]] | None:
        """What else must be known of each factor, and a title for that."""
        table = self.table
        if matches := aligned_columns(table.shown, table.stored):
            return ("aligned as", list(matches[0][table.columns])) if matches[0].ndim == 1 else None
        firsts = np.unique(table.entries, return_index=True)[1]
        presence = (~np.isnan(table.draws(firsts))).mean(axis=(0, 1))
        return None if presence.min() == 1 else ("present in", list(map(canvas.percent, presence)))

    @cached_property
    def slots(self) -> Array:
        """A factor of the unrotated draw has the colour of the aligned one that it is."""
        matches = aligned_columns(self.table.shown, self.table.stored)
        columns = self.table.columns
        return matches[1][columns] if matches and matches[1].ndim == 1 else columns

    @cached_property
    def is_signed(self) -> bool:
        """Not the factors of a non-negative factorization, whose intervals all exclude zero."""
        stored = self.table.stored
        if stored is None or stored.step.kind == "loadings":
            return True
        return bool((self.table.values < 0).any())

    def item_title(self, n_shown: int, which: str = "the {:,} strongest") -> str:
        title, total = canvas.plain(self.table.items.title), len(self.table.rows)
        return title if n_shown == total else f"{title}: {which.format(n_shown)} of {total:,}"


def _excludes_zero(ends: Array) -> Array:
    return (ends[1] > 0) | (ends[2] < 0)


def _strongest(estimate: Array, limit: int) -> Array:
    """Rising positions of each factor's strongest item, then its second, up to the limit."""
    ranks = np.argsort(np.argsort(-abs(estimate), axis=0, kind="stable"), axis=0)
    ranks[np.isnan(estimate)] = len(ranks)
    return np.sort(np.argsort(ranks.min(axis=1), kind="stable")[:limit])


def _draw_heatmap(found: Loadings, max_items: int, sort: bool, cmap: Any, given: Any) -> Axes:
    table, factors = found.table, found.titles
    kept = _strongest(table.estimate, max_items)
    if sort:
        sizes = np.nan_to_num(abs(table.estimate[kept]))
        kept = kept[np.lexsort([-sizes.max(axis=1), sizes.argmax(axis=1), table.entries[kept]])]
    ends, names = found.ends(kept), table.labels(kept)
    width, height = np.clip(0.3 * len(factors), 2.8, 10), np.clip(0.22 * len(kept), 2.2, 10)
    above = 1.2 + (0.3 + canvas.label_width(found.remarks[1]) if found.remarks else 0)
    size = (width + 1.7 + canvas.label_width(names), height + above + canvas.label_width(factors))
    ax = canvas.get_axes(given, (1, 1), size)[0]
    reach = np.nan_to_num(abs(ends[0])).max() or 1.0
    look: dict[str, Any] = {"aspect": "auto", "origin": "upper", "interpolation": "nearest"}
    image = ax.imshow(ends[0], cmap, vmin=-reach, vmax=reach, **look)
    rows, columns = np.nonzero(_excludes_zero(ends) & found.is_signed)
    inks = canvas.legible_on(image.to_rgba(ends[0])[rows, columns])
    area = min(14, (0.4 * 72 * min(width / len(factors), height / len(kept))) ** 2)
    area *= canvas.style_scale() ** 2
    ax.scatter(columns, rows, area, inks, linewidths=0)
    if np.isnan(ends[0]).any():  # a blank cell would read as zero
        ax.patch.set(hatch="////", edgecolor="0.7")
    for row in np.flatnonzero(np.diff(table.entries[kept])):
        ax.axhline(row + 0.5, color=canvas.ink(), linewidth=1)
    ax.grid(False)
    canvas.label_ticks(ax.yaxis, names)
    is_tight = given is not None or 1.2 * canvas.label_width(factors) > width / len(factors)
    canvas.label_ticks(ax.xaxis, factors, turn=is_tight)
    ax.set(xlabel=canvas.plain(table.factor_title), ylabel=found.item_title(len(kept)))
    bar = canvas.add_colorbar(ax, image, f"{found.statistic} of {canvas.plain(table.name)}")
    bar.set_ylim(-reach if found.is_signed else 0, reach)
    if found.remarks:
        top = ax.secondary_xaxis("top")
        canvas.label_ticks(top.xaxis, found.remarks[1])
        top.set_xlabel(REMARKS[found.remarks[0]], size="small", style="italic")
    separator = "\n" if found.simultaneous else " "
    dots = f"\nDots: {found.interval}{separator}excludes 0" if found.is_signed else ""
    canvas.set_title(ax, found.heading + dots, pad=10 if found.remarks else None)
    return ax


def _draw_ranking(found: Loadings, max_items: int, sort: bool, given: Any) -> Axes:
    table = found.table
    everything = np.arange(len(table.rows))
    kept = evenly(_falling(table, everything, 0) if sort else everything, max_items)
    size = (5 + canvas.label_width(table.labels(kept)), canvas.ranking_height(len(kept)))
    ax = canvas.get_axes(given, (1, 1), size)[0]
    _draw_factor(ax, found, kept, 0)
    ax.set_ylabel(found.item_title(len(kept), "{:,} at even steps out"))
    ax.set_xlabel(found.legend)
    canvas.set_title(ax, "\n".join(filter(None, [found.heading, _factor_title(found, 0)])))
    return ax


def _falling(table: Columns, kept: Array, factor: int) -> Array:
    return kept[np.lexsort([-table.estimate[kept, factor], table.entries[kept]])]


def _factor_title(found: Loadings, factor: int) -> str:
    title = canvas.plain(f"{found.table.factor_title} {found.titles[factor]}".strip(), 20)
    if remarks := found.remarks:
        title += f"\n{remarks[0]} {canvas.plain(remarks[1][factor], 12)}"
    return title


def _draw_forest(found: Loadings, max_items: int | None, sort: bool, given: Any) -> Array:
    table, n_factors = found.table, len(found.titles)
    n_rows = math.ceil(n_factors / FOREST_COLUMNS)
    limit = max_items or max(FEWEST_FOREST_ITEMS, USUAL_ITEMS // n_rows)
    kept = [_strongest(table.estimate[:, [factor]], limit) for factor in range(n_factors)]
    kept = [_falling(table, rows, factor) if sort else rows for factor, rows in enumerate(kept)]
    names = [table.labels(rows) for rows in kept]
    if given is None:
        axes = _forest_grid(found, names, n_rows)
    else:
        axes = canvas.get_axes(given, (1, n_factors), (0, 0))
        if _differ(names) and any(len(ax.get_shared_y_axes().get_siblings(ax)) > 1 for ax in axes):
            raise ValueError(
                "Each factor shows its own items, so the axes cannot share their y labels. Make "
                f"them with sharey=False, or pass max_items={len(table.rows)} and no sort."
            )
        axes[0].set_ylabel(found.item_title(len(kept[0])))
        for ax in axes:
            ax.set_xlabel(f"{found.heading}\n{found.interval}")
    for factor, ax in enumerate(axes):
        _draw_factor(ax, found, kept[factor], factor)
        canvas.set_title(ax, _factor_title(found, factor))
    return axes


def _differ(names: list[list[str]]) -> bool:
    return any(panel != names[0] for panel in names)


def _forest_grid(found: Loadings, names: list[list[str]], n_rows: int) -> Array:
    """A panel for each factor. Items that are the same in all are named only on the left."""
    n_factors, n_items = len(names), len(names[0])
    n_columns = math.ceil(n_factors / n_rows)
    labels = max(map(canvas.label_width, names)) * (n_columns if _differ(names) else 1)
    width = max(1.9 * n_columns + labels + 0.8, 4.5)
    size = (width, n_rows * (0.2 * min(n_items, 60) + 0.7) + 1)
    axes = canvas.get_axes(None, (n_rows, n_columns), size, sharex=True)
    for place, ax in enumerate(axes):
        ax.tick_params(labelleft=_differ(names) or place % n_columns == 0)
        if place >= n_factors:
            ax.remove()
        elif place + n_columns >= n_factors:
            ax.tick_params(labelbottom=True)
            ax.set_xlabel(canvas.plain(found.table.name, 20))
    axes[n_rows // 2 * n_columns].set_ylabel(found.item_title(n_items))
    canvas.set_heading(axes[0], f"{found.heading}\n{found.legend}")
    return axes[:n_factors]


def _draw_factor(ax: Axes, found: Loadings, kept: Array, factor: int) -> None:
    ends, color = found.ends(kept)[..., factor], colors_of([found.slots[factor]])
    filled = _excludes_zero(ends) | (not found.is_signed)
    ax.axvline(0, color=canvas.ink(), linewidth=0.6)
    canvas.draw_intervals(ax, np.arange(len(kept)), ends, color, filled)
    canvas.label_rows(ax, found.table.labels(kept))
