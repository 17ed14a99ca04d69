"""The further rows of `plot_modes`: what differs, each mode's partition, and the orientations."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.draws import event_dims, flatten
from arviz_multimodal.reporting.frame import entry_names
from arviz_multimodal.reporting.mode_tables import transform_texts
from arviz_multimodal.reporting.plots import canvas
from arviz_multimodal.reporting.plots.colors import (
    Clusters,
    clusters_in_mode,
    colors_of,
    estimated_clusters,
)
from arviz_multimodal.reporting.plots.items import ItemGrid, evenly, share_shown, spread_sample
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.shapes import raw_variables
from arviz_multimodal.reporting.wording import counted, labels_along

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BAR_HEIGHT = 0.36
MOST_ENTRIES = 4
VISIBLE_SHIFT, VISIBLE_RATIO = 0.5, 1.5  # between the modes' means, in sd, and between their sd
MOST_ORIENTATIONS = 10
VISIBLE_WEIGHT = 0.005  # a smaller share or mass has no bar to see
MOST_ITEMS = 1000
NAMED_BLOCK = 0.03  # the least part of a row that has room for its cluster's name


class Row(NamedTuple):
    n_panels: int
    height: float
    draw: Callable[[Array], None]


def further_rows(result: Result) -> list[Row]:
    modes, rows, size = result.written("modes"), [], min(result.n_modes, 30)
    if size > 1 and "entry_mean" in modes:
        telling = _telling_entries(result)
        rows.append(Row(len(telling), 1.3 + 0.22 * size, partial(_draw_entries, telling)))
    for name in result.allocations:
        if name in result.written("mode_estimates"):
            items, partitions = _partitions(result, name)
            below = canvas.label_width(items.labels(evenly(np.arange(items.size), 100)))
            draw = partial(_draw_partitions, name, items, partitions)
            rows.append(Row(1, 1.2 + 0.35 * size + below, draw))
    return rows + orientation_rows(result)


def orientation_rows(result: Result) -> list[Row]:
    """One, unless it would only repeat the modes: each in one orientation, with nothing beside."""
    if not (listed := result.written("orientations")):
        return []
    kept = _chief_orientations(listed)
    modes, is_weighed = listed["mode"].values[kept], np.isfinite(listed["mass"].values).all()
    if is_weighed and len({*modes}) == len(modes) > 1 and not _rest(listed, kept).any():
        return []
    names = _orientation_names(result, listed)
    height = 1.2 + max(0.4, 0.2 * canvas.count_lines(names)) * (len(names) + 1)
    return [Row(1, height, partial(_draw_orientations, listed, names))]


def draw_share_and_mass(
    ax: Axes, parts: Array, colors: Array, mass: Array, error: Array, zero: str = ""
) -> None:
    """Two bars a row. ``parts`` is (colour, row), and ``zero`` what to say of a share of 0."""
    places, shares = np.arange(parts.shape[1]), np.zeros(parts.shape[1])
    for part, color in zip(parts, colors, strict=True):
        held = part > 0
        ax.barh(places[held] - BAR_HEIGHT / 2, part[held], BAR_HEIGHT, shares[held], color=color)
        shares += part
    error, known = np.nan_to_num(error), np.isfinite(mass)
    # Open bars, since any fill would be some chain's colour in some style.
    look: dict[str, Any] = {"fill": False, "hatch": "///", "edgecolor": canvas.ink(), "lw": 0.8}
    look |= {"xerr": error[known], "ecolor": canvas.ink()}
    ax.barh(places[known] + BAR_HEIGHT / 2, mass[known], BAR_HEIGHT, **look)
    for place, share, weight, margin in zip(places, shares.round(12), mass, error, strict=True):
        text = f"share {canvas.probability(share)}"
        _note(ax, text if share else zero or text, share, place - BAR_HEIGHT / 2)
        _note(
            ax,
            _mass_text(weight, margin),
            min(np.nan_to_num(weight) + margin, 1),
            place + BAR_HEIGHT / 2,
        )
    spare = max(0, 3 - len(places)) / 2  # keeps one or two bars from filling the panel
    ax.set(xlim=(0, 1.4), xticks=np.linspace(0, 1, 5))
    ax.set_ylim(len(places) - 0.4 + spare, -0.6 - spare)
    ax.spines["bottom"].set_bounds(0, 1)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(False)


def _mass_text(mass: float, error: float) -> str:
    if not np.isfinite(mass):
        return "mass unknown"
    # The error of a mass of 0 is its upper bound.
    return (
        f"mass {canvas.probability(mass)}"
        if mass
        else f"mass < {max(np.ceil(100 * error), 1) / 100:.2f}"
    )


def _note(ax: Axes, text: str, x: float, y: float) -> None:
    ax.annotate(text, (x, y), (4, 0), textcoords="offset points", va="center")


def _telling_entries(result: Result) -> dict[str, Array]:
    """The (mean or sd, mode) of the first stored entry, and of those that visibly differ."""
    modes = result.written("modes").transpose("entry", "mode", ...)
    sd = modes["entry_sd"]
    differs = abs(modes["entry_separation"]).max("mode") >= VISIBLE_SHIFT
    differs |= sd.max("mode") > VISIBLE_RATIO * sd.min("mode")
    names, found = labels_along(modes, "entry"), dict[str, Array]()
    for at in np.union1d([0], np.flatnonzero(differs.values)):
        stored = names[at], np.stack([modes["entry_mean"].values[at], sd.values[at]])
        found.setdefault(*_as_deterministic(result, names[at]) or stored)
    return dict(islice(found.items(), MOST_ENTRIES))


def _as_deterministic(result: Result, entry: str) -> tuple[str, Array] | None:
    """Modes are sought in free variables, but a reader knows a raw one by its Deterministic."""
    assert result.modes is not None
    draws, label = result.made("aligned") or result.raw, result.modes.label
    if len(np.unique(label[label >= 0])) < result.n_modes:  # draws were selected since
        return None
    for raw, made in raw_variables(result).items():
        names = entry_names(raw, draws, event_dims(draws[raw]))
        if entry in names and draws[raw].shape == draws[made].shape:
            at = names.index(entry)
            values = np.asarray(flatten(draws[made]).reshape(len(label), -1)[:, at])
            parts = (values[label == mode] for mode in range(result.n_modes))
            name = entry_names(made, draws, event_dims(draws[made]))[at]
            return name, np.transpose([(part.mean(), part.std()) for part in parts])
    return None


def _draw_entries(entries: dict[str, Array], axes: Array) -> None:
    from matplotlib.colors import to_rgb

    for at, (ax, (name, (mean, sd))) in enumerate(zip(axes, entries.items(), strict=True)):
        places, ends = np.arange(len(mean)), mean + np.outer([0, -2, 2], sd)
        canvas.draw_intervals(ax, places, ends, np.array([to_rgb(canvas.ink())]))
        canvas.label_rows(ax, list(map(str, places)))
        ax.set(xlabel=canvas.plain(name, 24), ylabel="" if at else "mode")
        ax.margins(x=0.08)
    canvas.set_title(axes[0], "What differs most: mean ± 2 sd", loc="left")


def _partitions(result: Result, name: str) -> tuple[ItemGrid, list[Clusters]]:
    """Each in the colours of the first mode's, and that in those of any stored estimate."""
    estimates = result.written("mode_estimates")[name].transpose("mode", ...)
    items = ItemGrid(estimates, list(map(str, estimates.dims[1:])))
    if result.n_modes > 1:
        found = (clusters_in_mode(result, name, mode) for mode in range(result.n_modes))
        return items, [each for each in found if each]
    only = Clusters.numbered(np.unique(estimates.values, return_inverse=True)[1].ravel())
    if step := result.partition(name):
        stored = estimated_clusters(result, step)
        only = stored.matched(only.labels) if len(stored.labels) == items.size else only
    return items, [only]


