"""Axes, text, ticks and keys that the plots share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.reporting.plots.colors import GREY_SLOT, colors_of, marker_of
from arviz_multimodal.reporting.verdict import Verdict

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.image import AxesImage

FLAGS = {
    "stale": "the draws have changed",
    "unconverged": "not converged",
    "few": "too few effective draws",
    "unranked": "the heaviest is unknown",
    "lighter": "not the heaviest",
}
LONGEST_LABEL = 30
LONGEST_UPRIGHT_LABEL = 4
LONGEST_LEGEND = 6
MOST_NAMED_ROWS = 110
LETTER_WIDTH, LINE_HEIGHT = 0.65, 1.15  # in font sizes
MOST_VECTOR_POINTS = 20_000  # more make a PDF slow to open, so they are rasterised


def get_axes(axes: Any, shape: tuple[int, int], size: tuple[float, float], **sharing: Any) -> Array:
    """The user's Axes as a flat array, or a new grid. ``size`` is in inches at 10-point text."""
    import matplotlib.pyplot as plt

    if axes is None:
        figsize = (size[0] * style_scale(), size[1] * style_scale())
        axes = plt.subplots(*shape, figsize=figsize, layout="constrained", **sharing)[1]
    found = np.ravel(np.asarray(axes, object))
    if not all(isinstance(ax, plt.Axes) for ax in found):
        raise TypeError("Expected Matplotlib Axes, such as the second result of plt.subplots.")
    if found.size != shape[0] * shape[1]:
        raise ValueError(
            f"This plot needs {shape[0] * shape[1]} Axes but was given {found.size}. Make them "
            f"with plt.subplots{shape}, or leave the argument out."
        )
    return found


def get_rows(axes: Any, rows: Sequence[tuple[int, float]], width: float) -> Array:
    """As `get_axes`, for rows that each have their own number of panels and height."""
    import matplotlib.pyplot as plt

    counts, heights = zip(*rows, strict=True)
    if axes is not None:
        return get_axes(axes, (1, sum(counts)), (0, 0))
    size = (width * style_scale(), sum(heights) * style_scale())
    grid = plt.figure(figsize=size, layout="constrained").add_gridspec(
        len(rows), height_ratios=heights
    )
    parts: list[Any] = [
        grid[row].subgridspec(1, count).subplots() for row, count in enumerate(counts)
    ]
    return np.concatenate([np.ravel(part) for part in parts])


def tick_font_size() -> float:
    from matplotlib import rcParams
    from matplotlib.font_manager import FontProperties

    return FontProperties(size=rcParams["ytick.labelsize"]).get_size_in_points()


def style_scale() -> float:
    """How much figures and marks grow to suit a style with larger text."""
    return (tick_font_size() / 10) ** 0.75


def ink() -> Any:
    """The style's colour for marks that belong to no component."""
    from matplotlib import rcParams

    return rcParams["text.color"]


def legible_on(colors: Array) -> Any:
    """Black or white for each RGB colour."""
    return np.where(colors[..., :3] @ [0.3, 0.59, 0.11] < 0.5, "white", "black").tolist()


def plain(text: object, width: int = LONGEST_LABEL) -> str:
    """A name as text of a bounded width, which Matplotlib will not read as a formula."""
    from matplotlib import rcParams

    text = "\n".join(
        f"{line[: width // 2]}…{line[len(line) - (width - 1) // 2 :]}"
        if len(line) > width
        else line
        for line in str(text).split("\n")
    )
    return text.replace("$", r"\$") if rcParams["text.parse_math"] else text


def plain_labels(labels: Sequence[str]) -> list[str]:
    """`plain` for each label, but never so short that two different ones read the same."""
    width = LONGEST_LABEL
    while len({*(shown := [plain(label, width) for label in labels])}) < len({*labels}):
        width += 10
    return shown


def label_width(labels: Sequence[str]) -> float:
    """Inches that the longest label takes at 10 points."""
    lines = "\n".join(plain_labels(labels)).split("\n")
    return max(map(len, lines)) * LETTER_WIDTH * 10 / 72


def count_lines(labels: Sequence[str]) -> int:
    return 1 + max(label.count("\n") for label in labels)


def label_ticks(
    axis: Axis, labels: Sequence[str], places: Any = None, turn: bool = True, gap: float = 1
) -> None:
    """Name the rows or columns at ``places`` (0, 1, ...), as many as fit. Long x labels turn.

    With ``gap`` above 1, labels that cannot all fit come at round steps, that much further apart.
    """
    from matplotlib.ticker import FuncFormatter, NullLocator

    from arviz_multimodal.reporting.plots.ticks import FittingLocator

    shown = plain_labels(labels)
    by_place = dict(zip(range(len(shown)) if places is None else places, shown, strict=True))
    longest, room = max(map(len, shown)), LINE_HEIGHT * count_lines(shown)
    if axis is axis.axes.xaxis:
        if turn and longest > LONGEST_UPRIGHT_LABEL:
            axis.set_tick_params(labelrotation=90)
        else:
            room = (longest + 1) * LETTER_WIDTH
    axis.set_major_locator(FittingLocator(list(by_place), room * tick_font_size(), gap))
    axis.set_major_formatter(FuncFormatter(lambda place, _: by_place.get(place, "")))
    axis.set_minor_locator(NullLocator())


