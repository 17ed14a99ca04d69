"""`plot_components`: each component's or cluster's parameters, and the density that they give."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.action import Action
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import Names, as_names, event_dims, is_unnamed_dim
from arviz_multimodal.data.observed import Observed
from arviz_multimodal.errors import check_count, listing
from arviz_multimodal.reporting import wording
from arviz_multimodal.reporting.component_tables import cluster_facts, component_sizes, whole_draws
from arviz_multimodal.reporting.estimates import Shown, show
from arviz_multimodal.reporting.plan import plan
from arviz_multimodal.reporting.plots import canvas
from arviz_multimodal.reporting.plots.colors import (
    clusters_in_mode,
    colors_of,
    estimated_clusters,
    marker_of,
)
from arviz_multimodal.reporting.plots.columns import aligned_columns, ends_of
from arviz_multimodal.reporting.plots.density import Family, draw_density, fitted_density
from arviz_multimodal.reporting.plots.ellipses import draw_ellipses, find_ellipses
from arviz_multimodal.reporting.plots.items import ItemGrid, telling_entries
from arviz_multimodal.reporting.plots.naming import (
    axis_dim,
    axis_title,
    dims_title,
)
from arviz_multimodal.reporting.plots.reading import (
    Coords,
    check_item_coords,
    chosen_positions,
    nothing,
    result_for,
)
from arviz_multimodal.reporting.plots.variables import drawn_variables
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.shapes import transition_axes
from arviz_multimodal.reporting.wording import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PANELS_IN_ROW = 4  # a variable with more entries for each component shares one panel among them
MOST_PANELS = 16
LARGEST_MATRIX = 8  # components, up to which a matrix between them has room for its numbers
USUALLY = 0.95  # a cluster that is intact less often says so


@dataclass(frozen=True)
class Rows:
    """The components or clusters that are drawn."""

    dims: list[str]  # those of within, then the components'
    title: str
    kept: Array  # flat positions
    names: list[str]
    slots: Array


@dataclass(frozen=True)
class Panel:
    title: str
    ends: Array  # (estimate or lower or upper, row, entry)
    entries: list[str]
    entry_title: str = ""
    matrix_titles: tuple[str, str] | None = None  # if its entries are the components again


def plot_components(
    result: Data,
    var_names: Names | None = None,
    *,
    source: str | None = None,
    mode: int | Literal["all"] | None = None,
    prob: float | None = None,
    distribution: Any = None,
    weights: str | xr.DataArray | None = None,
    observed: Observed = None,
    coords: Coords | None = None,
    max_entries: int = 20,
    axes: Any = None,
    **parameters: Any,
) -> Array:
    """Plot each component's or cluster's parameters, and the fitted density over the data.

    The numbers are those of `table` with the same ``source``, ``mode`` and ``prob``. A component
    that is absent from some draws is summarised over the others, and named with their share.
    So is a cluster that is split or merged in over 5% of draws, with the share in which it is not.

    With no ``var_names`` or ``axes``, a first panel has each component's ellipse over
    ``observed_data``, if the result holds means and covariances that this data bears out. A
    covariance may be a matrix, a precision, a Cholesky factor, or scales with correlations.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `summarize`, `relabel` or `clusters`.
    var_names : str or list of str, optional
        By default, the number of items and the parameters in the first mixture's table, in at most
        16 panels. A network's weights can be named too, and have a row for each unit.
    source : {"aligned", "clusters", "representative", "reweighted"}, optional
        The default is that of `table`, and the title says which.
    mode, prob
        As in `table`.
    distribution, weights, observed, **parameters
        As in `membership`. They add a panel with the data and the mixture's density: for one
        feature, its mean, a pointwise band, and each component's weighted part; for two, the
        contours of its mean. It uses at most 2,000 draws, or 200 for two features. A parameter may
        be an array computed from the raw draws, and the parts are then left out.
    coords : dict, optional
        Labels to keep, by dim. They do not change the density.
    max_entries : int, default 20
        Of a variable with more entries for each component, those in which the components differ
        most are drawn, and the axis says so.
    axes : array of Axes, optional
        One for each panel.

    Returns
    -------
    ndarray of Axes
        The density or the ellipses, if any, and then the parameters. A variable has a panel for
        each of up to four entries, and otherwise one for all, as a transition matrix has.
        Constants and the lower half of a symmetric matrix get none.

    See Also
    --------
    table : The same numbers.
    mixture_density : The density, as numbers.
    plot_membership : Which component each item belongs to.

    Examples
    --------
    >>> import scipy.stats
    >>> out = azm.relabel(azm.load_example("galaxies"), "component", allocation="z")
    >>> density, mu = azm.plot_components(
    ...     out, "mu", distribution=scipy.stats.norm, weights="w", observed="y",
    ...     loc="mu", scale="sigma",
    ... )
    >>> mu.collections[1].get_offsets()[:, 0].round().tolist()
    [10.0, 21.0, 33.0]
    """
    check_count("max_entries", max_entries)
    family = Family.of(distribution, weights, observed, parameters)
    opened = result_for(result, "components", "relabel, clusters")
    opened.refuse_cut()
    names = as_names(var_names)
    action = mixture_action(opened, names)
    held = opened.made("clusters") or opened.made("aligned")
    lead = min(
        names or action.follows, key=lambda n: (action.follows[n] == "labels", n not in held)
    )
    shown = show(opened, lead, source=source, mode=mode, prob=prob)
    check_item_coords(coords, shown.dataset)
    draws = _read(shown, action, names)
    rows = _rows(shown, action, draws, coords)
    ellipses = None
    if axes is None and not (names or family or action.within):
        parameters = _read(shown, action, _parameters(shown, action))
        if ellipses := find_ellipses(shown, parameters, rows.dims[0]):
            draws = {name: each for name, each in draws.items() if name not in ellipses.factors}
    panels = [
        panel
        for name, variable in draws.items()
        for panel in _panels(shown, action, name, variable, rows, coords, max_entries)
    ]
    if not names:  # so that the narrow ones share rows
        panels.sort(key=lambda panel: len(panel.entries) > 1)
    omitted = len(panels) - MOST_PANELS if not names else 0
    panels = panels[:MOST_PANELS] if omitted > 0 else panels
    fitted = family and fitted_density(shown, action, family, rows.dims[-1])

    is_own, (layout, width) = axes is None, _layout(panels, rows)
    above = [(1, 3.4)] if fitted else [(1, 4.8)] if ellipses else []
    axes = canvas.get_rows(axes, above + layout, max(width, 8.5 if fitted else 7 * len(above)))
    if fitted:
        draw_density(axes[0], fitted, dict(zip(rows.kept, rows.slots, strict=True)))
    elif ellipses:
        draw_ellipses(axes[0], ellipses, rows.kept, rows.slots)
        canvas.add_key([axes[0]], rows.slots, rows.names, rows.title, markers=True)
    firsts = np.cumsum([0, *(count for count, _ in layout)])
    for place, (ax, panel) in enumerate(zip(axes[len(above) :], panels, strict=True)):
        if panel.matrix_titles:
            _draw_matrix(ax, panel, rows, *panel.matrix_titles)
        elif len(panel.entries) > 1:
            _draw_profiles(ax, panel, rows)
        else:
            _draw_rows(ax, panel, rows, is_named=not is_own or place in firsts)
    statistic = "Means" if shown.position is None else "Values"
    heading = canvas.flagged(
        f"{statistic} and {shown.interval.brief}s, {shown.title}", shown.verdict
    )
    heading += f"\n{omitted} more panels are left out: choose with var_names" * (omitted > 0)
    if is_own:
        canvas.set_heading(axes[0], heading)
    else:
        canvas.set_title(axes[len(above)], heading)
    return axes


def mixture_action(result: Result, names: tuple[str, ...] = ()) -> Action:
    """The first that only permutes, and that all these variables follow."""
    roles = sorted(result.roles, key=lambda role: role[0] != "components")
    actions = [a for _, a in roles if a.dims and a.reach(result.raw).only_permutes]
    actions += [t.action for t in plan(result) if t.layout == "weights" and t.action and names]
    if not actions:
        raise nothing("components", "relabel, clusters")
    for action in actions:
        if {*names} <= {*action.follows}:
            return action
    choices = " or from ".join(dict.fromkeys(listing(action.follows) for action in actions))
    raise ValueError(f"{listing(names)} must be of one mixture. Choose from {choices}.")


def _parameters(shown: Shown, action: Action) -> tuple[str, ...]:
    return tuple(n for n, way in action.follows.items() if way != "labels" and n in shown.dataset)


def _usual(shown: Shown, action: Action) -> list[str]:
    """Those of the mixture's table, or else its first."""
    held = _parameters(shown, action)
    tabled = (n for t in plan(shown.result) if t.layout == "components" for n in t.names)
    return drawn_variables(shown.result, (n for n in tabled if n in held)) or [*held[:1]]