def _draw_partitions(name: str, items: ItemGrid, partitions: list[Clusters], axes: Array) -> None:
    (ax,) = axes
    slots = np.array([partition.slots[partition.labels] for partition in partitions])
    kept = spread_sample(slots, MOST_ITEMS)
    kept = kept[np.lexsort(slots[::-1, kept])]
    for row, partition in enumerate(partitions):
        labels = partition.labels[kept]
        starts = np.flatnonzero(np.diff(labels, prepend=-1))
        sizes, colors = np.diff(starts, append=len(kept)), colors_of(slots[row, kept[starts]])
        spans = list(zip(starts - 0.5, sizes, strict=True))
        look: dict[str, Any] = {
            "edgecolor": ax.get_facecolor(),
            "linewidth": 0.8 * (len(spans) < 60),
        }
        ax.broken_barh(spans, (row - 0.42, 0.84), facecolors=colors, **look)
        for start, size, color in zip(starts, sizes, colors, strict=True):
            text = canvas.plain(partition.names[labels[start]], 12)
            if size / len(kept) >= NAMED_BLOCK * len(text) / 2:
                look = {"color": canvas.legible_on(color), "ha": "center", "va": "center"}
                ax.text(start + (size - 1) / 2, row, text, **look)
    counts = [counted(len(partition.names), "cluster") for partition in partitions]
    canvas.label_rows(ax, [f"mode {mode}: {count}" for mode, count in enumerate(counts)])
    canvas.label_ticks(ax.xaxis, items.labels(kept), gap=1.5)
    ax.set(xlim=(-0.5, len(kept) - 0.5), xlabel=canvas.plain(items.title))
    ax.grid(False)
    part = share_shown(len(kept), items.size)
    canvas.set_title(ax, f"Each mode's partition of {canvas.plain(name)}{part}", loc="left")
    if partitions[0].title != "cluster":
        ax.set_title(canvas.plain(partitions[0].title), loc="right", size="small", style="italic")


