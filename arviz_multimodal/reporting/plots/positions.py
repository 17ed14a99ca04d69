"""`plot_positions`: latent points with their credible ellipses."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import event_dims, get_variable
from arviz_multimodal.data.observed import Observed, matched, read_observed
from arviz_multimodal.errors import check_count, listing, warn
from arviz_multimodal.reporting.estimates import Shown, show
from arviz_multimodal.reporting.plots import canvas
from arviz_multimodal.reporting.plots.colors import (
    clusters_in_mode,
    colors_of,
    estimated_clusters,
    marker_of,
)
from arviz_multimodal.reporting.plots.columns import Columns
from arviz_multimodal.reporting.plots.items import ItemGrid, groups_of, share_shown, spread_sample
from arviz_multimodal.reporting.plots.reading import Coords, check_item_coords
from arviz_multimodal.reporting.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED = 50
GAP = 2  # points between a mark and its name
MOST_ELLIPSES = 150  # more hide the points
MOST_RANKED = 500
NO_POSITIONS = (
    "The result has no positions to plot. Pass all of what summarize returns for a Positions role."
)


def plot_positions(
    result: Data,
    var_name: str | None = None,
    *,
    source: str | None = None,
    mode: int | Literal["all"] | None = None,
    prob: float | None = None,
    edges: Any = None,
    by: Observed = None,
    coords: Coords | None = None,
    max_items: int = 5000,
    ax: Axes | None = None,
) -> Axes:
    """Plot latent positions, each with an ellipse that holds a share ``prob`` of its draws.

    Points that are linked to them, such as cluster centres, are stars. Points on a line are drawn
    as sorted intervals.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `summarize` with a `Positions` role.
    var_name : str, optional
        By default, the role's points. Aligned loadings or scores can be drawn as points too.
    source, mode, prob
        As in `table`.
    edges : str, DataArray, DataFrame, array, sparse matrix or list of pairs, optional
        An adjacency matrix, or its name in ``observed_data`` or ``constant_data``; or pairs of
        the points' labels. An entry that is neither zero nor NaN is an edge.
    by : str, DataArray, Series or array, optional
        A group for each point, or the name of a coordinate or of data that holds one. By default,
        the clusters of a stored partition of the same items.
    coords : dict, optional
        Labels of the points to keep, and of the axes. Of more than two axes, the first two are
        drawn.
    max_items : int, default 5000
        Of more points, a sample of this many is drawn. At most 150 get an ellipse, and up to 50
        are named where there is room.
    ax : Axes, optional

    Returns
    -------
    Axes

    See Also
    --------
    Positions : The role that removes shifts, rotations and reflections.
    table : The coordinates, with intervals.

    References
    ----------
    .. [1] Hoff, P. D., Raftery, A. E. and Handcock, M. S. (2002). Latent space approaches to social
       network analysis. Journal of the American Statistical Association 97, 1090–1098.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> z = rng.normal(3 * rng.normal(size=(8, 2)), 0.2, size=(2, 100, 8, 2))
    >>> out = azm.summarize({"z": z}, azm.Positions("z", "z_dim_0", "z_dim_1"))
    >>> len(azm.plot_positions(out, edges=[(0, 1), (1, 2)]).patches)
    8
    """
    check_count("max_items", max_items)
    opened = Result.open(result, lacking=NO_POSITIONS)
    name = _name(opened, var_name)
    check_item_coords(coords, opened.raw[name])
    table = Columns.read(show(opened, name, source=source, mode=mode, prob=prob), name, coords)
    slots, names, title = _groups(table.shown, table.items, by)
    is_line = len(table.columns) == 1
    limit = min(max_items, MOST_RANKED) if is_line else max_items
    kept = spread_sample(slots[None, table.rows], limit)
    pairs = None if edges is None else _edges(opened, table.items, edges)
    if is_line and pairs is not None:
        raise ValueError(f"{name!r} lies on a line, where edges cannot be drawn. Leave them out.")
    width = 6.5 + (0.6 + canvas.label_width(list(names.values())) if names else 0)
    height = canvas.ranking_height(len(kept)) if is_line else 6.3
    ax = canvas.get_axes(ax, (1, 1), (width, height))[0]
    own = slots[table.rows[kept]]
    if is_line:
        note = _draw_line(ax, table, kept, own)
    else:
        note = _draw_plane(ax, table, kept, own)
        if pairs is not None:
            _draw_edges(ax, table, kept, pairs)
        note += _draw_linked(ax, table)
    if names:
        present = np.unique(own)
        canvas.add_key([ax], present, [names[slot] for slot in present], title, markers=not is_line)
    part = share_shown(len(kept), len(table.rows))
    title = f"{canvas.plain(name, 20)}, {table.shown.title}{part}\n{note}"
    canvas.set_title(ax, canvas.flagged(title, table.shown.verdict))
    return ax


def _name(result: Result, var_name: str | None) -> str:
    if var_name is not None:
        if not event_dims(get_variable(result.raw, var_name)):
            raise ValueError(f"{var_name!r} is a scalar. Name a variable that holds points.")
        return var_name
    moved = [s.action for s in result.alignments if not s.action.reach(result.raw).only_permutes]
    if not (moved := [action for action in moved if not result.period(action.lead)]):
        raise ValueError(NO_POSITIONS)
    return max(moved, key=lambda action: action.reach(result.raw).shifts).lead


def _groups(shown: Shown, items: ItemGrid, by: Observed) -> tuple[Array, dict[int, str], str]:
    """Each item's colour slot, the slots' names, and their title."""
    result = shown.result
    if by is not None:
        codes, names, title = groups_of(by, items, result.ledger.groups)
        return codes, dict(enumerate(names)), title
    for step in result.partitions:
        estimate = result.written("partition")[step.name]
        if list(estimate.dims) == items.dims and estimate.shape == items.shape:
            own = isinstance(shown.mode, int) and clusters_in_mode(result, step.name, shown.mode)
            found = own or estimated_clusters(result, step)
            named = dict(zip(found.slots, found.names, strict=True))
            return found.slots[found.labels], named, found.title
    return np.zeros(items.size, int), {}, ""


def _edges(result: Result, items: ItemGrid, edges: Any) -> Array:
    """As (edge, end) flat positions of the items."""
    if sparse.issparse(edges):
        if edges.shape != (items.size, items.size):
            raise ValueError(f"edges has shape {edges.shape}, but there are {items.size} points.")
        return np.transpose(edges.nonzero())
    if not isinstance(edges, str | xr.DataArray | pd.DataFrame | np.ndarray):
        edges = np.array(list(edges), object)
        if not len(edges):
            return np.empty((0, 2), int)
    given = read_observed(result.ledger.groups, edges, argument="edges")
    if given.shape == (items.size, items.size) and (items.size > 2 or given.dtype != object):
        if len(items.dims) == 1 and len({*given.dims}) == 2:
            for dim in given.dims:
                given = matched(given, dim, items.variable[items.dims[0]], result.ledger.groups)
        return np.argwhere(np.nan_to_num(given.values.astype(float)))
    if given.ndim != 2 or given.shape[1] != 2 or len(items.dims) != 1:
        raise ValueError(
            f"edges has shape {given.shape}. Pass a {items.size} by {items.size} adjacency matrix, "
            "or pairs of the points' labels. SciPy's squareform makes a triangle square."
        )
    ends, labels = given.values.ravel(), items.variable.get_index(items.dims[0])
    if ((found := labels.get_indexer_for(ends)) < 0).any() or len(found) != len(ends):
        raise ValueError(
            f"edges names {listing(pd.unique(ends[~pd.Index(ends).isin(labels)]))}, but the points "
            f"are labelled {listing(labels)}. Use those labels, each for one point."
        )
    return found.reshape(-1, 2)


def _draw_line(ax: Axes, table: Columns, kept: Array, slots: Array) -> str:
    order = np.argsort(-table.estimate[kept, 0], kind="stable")
    ends = table.ends(kept[order])[..., 0]
    canvas.draw_intervals(ax, np.arange(len(kept)), ends, colors_of(slots[order]))
    canvas.label_rows(ax, table.labels(kept[order]))
    ax.set(xlabel=_axis_titles(table)[0], ylabel=canvas.plain(table.items.title))
    return f"Lines are {table.shown.interval.brief}s"


def _axis_titles(table: Columns) -> list[str]:
    labels = table.factor_labels[:2]
    return [canvas.plain(f"{table.factor_title} {label}".strip() or table.name) for label in labels]


def _draw_plane(ax: Axes, table: Columns, kept: Array, slots: Array) -> str:
    points = table.estimate[kept, :2]
    if np.isnan(points).all(axis=0).any():
        warn("One of the two axes is absent from all these draws. Choose others with coords=.")
    area = float(np.clip(4000 / len(kept), 3, 28)) * canvas.style_scale() ** 2
    for slot in np.unique(slots):
        look: dict[str, Any] = {"marker": marker_of(slot), "linewidths": 0, "zorder": 3}
        own = points[slots == slot]
        ax.scatter(own[:, 0], own[:, 1], area, colors_of([slot]), **look)
    circled = spread_sample(slots[None], MOST_ELLIPSES)
    _draw_ellipses(ax, table, kept[circled], colors_of(slots[circled]))
    ax.set_aspect("equal", adjustable="datalim")  # distances are what the model knows
    ax.autoscale_view()
    if len(kept) <= MOST_NAMED:
        _name_points(ax, points, table.labels(kept))
    x, y = _axis_titles(table)
    ax.set(xlabel=x, ylabel=y)
    note = f"Ellipses hold {100 * table.shown.interval.prob:g}% of a point's draws"
    note += f", for {len(circled)} of the points" if len(circled) < len(kept) else ""
    return note + (f"; 2 of {len(table.columns)} axes" if len(table.columns) > 2 else "")


def _draw_ellipses(ax: Axes, table: Columns, kept: Array, colors: Array) -> None:
    """Shaped as the draws' covariance, and sized by counting them: they may not be normal."""
    from matplotlib.patches import Ellipse

    opacity, edge = float(np.clip(0.8 / len(kept), 0.01, 0.15)), 0.6 if len(kept) < 20 else 0.3
    for draws, color in zip(table.draws(kept)[..., :2].swapaxes(0, 1), colors, strict=True):
        draws = draws[~np.isnan(draws).any(axis=1)].astype(float)
        if len(draws) < 3:
            continue
        centre = draws.mean(axis=0)
        variances, axes = np.linalg.eigh(np.cov(draws.T))
        spreads = np.sqrt(np.maximum(variances, 1e-12 * variances.max() + np.finfo(float).tiny))
        radius = np.quantile(
            np.hypot(*((draws - centre) @ axes / spreads).T), table.shown.interval.prob
        )
        angle = np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
        look: dict[str, Any] = {"facecolor": (*color, opacity), "edgecolor": (*color, edge)}
        width, height = 2 * radius * spreads
        ax.add_patch(Ellipse(centre, width, height, angle=angle, linewidth=0.6, **look))