def set_title(ax: Axes, text: str, **options: Any) -> None:
    """A panel's title, at the size of its axis labels: ArviZ's own is meant for a short name."""
    ax.set_title(text, fontsize=ax.xaxis.label.get_fontsize(), **options)


def flagged(text: str, verdict: Verdict) -> str:
    """A title, under a line that says so if its draws must not be reported."""
    return text if verdict.reportable else f"Do not report: {FLAGS[verdict.cause]}\n{text}"


def set_heading(ax: Axes, text: str) -> None:
    """A line or two above all panels of a figure that is the plot's own."""
    ax.figure.suptitle(text, fontsize=tick_font_size())


def percent(share: float) -> str:
    """Whole percents, but never rounded to none or all."""
    if 0 < share < 0.005:
        return "< 1%"
    return "> 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def probability(value: float) -> str:
    """Two decimals, but never rounded to an impossibility or a certainty."""
    if 0 < value < 0.005:
        return "< 0.01"
    return "> 0.99" if 0.995 <= value < 1 else f"{value:.2f}"


def draw_intervals(
    ax: Axes, places: Array, ends: Array, colors: Any, filled: Any = True, **look: Any
) -> None:
    """A row at each place, for (estimate, lower, upper) values. ``look`` is that of the dots."""
    estimate, lower, upper = ends
    crowding = min(1, (60 / max(len(places), 1)) ** 0.5)
    ax.hlines(places, lower, upper, colors, linewidth=1.5 * crowding)
    faces = np.where(np.reshape(filled, (-1, 1)), colors, ax.get_facecolor()[:3])
    area = 24 * (crowding * style_scale()) ** 2
    ax.scatter(
        estimate, places, area, faces, edgecolors=colors, linewidths=crowding, zorder=3, **look
    )


def ranking_height(n_rows: int) -> float:
    """Inches: enough to name every row, or else a page."""
    return 1.2 + (max(0.17 * n_rows, 1.6) if n_rows <= MOST_NAMED_ROWS else 8)


def label_rows(ax: Axes, labels: Sequence[str]) -> None:
    """Rows 0, 1, ... from the top."""
    label_ticks(ax.yaxis, labels)
    margin = max(0.6, 0.015 * len(labels))
    ax.set_ylim(len(labels) - 1 + margin, -margin)


def add_legend(
    ax: Axes, handles: list[Any], labels: list[str], title: str, whole: bool = False, **options: Any
) -> None:
    """A legend beside the Axes, or beside its ``whole`` figure, where it hides nothing."""
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "borderaxespad": 0}
    holder: Any = ax.figure if whole else ax
    place = {"loc": "outside right center"} if whole else place
    look: dict[str, Any] = {
        "frameon": False,
        "fontsize": tick_font_size(),
        "title_fontsize": tick_font_size(),
    }
    blanks = [" "] * len(labels)  # Matplotlib would skip a label that starts with an underscore
    legend = holder.legend(handles, blanks, title=plain(title), **place | look | options)
    for text, label in zip(legend.get_texts(), plain_labels(labels), strict=True):
        text.set_text(label)


def add_key(
    axes: Sequence[Axes],
    slots: Any,
    labels: list[str],
    title: str,
    markers: bool = False,
    whole: bool = False,
) -> None:
    """Say which colour is which: by a legend for a few, and a bar along ``axes`` for many."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import ListedColormap, Normalize
    from matplotlib.lines import Line2D

    colors = colors_of(slots)
    if len(labels) <= LONGEST_LEGEND * (2 if markers else 1):
        handles = [
            Line2D([], [], color=color, marker=marker_of(slot) if markers else "s", linestyle="")
            for slot, color in zip(slots, colors, strict=True)
        ]
        for handle in (h for slot, h in zip(slots, handles, strict=True) if slot == GREY_SLOT):
            handle.set_markeredgecolor("0.6")
        add_legend(axes[0], handles, labels, title, whole, handletextpad=0.1, labelspacing=0.25)
        return
    scale = ScalarMappable(Normalize(-0.5, len(labels) - 0.5), ListedColormap(colors))
    bar = axes[0].figure.colorbar(scale, ax=list(axes), label=plain(title), aspect=30, pad=0.02)
    label_ticks(bar.ax.yaxis, labels)


def add_colorbar(ax: Axes, image: AxesImage, label: str) -> Axes:
    """A colour bar exactly as tall as the heatmap."""
    return ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label=label).ax
