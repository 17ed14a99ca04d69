"""`plot_loadings`: aligned loadings as a heatmap or a forest."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.alignment.aligning import as_table
from arviz_multimodal.data.containers import Data, read
from arviz_multimodal.data.draws import SAMPLE_DIMS, check_dims, event_dims, with_sample_dims
from arviz_multimodal.data.probability import resolve_prob
from arviz_multimodal.data.steps import Step
from arviz_multimodal.errors import check_choice, check_count, listing
from arviz_multimodal.factors.loading_intervals import summarize_loadings
from arviz_multimodal.plots import canvas
from arviz_multimodal.plots.colors import colors_of
from arviz_multimodal.plots.items import ItemGrid
from arviz_multimodal.plots.reading import Coords, named_step, open_result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

USUAL_ITEMS = 50
FEWEST_FOREST_ITEMS = 6
FOREST_COLUMNS = 5


@dataclass(frozen=True)
class Estimates:
    """Means and intervals as (item, factor), of the selected items and factors."""

    name: str
    mean: Array
    lower: Array
    upper: Array
    items: ItemGrid
    rows: Array
    factors: ItemGrid
    columns: Array
    interval: str

    @property
    def excludes_zero(self) -> Array:
        return (self.lower > 0) | (self.upper < 0)

    def item_title(self, n_shown: int) -> str:
        title, total = canvas.plain(self.items.title), len(self.rows)
        return title if n_shown == total else f"{title}: the {n_shown} strongest of {total:,}"


def plot_loadings(
    result: Data,
    var_name: str | None = None,
    *,
    kind: str = "heatmap",
    prob: float | None = 0.95,
    simultaneous: bool = False,
    coords: Coords | None = None,
    max_items: int | None = None,
    cmap: Any = "RdBu_r",
    ax: Axes | None = None,
    axes: Any = None,
) -> Any:
    """Plot the means of aligned loadings, marking those whose interval excludes zero.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `align_loadings` or `summarize`.
    var_name : str, optional
        The loadings, or a linked variable such as the scores. By default, the first loadings.
    kind : {"heatmap", "forest"}
        A heatmap centred on zero, or a panel of intervals for each factor.
    prob : float or None, default 0.95
        The probability of each equal-tailed interval. None is ArviZ's ``stats.ci_prob``.
    simultaneous : bool, default False
        Use the region of `summarize_loadings`, which holds all loadings at once, selected or not.
    coords : dict, optional
        Labels of the items and factors to keep, by dim.
    max_items : int, optional
        Of more items, those with each factor's largest mean loadings are drawn, and the axis says
        so. By default 50, or fewer in a forest of many factors.
    cmap : str or Colormap, default "RdBu_r"
        For the heatmap.
    ax : Axes, optional
        For the heatmap.
    axes : array of Axes, optional
        For the forest: one for each factor.

    Returns
    -------
    Axes or ndarray of Axes
        One Axes for the heatmap. For the forest, one for each factor.

    Examples
    --------
    >>> fit = azm.load_example("wine")
    >>> out = azm.align_loadings(fit, "W", "factor", symmetry="rotation", linked="F")
    >>> azm.plot_loadings(out).images[0].get_array().shape
    (13, 3)
    >>> len(azm.plot_loadings(out, kind="forest"))
    3
    """
    check_choice("kind", kind, ("heatmap", "forest"))
    prob = resolve_prob(prob)
    check_count("max_items", max_items)
    if ax is not None and axes is not None:
        raise ValueError("Pass ax for a heatmap or axes for a forest, not both.")
    found = _estimates(result, var_name, prob, simultaneous, coords)
    given = axes if ax is None else ax
    if kind == "heatmap":
        return _draw_heatmap(found, max_items or USUAL_ITEMS, cmap, given)
    return _draw_forest(found, max_items, given)


def _find(result: Data, var_name: str | None) -> tuple[Step, xr.DataArray]:
    ledger = open_result(result)
    if not (steps := ledger.find("align_loadings")):
        raise ValueError(
            "The result has no aligned loadings to plot. Pass all of what align_loadings returns, "
            "or summarize with a Loadings role."
        )
    linking = [
        step
        for step in steps
        if var_name in step.subjects[1:] and step.actions[0]["follows"][var_name] != "unsigned"
    ]
    step = linking[0] if linking else named_step(steps, var_name)
    aligned = with_sample_dims(ledger.groups[step.aligned_group])
    return step, aligned[var_name if linking else step.subjects[0]]


def _estimates(
    result: Data, var_name: str | None, prob: float, simultaneous: bool, coords: Coords | None
) -> Estimates:
    step, variable = _find(result, var_name)
    name, dims = str(variable.name), tuple(step.actions[0]["dims"])
    check_dims(variable, coords or {})
    if sampled := {*SAMPLE_DIMS} & {*(coords or {})}:
        raise ValueError(
            f"coords selects items and factors. Use result.sel for {listing(sampled)}."
        )
    item_dims, draws = as_table(variable, dims)
    items = ItemGrid(variable, item_dims)
    factors = ItemGrid(variable, [dim for dim in event_dims(variable) if dim in dims])
    rows, columns = items.chosen(coords), factors.chosen(coords)
    values = np.asarray(draws[:, rows][:, :, columns])
    if simultaneous:
        region = _region(result, step, name, factors, prob)
        ends = region.values.reshape(*draws.shape[1:], 2)[np.ix_(rows, columns)].transpose(2, 0, 1)
    else:
        ends = np.quantile(values, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    interval = f"{100 * prob:g}% {'simultaneous region' if simultaneous else 'interval'}"
    mean = values.mean(axis=0, dtype=float)
    return Estimates(name, mean, ends[0], ends[1], items, rows, factors, columns, interval)


def _region(result: Data, step: Step, name: str, factors: ItemGrid, prob: float) -> xr.DataArray:
    """The simultaneous region. Factors are numbered, to undo `summarize_loadings`' reordering."""
    container = read(result, step.source["group"])
    numbers = {dim: np.arange(size) for dim, size in zip(factors.dims, factors.shape, strict=True)}
    numbered = {step.aligned_group: container.groups[step.aligned_group].assign_coords(numbers)}
    settings: Any = {key: step.source[key] for key in ("group", "sample_dims")}
    result = container.rebuild(container.groups | numbered)
    return summarize_loadings(result, name, prob=prob, **settings)[f"{name}_region"].sel(numbers)