def _read(shown: Shown, action: Action, names: tuple[str, ...]) -> dict[str, xr.DataArray]:
    """Draws by variable, with the components along one name. An allocation gives their sizes."""
    result, found = shown.result, {}
    labels = action.following("labels")
    is_by_cluster = shown.source == "clusters"
    for name in names or [*(() if is_by_cluster else labels[:1]), *_usual(shown, action)]:
        if name not in shown.dataset:
            raise ValueError(f"{name!r} is not among the draws of source={shown.source!r}.")
        if name in labels:
            sizes = component_sizes(shown, result.alignments_of(name)[0], name).values
            dims = [*action.within, action.name]
            shape = [shown.dataset.sizes[dim] for dim in dims]
            found[f"items in {name}"] = xr.DataArray(
                sizes.reshape(-1, *shape), dims=["draw", *dims]
            )
        elif is_by_cluster:
            found[name] = shown.draws(name)
        else:
            draws, own = whole_draws(shown, action, name)
            dims = list(map(str, draws.dims))
            dims[dims.index(own)] = action.name
            dims = [f"{d}_bis" if d in dims[:at] else d for at, d in enumerate(dims)]
            kept = {d: draws[d].values for d in dims if d in draws.indexes and d != action.name}
            found[name] = xr.DataArray(draws.values, kept, dims)
    return found


