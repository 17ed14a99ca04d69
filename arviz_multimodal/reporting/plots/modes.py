"""`plot_modes`: where the modes lie, which chains visit them, what they weigh, how they differ."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from scipy.spatial import ConvexHull, QhullError

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import SAMPLE_DIMS, flatten, with_sample_dims
from arviz_multimodal.errors import check_count, listing
from arviz_multimodal.reporting.plots import canvas
from arviz_multimodal.reporting.plots.colors import colors_of, marker_of
from arviz_multimodal.reporting.plots.items import spread_sample
from arviz_multimodal.reporting.plots.mode_panels import (
    draw_share_and_mass,
    further_rows,
    orientation_rows,
)
from arviz_multimodal.reporting.plots.reading import (
    Coords,
    chosen_positions,
    keep_dims,
    result_for,
)
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.verdict import judge
from arviz_multimodal.reporting.wording import labels_along

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WIDTH = 9.5  # inches
MOST_DRAWS = 4000
OUTLINED_SHARE = 0.9
NARROWEST_OUTLINE = 0.03  # of the panel; a narrower one would cover its draws' colours


def plot_modes(
    result: Data, *, coords: Coords | None = None, max_draws: int = MOST_DRAWS, axes: Any = None
) -> Array:
    """Plot where the modes lie, each one's share of the draws and its mass, and how they differ.

    The embedding is chosen to show the modes apart, so its axes have no units. An outline holds
    the central 90% of a mode's draws, and crosses lie in no mode. A mode that only some chains
    visit has a share that says where chains started, not how probable it is. Masses are the open
    bars, and carry their ``mass_error``.

    Further rows show what the result holds: up to four entries that set the modes apart, each
    mode's partition, and the orientations, with those that no chain visited. An orientation is an
    order and signs of the components or factors that the prior tells apart from the others. Why a
    mass is unknown is in the caption of ``table(result, source="modes")``.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `modes` or `summarize`.
    coords : dict, optional
        The chains and draws to keep. Shares are then of those; masses stay as they were.
    max_draws : int, default 4000
        Of more draws, the embedding shows a sample of this many. Shares count them all.
    axes : array of Axes, optional
        Two of them, for the first row alone; or one for every panel.

    Returns
    -------
    ndarray of Axes
        The embedding, then the bars. The further panels follow them in the figure's ``axes``.

    See Also
    --------
    modes : Finds and weighs the modes.
    explore : Looks for modes that no chain found.
    plot_aligned_trace : When each chain was in which mode.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(4, 500)) + [[0], [0], [10], [0]]
    >>> embedding, bars = azm.plot_modes(azm.modes({"x": x}, "x"))
    >>> [text.get_text() for text in embedding.texts]
    ['mode 0', 'mode 1']
    """
    check_count("max_draws", max_draws)
    opened = result_for(result, "'modes' group", "modes", "modes")
    if others := {*(coords or {})} - {*SAMPLE_DIMS}:
        raise ValueError(f"coords can select only chains and draws here, not {listing(others)}.")
    group = opened.written("modes")
    whole = with_sample_dims(group[["label", "embedding"]])
    whole = whole.assign(group[["mass", "mass_error"]].reset_coords(drop=True))
    modes, chains = keep_dims(whole, coords), chosen_positions(whole, "chain", coords)
    further = [] if axes is not None and np.size(axes) == 2 else further_rows(opened)
    first = (2, max(4, min(1.5 + 0.4 * whole.sizes["mode"], 12)))
    width = WIDTH + canvas.label_width(labels_along(modes, "chain"))
    axes = canvas.get_rows(axes, [first, *((row.n_panels, row.height) for row in further)], width)
    _draw_embedding(axes[0], modes, chains, max_draws)
    _draw_weights(axes[1], modes, chains, bool(opened.written("orientations")))
    title = canvas.flagged("Share of draws and posterior mass", judge(opened).verdict)
    canvas.set_title(axes[1], title)
    canvas.add_key([axes[1]], chains, labels_along(modes, "chain"), "chain")
    ends = np.cumsum([2, *(row.n_panels for row in further)])
    for row, start, stop in zip(further, ends, ends[1:], strict=False):
        row.draw(axes[start:stop])
    return axes[:2]


def plot_orientations(result: Result) -> Axes:
    """That row alone, for a result with one mode, whose first row would say nothing."""
    (row,) = orientation_rows(result)
    axes = canvas.get_rows(None, [(1, row.height)], 7.5)
    row.draw(axes)
    title = canvas.flagged(axes[0].get_title("left"), judge(result).verdict)
    canvas.set_title(axes[0], title, loc="left")
    return axes[0]


def plot_drift(result: Result) -> Axes:
    """The embedding alone, for a result with one mode and some draws that lie outside it."""
    modes = with_sample_dims(result.written("modes")[["label", "embedding"]])
    ax, chains = canvas.get_axes(None, (1, 1), (6, 4.5))[0], np.arange(modes.sizes["chain"])
    _draw_embedding(ax, modes, chains, MOST_DRAWS)
    canvas.set_title(ax, canvas.flagged(ax.get_title(), judge(result).verdict))
    canvas.add_key([ax], chains, labels_along(modes, "chain"), "chain")
    return ax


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
    if len(unsettled := shown[label[shown] < 0]):
        ax.scatter(
            points[unsettled, 0],
            points[unsettled, 1],
            area,
            colors[unsettled],
            marker="x",
            alpha=0.5,
            linewidths=0.6,
        )
    for mode in np.unique(label[label >= 0]):
        own = shown[label[shown] == mode]
        look: dict[str, Any] = {"marker": marker_of(mode), "alpha": 0.7, "linewidths": 0}
        ax.scatter(points[own, 0], points[own, 1], area, colors[own], **look)
        name = f"mode {mode}" if label.max() < 4 else str(mode)
        _mark_mode(ax, points[label == mode], name, np.ptp(points[:, 0]))
    ax.margins(0.12, 0.16)
    ax.set(xlabel="embedding axis 1", ylabel="embedding axis 2", xticks=[], yticks=[])
    part = "Draws" if len(shown) == len(label) else f"{len(shown):,} of {len(label):,} draws"
    note = f"\nCrosses: the {canvas.percent((label < 0).mean())} that settled in no mode"
    canvas.set_title(ax, f"{part}, by chain" + note * bool((label < 0).any()))


def _mark_mode(ax: Axes, points: Array, name: str, whole_width: float) -> None:
    """Outline a mode, since two may touch. Its name goes inside if it is wide, and else above."""
    x, y = centre = np.median(points, axis=0)
    distances = (((points - centre) / np.fmax(points.std(axis=0), 1e-12)) ** 2).sum(axis=1)
    core = points[distances <= np.quantile(distances, OUTLINED_SHARE)]
    if np.ptp(core[:, 0]) > NARROWEST_OUTLINE * whole_width:
        with suppress(QhullError):  # too few draws, or all on one line
            ax.fill(*core[ConvexHull(core).vertices].T, fill=False, color=canvas.ink(), lw=0.8)
    if np.ptp(core[:, 0]) > whole_width / 3:
        box = {"facecolor": ax.get_facecolor(), "edgecolor": "none", "alpha": 0.85}
        ax.text(x, y, name, ha="center", va="center", bbox=box)
    else:
        ax.annotate(
            name,
            (x, points[:, 1].max()),
            (0, 6),
            textcoords="offset points",
            ha="center",
        )


def _draw_weights(ax: Axes, modes: xr.Dataset, chains: Array, has_copies: bool) -> None:
    label, numbers = modes["label"].transpose(*SAMPLE_DIMS).values, modes["mode"].values
    counts = (label[..., None] == numbers).sum(axis=1)
    parts = counts / max(counts.sum(), 1)
    draw_share_and_mass(
        ax, parts, colors_of(chains), modes["mass"].values, modes["mass_error"].values
    )
    canvas.label_ticks(ax.yaxis, list(map(str, numbers)))
    ax.set_ylabel("mode, with all its orientations" if has_copies else "mode")
