"""`plot_aligned_trace`: raw draws beside aligned ones."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data._convergence import rhat
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import (
    Names,
    as_names,
    event_dims,
    flatten,
    get_variable,
)
from arviz_multimodal.data.steps import Step
from arviz_multimodal.errors import check_choice, check_count
from arviz_multimodal.reporting.plots import canvas
from arviz_multimodal.reporting.plots.colors import colors_of, estimated_clusters
from arviz_multimodal.reporting.plots.items import evenly, telling_entries
from arviz_multimodal.reporting.plots.naming import axis_dim, axis_title
from arviz_multimodal.reporting.plots.reading import (
    Coords,
    chosen_positions,
    keep_dims,
    nothing,
    result_for,
)
from arviz_multimodal.reporting.plots.variables import drawn_variables
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.verdict import judge
from arviz_multimodal.reporting.wording import labels_along

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SCREENED_DRAWS = 20  # from each chain, to find the entries that never vary
SQUASHED = 20  # times the 95% quantile; a larger maximum puts positive draws on a log scale


@dataclass(frozen=True)
class Row:
    """One entry of a variable, with a line for each component."""

    name: str
    label: str
    index: tuple[int | slice, ...]  # into the dims of one draw
    dim: str | None  # the components' dim, if the variable has one


@dataclass(frozen=True)
class Key:
    """The colours and names of a row's lines."""

    role: str
    title: str
    slots: Array
    names: list[str]


def plot_aligned_trace(
    result: Data,
    *,
    var_names: Names | None = None,
    source: str = "aligned",
    coords: Coords | None = None,
    max_rows: int = 6,
    axes: Any = None,
) -> Array:
    """Plot raw draws beside aligned ones, with a line for each component or factor.

    Chains are laid end to end. Each panel gives the largest R-hat of the lines in it.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `relabel`, `align_loadings` or `summarize`.
    var_names : str or list of str, optional
        By default, the aligned variables that `table` shows, except allocations and indicators.
    source : {"aligned", "clusters"}, default "aligned"
        ``"clusters"`` follows each cluster's own parameters, and so leaves out the spare
        components, whose draws come from the prior. The raw draws are then grey.
    coords : dict, optional
        Labels to keep, by dim.
    max_rows : int, default 6
        A variable with further dims has a row for each entry. Past this many rows, entries are
        taken at even steps, as their labels then say. Every variable gets at least one. Constants
        and the lower half of a symmetric matrix are left out.
    axes : array of Axes, optional
        Two for each row.

    Returns
    -------
    ndarray of Axes
        Of shape ``(rows, 2)``: raw, then aligned.

    See Also
    --------
    diagnose : R-hat of every variable, before and after.
    relabel, align_loadings : Make the aligned draws.

    References
    ----------
    .. [1] Vehtari, A., Gelman, A., Simpson, D., Carpenter, B. and Bürkner, P.-C. (2021).
       Rank-normalization, folding, and localization: an improved R-hat for assessing convergence
       of MCMC. Bayesian Analysis 16, 667–718.

    Examples
    --------
    >>> out = azm.relabel(azm.load_example("galaxies"), "component", allocation="z")
    >>> axes = azm.plot_aligned_trace(out, var_names=["mu", "sigma"])
    >>> axes.shape
    (2, 2)
    """
    check_count("max_rows", max_rows)
    opened = result_for(result, "'posterior_aligned' group", "relabel, align_loadings")
    if not (steps := opened.aligning):
        raise nothing("'posterior_aligned' group", "relabel, align_loadings")
    check_choice("source", source, ("aligned", "clusters"))
    raw, whole = keep_dims(opened.raw, coords), opened.made(source)
    if not whole:
        raise nothing("'posterior_clusters' group", "clusters")
    moved = keep_dims(whole, {d: at for d, at in (coords or {}).items() if d in whole.dims})
    names = as_names(var_names) or traced_names(opened, source)
    if not names or (
        source == "clusters" and not all(_is_by_one_cluster(opened, n) for n in names)
    ):
        raise ValueError(
            "A trace by cluster needs variables with one entry for each cluster. Name those, or "
            "pass source='aligned'."
        )
    rows = _rows(raw, names, steps, max_rows)
    keys = [_key(opened, row, source, coords) for row in rows]
    is_rescaled = any(step.kind == "factorization" for step in steps)
    sharing = {"sharex": True, "sharey": False if is_rescaled else "row"}
    grid = canvas.get_axes(axes, (len(rows), 2), _figure_size(keys), **sharing).reshape(-1, 2)
    title = "Aligned" if source == "aligned" else "By cluster"
    title += f", {opened.n_modes} modes" * (opened.n_modes > 1)
    for row, key, (left, right) in zip(rows, keys, grid, strict=True):
        colors = colors_of(key.slots) if key else [canvas.ink()]
        before, after = raw[row.name], get_variable(moved, row.name)
        _draw_panel(left, before, row, colors if source == "aligned" else ["0.5"], "Raw")
        _draw_panel(right, after, row, colors, title)
        left.set_ylabel(row.label)
    for ax in grid[-1]:
        ax.set_xlabel("draws, by chain")
    canvas.set_title(grid[0, 1], canvas.flagged(grid[0, 1].get_title(), judge(opened).verdict))
    _add_keys(grid[:, 1], keys)
    return grid