def _name_points(ax: Axes, points: Array, labels: list[str], **look: Any) -> None:
    """Each name at a corner of its point where it covers no other name, if there is one."""
    from matplotlib.transforms import Bbox

    size, inches = 0.85 * canvas.tick_font_size(), np.array(ax.bbox.size) / ax.figure.dpi
    places = points * 72 * np.min(inches / np.fmax(1.1 * np.array(ax.dataLim.size), 1e-300))
    taken: list[Any] = []
    for point, place, label in zip(points, places, canvas.plain_labels(labels), strict=True):
        extent = np.array([len(label) * canvas.LETTER_WIDTH, 1]) * size + GAP
        for corner in np.array([(1, 1), (-1, 1), (1, -1), (-1, -1)]):
            if not (box := Bbox([place, place + corner * extent])).count_overlaps(taken):
                taken.append(box)
                look |= {"ha": "left" if corner[0] > 0 else "right", "size": size}
                look |= {"va": "bottom" if corner[1] > 0 else "top", "textcoords": "offset points"}
                ax.annotate(label, point, GAP * corner, **look)
                break


def _draw_edges(ax: Axes, table: Columns, kept: Array, pairs: Array) -> None:
    from matplotlib.collections import LineCollection

    places = np.full(table.items.size, -1)
    places[table.rows[kept]] = kept
    ends = np.unique(np.sort(places[pairs], axis=1), axis=0)
    ends = ends[(ends[:, 0] >= 0) & (ends[:, 0] != ends[:, 1])]
    look: dict[str, Any] = {"colors": canvas.ink(), "linewidths": 0.5, "zorder": 2}
    look["alpha"] = float(np.clip(100 / max(len(ends), 1), 0.03, 0.4))
    look["rasterized"] = len(ends) > canvas.MOST_VECTOR_POINTS
    ax.add_collection(LineCollection(list(table.estimate[ends][..., :2]), **look))


def _draw_linked(ax: Axes, table: Columns) -> str:
    """Other points of the same space. Loadings and scores share axes but are not such points."""
    shown, stored = table.shown, table.stored
    if (
        not stored
        or table.name != stored.action.lead
        or not stored.action.reach(shown.dataset).shifts
    ):
        return ""
    names = [name for name in list(stored.action.follows)[1:] if name in shown.dataset]
    drawn = []
    for name in names:
        linked = Columns.read(shown, name, None)
        if len(linked.rows) <= MOST_NAMED:
            points = linked.estimate[:, table.columns[:2]]
            area = 130 * canvas.style_scale() ** 2
            ax.scatter(
                points[:, 0],
                points[:, 1],
                s=area,
                c=canvas.ink(),
                marker="*",
                edgecolors=ax.get_facecolor(),
                zorder=4,
            )
            labels = [f"{name}[{label}]" if label else name for label in linked.labels(linked.rows)]
            _name_points(ax, points, labels, weight="bold", zorder=5)
            drawn.append(name)
    return f"\nStars: {canvas.plain(', '.join(drawn), 50)}" if drawn else ""
