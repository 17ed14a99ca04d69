"""`plot_aligned_trace`: raw draws beside aligned ones."""

from __future__ import annotations

from dataclasses import dataclass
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
from arviz_multimodal.errors import check_count
from arviz_multimodal.reporting.plots import canvas
from arviz_multimodal.reporting.plots.colors import colors_of
from arviz_multimodal.reporting.plots.reading import (
    Coords,
    chosen_positions,
    keep_dims,
    nothing,
    result_for,
)
from arviz_multimodal.reporting.verdict import judge
from arviz_multimodal.reporting.wording import labels_along

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Row:
    """One entry of a variable, with a line for each component."""

    name: str
    label: str
    index: tuple[int | slice, ...]  # into the dims of one draw
    dim: str | None  # the components' dim, if the variable has one


def plot_aligned_trace(
    result: Data,
    *,
    var_names: Names | None = None,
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
        By default, every variable that was aligned, except allocations.
    coords : dict, optional
        Labels to keep, by dim.
    max_rows : int, default 6
        A variable with further dims has a row for each entry. Past this many rows only its first
        entries are drawn, as their labels then say. Every variable gets at least one.
    axes : array of Axes, optional
        Two for each row.

    Returns
    -------
    ndarray of Axes
        Of shape ``(rows, 2)``: raw, then aligned.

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
    whole = opened.made("aligned")
    raw, aligned = keep_dims(opened.raw, coords), keep_dims(whole, coords)
    rows = _rows(aligned, as_names(var_names) or _aligned_names(steps), steps, max_rows)
    size = _figure_size(aligned, rows)
    grid = canvas.get_axes(axes, (len(rows), 2), size, sharex=True, sharey="row").reshape(-1, 2)
    for row, pair in zip(rows, grid, strict=True):
        slots = chosen_positions(whole, row.dim, coords) if row.dim else None
        for ax, draws, title in zip(pair, (raw, aligned), ("Raw", "Aligned"), strict=True):
            _draw_panel(ax, get_variable(draws, row.name), row, slots, title)
        pair[0].set_ylabel(row.label)
    for ax in grid[-1]:
        ax.set_xlabel("draws, by chain")
    canvas.set_title(grid[0, 1], canvas.flagged(grid[0, 1].get_title(), judge(opened).verdict))
    _add_keys(grid[:, 1], rows, steps, whole, coords)
    return grid


def _aligned_names(steps: list[Step]) -> tuple[str, ...]:
    names = [name for step in steps for name in step.writes[step.aligned_group]]
    allocations = [name for step in steps for name in step.partitions]
    return tuple(dict.fromkeys([name for name in names if name not in allocations] or names))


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
        n_shown = min(n_entries, max(1, limit // len(names)) if limit else n_entries)
        for entry in range(n_shown):
            index = [int(i) for i in np.unravel_index(entry, shape)]
            at = [labels_along(draws, d, [index[i]])[0] for i, d in enumerate(dims) if i != lines]
            label = [canvas.plain(name, 18), canvas.plain(f"[{', '.join(at)}]", 18) if at else ""]
            label.append(f"{entry + 1} of {n_entries:,}" if n_shown < n_entries else "")
            key = tuple(slice(None) if i == lines else j for i, j in enumerate(index))
            dim = None if lines is None else dims[lines]
            rows.append(Row(name, "\n".join(filter(None, label)), key, dim))
    return rows


def _figure_size(draws: xr.Dataset, rows: list[Row]) -> tuple[float, float]:
    """Wide enough for the key, and taller where many lines must be told apart."""
    keys = [labels_along(draws, row.dim) for row in rows if row.dim] or [[""]]
    least = min(0.15 * max(map(len, keys)), 6)
    return 8.8 + max(map(canvas.label_width, keys)), 0.6 + max(1.6 * len(rows), least)


def _draw_panel(
    ax: Axes, variable: xr.DataArray, row: Row, slots: Array | None, title: str
) -> None:
    n_chains, n_draws = variable.sizes["chain"], variable.sizes["draw"]
    values = np.asarray(flatten(variable)[(slice(None), *row.index)], float)
    values = values.reshape(n_chains, n_draws, -1)
    # A NaN after each chain breaks the line there.
    lines = np.pad(values, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
    look: dict[str, Any] = {"linewidth": 0.6, "alpha": 0.85, "marker": "." if n_draws < 10 else ""}
    colors = [canvas.ink()] if slots is None else colors_of(slots)
    for line, color in zip(lines.reshape(-1, lines.shape[2]).T, colors, strict=True):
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


def _add_keys(
    axes: Array, rows: list[Row], steps: list[Step], whole: xr.Dataset, coords: Coords | None
) -> None:
    """One key for each alignment, beside the rows that it colours."""
    for step in steps:
        own = [i for i, row in enumerate(rows) if row.dim in step.axis]
        if dims := [str(rows[i].dim) for i in own]:
            dim = min(dims, key=step.axis.index)
            slots = np.unique(np.concatenate([chosen_positions(whole, d, coords) for d in dims]))
            canvas.add_key(list(axes[own]), slots, labels_along(whole, dim, slots), dim)