def _chief_orientations(listed: xr.Dataset) -> Array:
    """The heaviest and the most visited, in their stored order."""
    weight = np.fmax(listed["mass"].values, listed["share"].values)
    most = np.clip((weight >= VISIBLE_WEIGHT).sum(), 1, MOST_ORIENTATIONS)
    return np.sort(np.argsort(-weight, kind="stable")[:most])


def _rest(listed: xr.Dataset, kept: Array) -> Array:
    """The share and the mass of all other orientations; zeros if neither could be seen."""
    share, mass = (np.delete(listed[name].values, kept).sum() for name in ("share", "mass"))
    rest = np.array([share, mass + float(listed["unlisted_mass"])])
    return rest if (rest >= VISIBLE_WEIGHT).any() else np.zeros(2)


def _orientation_names(result: Result, listed: xr.Dataset) -> list[str]:
    texts = [found for s in result.alignments if (found := transform_texts(result, listed, s))]
    names = []
    for at in _chief_orientations(listed):
        mode = f"mode {listed['mode'].values[at]}: " * (result.n_modes > 1)
        name = mode + "; ".join(each[at] for each in texts)
        name = re.sub(r"(?<![^ ])-", "\N{MINUS SIGN}", name)  # a hyphen is easy to miss
        names.append(textwrap.fill(name, canvas.LONGEST_LABEL, max_lines=4))
    return names


def _draw_orientations(listed: xr.Dataset, names: list[str], axes: Array) -> None:
    (ax,), kept = axes, _chief_orientations(listed)
    share, mass, error = (listed[name].values for name in ("share", "mass", "mass_error"))
    unvisited = mass[share == 0].sum() + float(listed["unlisted_mass"])
    rows = np.stack([share, mass, error])[:, kept]
    if (rest := _rest(listed, kept)).any():
        rows, names = np.column_stack([rows, [*rest, np.nan]]), [*names, "all others"]
    gray = np.full((1, 3), 0.25)
    draw_share_and_mass(ax, rows[:1], gray, rows[1], rows[2], "no chain went here")
    canvas.label_ticks(ax.yaxis, names)
    ax.set_ylabel("order and signs")
    lost = f": {canvas.percent(unvisited)} of the mass lies where no chain went"
    canvas.set_title(ax, "Orientations" + lost * bool(unvisited >= VISIBLE_WEIGHT), loc="left")