def _strongest(mean: Array, limit: int) -> Array:
    """Rising positions of each factor's strongest item, then its second, up to the limit."""
    ranks = np.argsort(np.argsort(-abs(mean), axis=0, kind="stable"), axis=0)
    return np.sort(np.argsort(ranks.min(axis=1), kind="stable")[:limit])


def _draw_heatmap(found: Estimates, max_items: int, cmap: Any, given: Any) -> Axes:
    kept = _strongest(found.mean, max_items)
    mean, names = found.mean[kept], found.items.labels(found.rows[kept])
    factors = found.factors.labels(found.columns)
    width, height = np.clip(0.25 * len(factors), 2.6, 10), np.clip(0.22 * len(kept), 2.2, 10)
    size = (width + 1.7 + canvas.label_width(names), height + 1 + canvas.label_width(factors))
    ax = canvas.get_axes(given, (1, 1), size)[0]
    reach = abs(mean).max() or 1.0
    look: dict[str, Any] = {"aspect": "auto", "origin": "upper", "interpolation": "nearest"}
    image = ax.imshow(mean, cmap, vmin=-reach, vmax=reach, **look)
    rows, columns = np.nonzero(found.excludes_zero[kept])
    is_dark = image.to_rgba(mean)[rows, columns, :3] @ [0.3, 0.59, 0.11] < 0.5
    area = min(14, (0.4 * 72 * min(width / len(factors), height / len(kept))) ** 2)
    ax.scatter(
        columns,
        rows,
        area * canvas.style_scale() ** 2,
        np.where(is_dark, "white", "black"),
        linewidths=0,
    )
    ax.grid(False)
    canvas.label_ticks(ax.yaxis, names)
    canvas.label_ticks(ax.xaxis, factors)
    ax.set(xlabel=canvas.plain(found.factors.title), ylabel=found.item_title(len(kept)))
    canvas.add_colorbar(ax, image, f"mean of {canvas.plain(found.name)}")
    separator = "\n" if len(found.interval) > 15 else " "
    canvas.set_title(ax, f"Dots: {found.interval}{separator}excludes 0")
    return ax