def traced_names(result: Result, source: str) -> tuple[str, ...]:
    """The variables that are drawn by default. A trace of labels or indicators is a solid block."""
    held = result.made(source)
    names = [name for step in result.aligning for name in step.writes[step.aligned_group]]
    names = [name for name in dict.fromkeys(names) if name in held]
    names = [n for n in names if source == "aligned" or _is_by_one_cluster(result, n)]
    usual = [n for n in drawn_variables(result, names) if n not in result.allocations]
    usual = [n for n in usual if not np.isin(_screened(held[n]), (0, 1)).all()] or usual
    return tuple(usual or names)


def _is_by_one_cluster(result: Result, name: str) -> bool:
    """Unlike a transition matrix, whose raw rows are not those of any cluster."""
    action = result.mixture_of(name)
    return name in result.made("clusters") and bool(
        action and len(action.axes(result.raw[name])) == 1
    )


def _screened(variable: xr.DataArray) -> Array:
    """A few (sample, ...) values from each chain."""
    return np.asarray(
        flatten(variable.isel(draw=evenly(np.arange(variable.sizes["draw"]), SCREENED_DRAWS)))
    )


def _rows(draws: xr.Dataset, names: tuple[str, ...], steps: list[Step], limit: int) -> list[Row]:
    component_dims = {dim for step in steps for dim in step.axis}
    rows = []
    for name in names:
        variable = get_variable(draws, name)
        if variable.dtype.kind not in "biuf":
            raise ValueError(f"{name!r} does not hold numbers, so it has no trace. Leave it out.")
        dims = event_dims(variable)
        # By position, because both axes of a transition matrix may have one name.
        lines = max((i for i, dim in enumerate(dims) if dim in component_dims), default=None)
        shape = [1 if i == lines else draws.sizes[dim] for i, dim in enumerate(dims)]
        n_entries = int(np.prod(shape))
        few = _screened(variable).astype(float)
        telling = telling_entries(few.reshape(len(few), -1), few.shape[1:]).reshape(few.shape[1:])
        entries = np.flatnonzero(telling if lines is None else telling.any(axis=lines))
        entries = entries if len(entries) else np.arange(n_entries)
        chosen = evenly(entries, max(1, limit // len(names)))
        for entry in chosen:
            index = [int(i) for i in np.unravel_index(entry, shape)]
            at = [labels_along(draws, d, [index[i]])[0] for i, d in enumerate(dims) if i != lines]
            label = [canvas.plain(name, 18), canvas.plain(f"[{', '.join(at)}]", 18) if at else ""]
            label.append(
                f"entry {entry + 1:,} of {n_entries:,}" if len(chosen) < len(entries) else ""
            )
            key = tuple(slice(None) if i == lines else j for i, j in enumerate(index))
            dim = None if lines is None else dims[lines]
            rows.append(Row(name, "\n".join(filter(None, label)), key, dim))
    return rows


def _key(result: Result, row: Row, source: str, coords: Coords | None) -> Key | None:
    if row.dim is None:
        return None
    whole = result.made(source)
    action = next((a for _, a in result.roles if row.dim in a.dims), None)
    if action and source == "clusters":
        step = result.partition(labels := action.following("labels")[0])
        assert step is not None
        found = estimated_clusters(result, step)
        size = whole.sizes[f"{labels}_cluster"]
        return Key(action.name, found.title, found.slots[:size], found.names[:size])
    slots = chosen_positions(whole, row.dim, coords)
    if action is None:
        return Key(row.dim, row.dim, slots, labels_along(whole, row.dim, slots))
    if action.follows.get(row.name) == "contrasts":  # which leave out the first component
        slots = slots + whole.sizes[action.dims[0]] - whole.sizes[row.dim]
    names = labels_along(whole, axis_dim(result, action), slots)
    return Key(action.name, axis_title(result, action), slots, names)


def _figure_size(keys: list[Key | None]) -> tuple[float, float]:
    """Wide enough for the key, and taller where many lines must be told apart."""
    names = [key.names for key in keys if key] or [[""]]
    least = min(0.15 * max(map(len, names)), 6)
    return 8.8 + max(map(canvas.label_width, names)), 0.6 + max(1.6 * len(keys), least)


def _draw_panel(ax: Axes, variable: xr.DataArray, row: Row, colors: Any, title: str) -> None:
    n_chains, n_draws = variable.sizes["chain"], variable.sizes["draw"]
    values = np.asarray(flatten(variable)[(slice(None), *row.index)], float)
    values = values.reshape(n_chains, n_draws, -1)
    # A NaN after each chain breaks the line there.
    lines = np.pad(values, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
    look: dict[str, Any] = {"linewidth": 0.6, "alpha": 0.85, "marker": "." if n_draws < 10 else ""}
    for line, color in zip(lines.reshape(-1, lines.shape[2]).T, cycle(colors)):
        gaps = np.isnan(line)
        alone = ~gaps & np.roll(gaps, 1) & np.roll(gaps, -1)  # a draw that no line would reach
        marks: dict[str, Any] = (
            {"marker": ".", "markevery": alone, "markersize": 2}
            if n_draws >= 10 and alone.any()
            else {}
        )
        ax.plot(
            line, color=color, rasterized=values.size > canvas.MOST_VECTOR_POINTS, **look | marks
        )
    held = values[np.isfinite(values)]
    if held.size and held.min() > 0 and held.max() > SQUASHED * np.quantile(held, 0.95):
        ax.set_yscale("log")
    starts = np.arange(n_chains) * (n_draws + 1) - 1
    borders = starts[1:] if n_draws > 1 else starts[:0]
    ax.vlines(borders, 0, 1, canvas.ink(), transform=ax.get_xaxis_transform(), linewidth=0.5)
    ax.set_xlim(-1, starts[-1] + n_draws + 1)
    canvas.label_ticks(ax.xaxis, labels_along(variable, "chain"), starts + (n_draws + 1) / 2, False)
    ax.tick_params(axis="x", length=0)
    ax.grid(False, axis="x")
    canvas.set_title(ax, title + _largest_rhat(values))


def _largest_rhat(values: Array) -> str:
    """Of the lines that every draw holds."""
    whole = np.isfinite(values).all(axis=(0, 1)) & (values.shape[1] > 1)
    chain = np.repeat(np.arange(len(values)), values.shape[1])
    largest = np.fmax.reduce(rhat(values.reshape(len(chain), -1)[:, whole], chain), initial=np.nan)
    if np.isnan(largest):
        return ", R-hat undefined"
    return f", R-hat {largest:.2f}" + ("" if whole.all() else " of the unbroken lines")


def _add_keys(axes: Array, keys: list[Key | None]) -> None:
    """One for each set of lines, beside the rows that it colours."""
    merged: dict[tuple[str, str], tuple[list[Axes], dict[int, str]]] = {}
    for ax, key in zip(axes, keys, strict=True):
        if key:
            beside, names = merged.setdefault((key.role, key.title), ([], {}))
            beside.append(ax)
            names.update(zip(key.slots, key.names, strict=True))
    for (_, title), (beside, names) in merged.items():
        canvas.add_key(beside, sorted(names), [names[slot] for slot in sorted(names)], title)
