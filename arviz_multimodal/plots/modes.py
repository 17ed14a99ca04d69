"""`plot_modes`: where the modes lie, which chains visit them, and what they weigh."""

from __future__ import annotations

import textwrap
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from scipy.spatial import ConvexHull, QhullError

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import SAMPLE_DIMS, flatten, with_sample_dims
from arviz_multimodal.errors import check_count, listing
from arviz_multimodal.plots import canvas
from arviz_multimodal.plots.colors import colors_of, marker_of
from arviz_multimodal.plots.items import spread_sample
from arviz_multimodal.plots.reading import (
    Coords,
    chosen_positions,
    keep_dims,
    labels_along,
    missing,
    open_result,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BAR_HEIGHT = 0.36
OUTLINED_SHARE = 0.9


def plot_modes(
    result: Data, *, coords: Coords | None = None, max_draws: int = 4000, axes: Any = None
) -> Array:
    """Plot the draws in two dimensions, by chain, and each mode's share of draws against its mass.

    The embedding is chosen to show the modes apart, so its axes have no units. An outline holds
    the central 90% of a mode's draws. A mode that only some chains visit has a share that says
    where chains started, not how probable it is. Masses carry their ``mass_error``.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `modes` or `summarize`.
    coords : dict, optional
        The chains and draws to keep. Shares are then of those; masses stay as they were.
    max_draws : int, default 4000
        Of more draws, the embedding shows a sample of this many. Shares count them all.
    axes : array of Axes, optional
        Two of them.

    Returns
    -------
    ndarray of Axes
        The embedding, then the bars.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(4, 500)) + [[0], [0], [10], [0]]
    >>> embedding, bars = azm.plot_modes(azm.modes({"x": x}, "x"))
    >>> [text.get_text() for text in embedding.texts]
    ['mode 0', 'mode 1']
    """
    check_count("max_draws", max_draws)
    ledger = open_result(result)
    if not ledger.find("modes"):
        raise missing("modes", "modes")
    if others := {*(coords or {})} - {*SAMPLE_DIMS}:
        raise ValueError(f"coords can select only chains and draws here, not {listing(others)}.")
    whole = with_sample_dims(ledger.groups["modes"][["label", "embedding"]])
    whole = whole.assign(ledger.groups["modes"][["mass", "mass_error"]].reset_coords(drop=True))
    modes, chains = keep_dims(whole, coords), chosen_positions(whole, "chain", coords)
    axes = canvas.get_axes(axes, (1, 2), (9.5, max(4, 1.5 + 0.4 * whole.sizes["mode"])))
    _draw_embedding(axes[0], modes, chains, max_draws)
    _draw_weights(axes[1], modes, chains)
    canvas.add_key([axes[1]], chains, labels_along(modes, "chain"), "chain")
    return axes


def _draw_embedding(ax: Axes, modes: xr.Dataset, chains: Array, max_draws: int) -> None:
    points, label = np.asarray(flatten(modes["embedding"])), np.asarray(flatten(modes["label"]))
    # Draws that vary along one axis only would have their rounding errors blown up on the other.
    points = np.where(points.std(axis=0) < 1e-6 * points.std(axis=0).max(), 0, points)
    colors = colors_of(np.repeat(chains, modes.sizes["draw"]))
    # In a random order, so that the last chain does not cover the others.
    shown = np.random.default_rng(0).permutation(
        spread_sample(label[None], max_draws or len(label))
    )
    area = float(np.clip(12000 / len(shown), 6, 25)) * canvas.style_scale() ** 2
    for mode in np.unique(label):
        own = shown[label[shown] == mode]
        look: dict[str, Any] = {"marker": marker_of(mode), "alpha": 0.7, "linewidths": 0}
        ax.scatter(points[own, 0], points[own, 1], area, colors[own], **look)
        name = f"mode {mode}" if modes.sizes["mode"] <= 4 else str(mode)
        _mark_mode(ax, points[label == mode], name, np.ptp(points[:, 0]))
    ax.margins(0.12)
    ax.set(xlabel="embedding axis 1", ylabel="embedding axis 2", xticks=[], yticks=[])
    part = "Draws" if len(shown) == len(label) else f"{len(shown):,} of {len(label):,} draws"
    canvas.set_title(ax, f"{part}, by chain")


def _mark_mode(ax: Axes, points: Array, name: str, whole_width: float) -> None:
    """Outline a mode, since two may touch. Its name goes inside if it is wide, and else above."""
    x, y = centre = np.median(points, axis=0)
    distances = (((points - centre) / np.fmax(points.std(axis=0), 1e-12)) ** 2).sum(axis=1)
    core = points[distances <= np.quantile(distances, OUTLINED_SHARE)]
    with suppress(QhullError):  # too few draws, or all on one line
        ax.fill(*core[ConvexHull(core).vertices].T, fill=False, color=canvas.ink(), lw=0.8)
    if np.ptp(points[:, 0]) > whole_width / 3:
        box = {"facecolor": ax.get_facecolor(), "edgecolor": "none", "alpha": 0.85}
        ax.text(x, y, name, ha="center", va="center", bbox=box)
    else:
        ax.annotate(name, (x, points[:, 1].max()), (0, 5), textcoords="offset points", ha="center")


def _draw_weights(ax: Axes, modes: xr.Dataset, chains: Array) -> None:
    label, numbers = modes["label"].transpose(*SAMPLE_DIMS).values, modes["mode"].values
    places, shares = np.arange(len(numbers)), np.zeros(len(numbers))
    for own, color in zip(label, colors_of(chains), strict=True):
        part = (own[:, None] == numbers).sum(axis=0) / label.size
        ax.barh(places - BAR_HEIGHT / 2, part, BAR_HEIGHT, shares, color=color)
        shares += part
    mass, error = modes["mass"].values, np.nan_to_num(modes["mass_error"].values)
    known = np.isfinite(mass)
    look: dict[str, Any] = {
        "color": "0.6",
        "ecolor": canvas.ink(),
        "hatch": "///",
        "edgecolor": ax.get_facecolor(),
    }
    ax.barh(places[known] + BAR_HEIGHT / 2, mass[known], BAR_HEIGHT, xerr=error[known], **look)
    for place, share, weight, margin in zip(places, shares, mass, error, strict=True):
        _note(ax, f"share {_probability(share)}", share, place - BAR_HEIGHT / 2)
        text = f"mass {_probability(weight)}" if np.isfinite(weight) else "mass unknown"
        _note(ax, text, min(np.nan_to_num(weight) + margin, 1), place + BAR_HEIGHT / 2)
    canvas.label_ticks(ax.yaxis, list(map(str, numbers)))
    spare = max(0, 3 - len(numbers)) / 2  # keeps one or two bars from filling the panel
    ax.set(xlim=(0, 1.4), xticks=np.linspace(0, 1, 5), ylabel="mode")
    ax.set_ylim(len(numbers) - 0.4 + spare, -0.6 - spare)
    ax.spines["bottom"].set_bounds(0, 1)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(False)
    if not known.all() and (reason := modes["mass"].attrs.get("reason")):
        why = textwrap.fill(canvas.plain(reason, 400), 56)
        below = (0, -2.2 * canvas.tick_font_size())
        ax.annotate(why, (0, 0), below, "axes fraction", "offset points", va="top", size="small")
    canvas.set_title(ax, "Share of draws and posterior mass")


def _note(ax: Axes, text: str, x: float, y: float) -> None:
    ax.annotate(text, (x, y), (4, 0), textcoords="offset points", va="center")


def _probability(value: float) -> str:
    """Two decimals, but never rounded to an impossibility or a certainty."""
    if 0 < value < 0.005:
        return "< 0.01"
    return "> 0.99" if 0.995 <= value < 1 else f"{value:.2f}"