def _rows(
    shown: Shown, action: Action, draws: dict[str, xr.DataArray], coords: Coords | None
) -> Rows:
    result = shown.result
    if shown.source == "clusters":
        (labels,) = action.following("labels")
        facts, dim, step = (
            cluster_facts(shown, labels),
            f"{labels}_cluster",
            result.partition(labels),
        )
        own = isinstance(shown.mode, int) and clusters_in_mode(result, labels, shown.mode)
        found = own or (step and estimated_clusters(result, step))
        assert found
        kept = chosen_positions(shown.dataset, dim, coords)
        names = [f"{found.names[k]}\n{counted(facts['size'].iloc[k], 'item')}" for k in kept]
        if "intact" in facts:
            shares = zip(names, facts["intact"].iloc[kept], strict=True)
            names = [n + f", {canvas.percent(s)} intact" * bool(s < USUALLY) for n, s in shares]
        return Rows([dim], found.title, kept, names, found.slots[kept])
    grid = ItemGrid(shown.dataset, [*action.within, action.name])
    names = ItemGrid(shown.dataset, [*action.within, axis_dim(result, action)]).labels(
        np.arange(grid.size)
    )
    slots = np.arange(grid.size) % grid.shape[-1]
    stored = next(s for s in result.alignments if s.action.name == action.name)
    if matches := aligned_columns(shown, stored):
        names = [f"{a}\naligned as {b}" for a, b in zip(names, matches[0].ravel(), strict=True)]
        slots = matches[1].ravel()
    presence = np.ones(grid.size)
    for variable in draws.values():
        held = variable.notnull().any([d for d in event_dims(variable) if d not in grid.dims])
        presence = np.minimum(presence, held.mean("draw").transpose(*grid.dims).values.ravel())
    kept = np.array([k for k in grid.chosen(coords) if presence[k]], int)
    if not len(kept):
        raise ValueError("None of these components is present in the draws shown. Choose others.")
    names = [
        names[k] + f"\nin {canvas.percent(presence[k])} of draws" * bool(presence[k] < 1)
        for k in kept
    ]
    title = dims_title([*action.within, axis_title(result, action)], "group")
    return Rows(grid.dims, title, kept, names, slots[kept])