def _draw_forest(found: Estimates, max_items: int | None, given: Any) -> Array:
    n_factors = len(found.columns)
    n_rows = math.ceil(n_factors / FOREST_COLUMNS)
    limit = max_items or max(FEWEST_FOREST_ITEMS, USUAL_ITEMS // n_rows)
    kept = [_strongest(found.mean[:, [factor]], limit) for factor in range(n_factors)]
    names = [found.items.labels(found.rows[rows]) for rows in kept]
    if given is None:
        axes = _forest_grid(found, names, n_rows)
    else:
        axes = canvas.get_axes(given, (1, n_factors), (0, 0))
        if _differ(names) and any(len(ax.get_shared_y_axes().get_siblings(ax)) > 1 for ax in axes):
            raise ValueError(
                "Each factor shows its own strongest items, so the axes cannot share their y "
                f"labels. Make them with sharey=False, or pass max_items={len(found.rows)}."
            )
        axes[0].set_ylabel(found.item_title(len(kept[0])))
        for ax in axes:
            ax.set_xlabel(f"{canvas.plain(found.name, 20)}, {found.interval}")
    titles = found.factors.labels(found.columns)
    for factor, (ax, title) in enumerate(zip(axes, titles, strict=True)):
        _draw_intervals(ax, found, kept[factor], factor)
        canvas.label_ticks(ax.yaxis, names[factor])
        canvas.set_title(ax, canvas.plain(f"{found.factors.title} {title}".strip(), 20))
    return axes


def _differ(names: list[list[str]]) -> bool:
    return any(panel != names[0] for panel in names)


def _forest_grid(found: Estimates, names: list[list[str]], n_rows: int) -> Array:
    """A panel for each factor. Items that are the same in all are named only on the left."""
    n_factors, n_items = len(names), len(names[0])
    n_columns = math.ceil(n_factors / n_rows)
    labels = max(map(canvas.label_width, names)) * (n_columns if _differ(names) else 1)
    size = (1.9 * n_columns + labels + 0.8, n_rows * (0.2 * min(n_items, 60) + 0.5) + 0.8)
    axes = canvas.get_axes(None, (n_rows, n_columns), size, sharex=True)
    for place, ax in enumerate(axes):
        ax.tick_params(labelleft=_differ(names) or place % n_columns == 0)
        if place >= n_factors:
            ax.remove()
        elif place + n_columns >= n_factors:
            ax.tick_params(labelbottom=True)
            ax.set_xlabel(canvas.plain(found.name, 20))
    axes[n_rows // 2 * n_columns].set_ylabel(found.item_title(n_items))
    note = f"Mean and {found.interval}; filled if it excludes 0"
    axes[0].figure.suptitle(note, fontsize=canvas.tick_font_size(), wrap=True)
    return axes[:n_factors]


def _draw_intervals(ax: Axes, found: Estimates, rows: Array, factor: int) -> None:
    color, places = colors_of([found.columns[factor]]).tolist(), np.arange(len(rows))
    ax.axvline(0, color=canvas.ink(), linewidth=0.6)
    ax.hlines(places, found.lower[rows, factor], found.upper[rows, factor], color)
    faces = np.where(found.excludes_zero[rows, factor, None], color, ax.get_facecolor()[:3])
    ax.scatter(
        found.mean[rows, factor],
        places,
        24 * canvas.style_scale() ** 2,
        faces,
        edgecolors=color,
        zorder=3,
    )
    ax.set_ylim(len(rows) - 0.4, -0.6)