def _panels(
    shown: Shown,
    action: Action,
    name: str,
    draws: xr.DataArray,
    rows: Rows,
    coords: Coords | None,
    limit: int,
) -> list[Panel]:
    dims = [dim for dim in event_dims(draws) if dim not in rows.dims]
    entries = ItemGrid(draws, dims, f"entry of {name}")
    values = draws.transpose("draw", *rows.dims, *entries.dims).values
    values = values.reshape(len(values), -1, entries.size)
    is_square = len(dims) == len(rows.dims) == 1 and dims[0].removesuffix("_bis") in action.dims
    if is_square and entries.size == values.shape[1] and 1 < len(rows.kept) <= LARGEST_MATRIX:
        ends = ends_of(shown, values[:, rows.kept][:, :, rows.kept], name)
        axes = transition_axes(shown.result.raw[name], action)
        ends = ends.swapaxes(1, 2) if axes and axes[0] > axes[1] else ends
        own = [dim for dim in event_dims(shown.result.raw[name]) if not is_unnamed_dim(dim)]
        down, across = own if len(own) == 2 else (rows.title, rows.title)
        titles = (f"from {rows.title}", f"to {rows.title}") if axes else (down, across)
        return [Panel(name, ends, rows.names, matrix_titles=titles)]
    chosen = entries.chosen(coords)
    is_telling = telling_entries(values.reshape(-1, entries.size).astype(float), entries.shape)
    # A profile keeps its fixed entries, which are part of its shape.
    if (len(chosen) <= PANELS_IN_ROW or len(dims) > 1) and is_telling[chosen].any():
        chosen = chosen[is_telling[chosen]]
    kept, title = chosen, canvas.plain(entries.title)
    if len(chosen) > limit:
        means = np.nansum(values, axis=0) / np.fmax((~np.isnan(values)).sum(axis=0), 1)
        spread = np.ptp(means[np.ix_(rows.kept, chosen)], axis=0)
        kept = chosen[np.sort(np.argsort(-spread, kind="stable")[:limit])]
        title += f": the {limit} of {len(chosen):,} that differ most"
    ends, labels = ends_of(shown, values[:, :, kept][:, rows.kept], name), entries.labels(kept)
    if len(chosen) > PANELS_IN_ROW:
        return [Panel(name, ends, labels, title)]
    if not any(map(is_unnamed_dim, dims)):  # a number alone would not say which of two dims it is
        labels = [f"{entries.title} {label}" if label.isdigit() else label for label in labels]
    heads = [f"{name}[{label}]" if entries.dims else name for label in labels]
    return [Panel(head, ends[..., [at]], [""]) for at, head in enumerate(heads)]


def _layout(panels: list[Panel], rows: Rows) -> tuple[list[tuple[int, float]], float]:
    """Rows of small panels, as even as they can be, and a row for each panel of profiles."""
    layout: list[tuple[int, float]] = []
    height = (
        float(np.clip((0.06 + 0.18 * canvas.count_lines(rows.names)) * len(rows.kept), 0.9, 12))
        + 0.75
    )
    for has_entries, run in groupby(panels, lambda panel: len(panel.entries) > 1):
        members = list(run)
        if has_entries:
            matrix = 0.9 + 0.6 * len(rows.kept)
            layout += [
                (1, matrix if p.matrix_titles else 2.6 + canvas.label_width(p.entries))
                for p in members
            ]
        else:
            parts = np.array_split(np.arange(len(members)), math.ceil(len(members) / PANELS_IN_ROW))
            layout += [(len(part), height) for part in parts]
    layout[0] = (layout[0][0], layout[0][1] + 0.3)
    has_profiles = any(len(panel.entries) > 1 for panel in panels)
    widest = max(2.1 * max(count for count, _ in layout), 7.5 if has_profiles else 4.5)
    return layout, widest + 0.7 + canvas.label_width(rows.names) * (1 + has_profiles)


def _draw_rows(ax: Axes, panel: Panel, rows: Rows, is_named: bool) -> None:
    from matplotlib.ticker import MaxNLocator

    canvas.draw_intervals(ax, np.arange(len(rows.kept)), panel.ends[..., 0], colors_of(rows.slots))
    canvas.label_rows(ax, rows.names)
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    ax.margins(x=0.08)
    ax.set(
        xlabel=canvas.plain(panel.title, 26), ylabel=canvas.plain(rows.title) if is_named else ""
    )
    if not is_named:
        ax.tick_params(labelleft=False)


def _draw_matrix(ax: Axes, panel: Panel, rows: Rows, down: str, across: str) -> None:
    """From each component to each, as in a transition matrix."""
    estimate = panel.ends[0]
    reach, is_signed = np.nan_to_num(abs(estimate)).max() or 1.0, bool((estimate < 0).any())
    cmap = "RdBu_r" if is_signed else "Greys"
    image = ax.imshow(
        estimate, cmap, vmin=-reach * is_signed, vmax=reach, aspect="auto", origin="upper"
    )
    inks = canvas.legible_on(image.to_rgba(estimate))
    for row, column in np.ndindex(estimate.shape):
        text = "\n".join(wording.estimate(*panel.ends[:, row, column]))
        ax.text(column, row, text, color=inks[row][column], ha="center", va="center", size="small")
    canvas.label_ticks(ax.yaxis, rows.names)
    canvas.label_ticks(ax.xaxis, rows.names, turn=False)
    ax.set(xlabel=f"{canvas.plain(panel.title)}: {canvas.plain(across)}", ylabel=canvas.plain(down))
    ax.grid(False)


def _draw_profiles(ax: Axes, panel: Panel, rows: Rows) -> None:
    """The components side by side at each entry."""
    places, n_rows = np.arange(len(panel.entries)), len(rows.kept)
    steps = (np.arange(n_rows) - (n_rows - 1) / 2) * min(0.7 / n_rows, 0.15)
    slots = rows.slots if len(rows.dims) == 1 else rows.kept
    size = float(np.clip(500 / (n_rows * len(places)), 2, 5)) * canvas.style_scale()
    for step, slot, (estimate, low, high) in zip(
        steps, slots, panel.ends.swapaxes(0, 1), strict=True
    ):
        (color,) = colors_of([slot])
        ax.vlines(places + step, low, high, [color], linewidth=size / 4)
        ax.plot(places + step, estimate, marker_of(slot), color=color, markersize=size)
    for place in places[1::2]:
        ax.axvspan(place - 0.5, place + 0.5, color=canvas.ink(), alpha=0.05, linewidth=0)
    canvas.label_ticks(ax.xaxis, panel.entries)
    ax.set(xlim=(-0.5, len(places) - 0.5), xlabel=panel.entry_title)
    ax.set_ylabel(canvas.plain(panel.title, 26))
    ax.grid(False, axis="x")
    canvas.add_key([ax], slots, rows.names, rows.title, markers=True)
