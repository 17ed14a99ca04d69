"""`plot_psm`: the posterior similarity matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal.data.allocations import read_labels
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import check_dims
from arviz_multimodal.data.steps import Step
from arviz_multimodal.errors import check_count
from arviz_multimodal.partitions._arrays import similarity_matrix
from arviz_multimodal.reporting.plots import canvas
from arviz_multimodal.reporting.plots.colors import Clusters, colors_of, estimated_clusters
from arviz_multimodal.reporting.plots.items import ItemGrid, picked, share_shown, spread_sample
from arviz_multimodal.reporting.plots.reading import Coords, named_step, result_for
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.verdict import judge

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIDE = 4.5  # inches
MOST_SERIATED = 300  # the best order of a tree's leaves takes cubic time


def plot_psm(
    result: Data,
    var_name: str | None = None,
    *,
    coords: Coords | None = None,
    max_items: int = 1000,
    cmap: Any = "Greys",
    ax: Axes | None = None,
) -> Axes:
    """Plot the posterior similarity matrix, ordered by the estimate, with its clusters outlined.

    Without a ``similarity`` group, the part that is shown is computed from the draws. Without a
    ``partition`` group, items are ordered by average linkage and nothing is outlined.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `summarize`, `partition` or `similarity`.
    var_name : str, optional
        The allocation, or the ``name`` given to a result. By default, the first.
    coords : dict, optional
        Labels of the items to keep, by dim.
    max_items : int, default 1000
        Of more items, a sample of this many is drawn, from each cluster in proportion to its size.
        The title then says so.
    cmap : str or Colormap, default "Greys"
    ax : Axes, optional

    Returns
    -------
    Axes

    See Also
    --------
    similarity : The matrix, as numbers.
    partition : The estimate that is outlined.
    plot_credible_ball : Other partitions that are still credible.

    References
    ----------
    .. [1] Wade, S. and Ghahramani, Z. (2018). Bayesian cluster analysis: point estimation and
       credible balls (with discussion). Bayesian Analysis 13, 559–626.

    Examples
    --------
    >>> out = azm.partition(azm.load_example("galaxies"), "z")
    >>> azm.plot_psm(out, max_items=40).get_title()
    'Posterior similarity of z (40 of 82 items)'
    """
    check_count("max_items", max_items)
    opened = result_for(
        result, "'partition' group", "partition, similarity", "partition", "similarity"
    )
    step = named_step(opened.partitions + opened.writers("similarity"), var_name)
    opened.warn_if_of_other_draws(step)
    clusters = estimated_clusters(opened, step) if step in opened.partitions else None
    variable = opened.written("partition" if clusters else "similarity")[step.name]
    dims = variable.dims if clusters else variable.dims[: variable.ndim // 2]
    items = ItemGrid(variable, list(map(str, dims)))
    check_dims(variable.isel({d: 0 for d in variable.dims if d not in dims}), coords or {})
    chosen = np.sort(items.chosen(coords))
    labels = clusters.labels[chosen] if clusters else np.zeros(len(chosen), int)
    kept = spread_sample(labels[None], max_items or len(chosen))
    matrix = _similarity(opened, step, items, chosen[kept])
    order = _order(matrix, labels[kept])
    names = items.labels(chosen[kept][order])

    side = SIDE + canvas.label_width(names)
    above = canvas.label_width(clusters.names) if clusters else 0
    ax = canvas.get_axes(ax, (1, 1), (side + 1.5, side + 0.9 + above))[0]
    _draw_matrix(ax, matrix[np.ix_(order, order)], names, items.title, cmap)
    if clusters:
        _outline(ax, clusters, labels[kept][order])
    shown = share_shown(len(kept), len(chosen))
    title = f"Posterior similarity of {canvas.plain(step.name)}{shown}"
    canvas.set_title(ax, canvas.flagged(title, judge(opened).verdict))
    return ax


def _similarity(result: Result, step: Step, items: ItemGrid, positions: Array) -> Array:
    """The similarity of these items: stored, if it is of the same draws, or else computed."""
    for other in sorted(result.writers("similarity"), key=lambda other: other != step):
        if (other.subjects, other.source) == (step.subjects, step.source):
            stored = result.written("similarity")[other.name]
            copies = list(map(str, stored.dims[len(items.dims) :]))
            if list(stored.dims[: len(items.dims)]) == items.dims:
                rows = items.indexers(stored, positions, "_row")
                columns = items.indexers(stored, positions, "_column", copies)
                return picked(stored, rows | columns).transpose("_row", "_column").values
    draws = result.ledger.raw_draws(step)[step.subjects[0]]
    labels = read_labels(picked(draws, items.indexers(draws, positions, "_item")))
    return similarity_matrix(labels, Workers())


def _order(matrix: Array, labels: Array) -> Array:
    """Cluster after cluster. Linkage within each shows any split that the estimate leaves out."""
    parts = []
    for cluster in np.unique(labels):
        members = np.flatnonzero(labels == cluster)
        distances = squareform(1 - matrix[np.ix_(members, members)], checks=False)
        if distances.any():
            tree = linkage(distances, "average", optimal_ordering=len(members) <= MOST_SERIATED)
            members = members[leaves_list(tree)]
        parts.append(members)
    return np.concatenate(parts)


def _draw_matrix(ax: Axes, matrix: Array, names: list[str], title: str, cmap: Any) -> None:
    # A fixed aspect would make Matplotlib's layouts cut off labels.
    image = ax.imshow(matrix, cmap, vmin=0, vmax=1, aspect="auto", origin="upper")
    ax.grid(False)
    for axis in (ax.xaxis, ax.yaxis):
        canvas.label_ticks(axis, names)
        axis.set_label_text(canvas.plain(title))
    canvas.add_colorbar(ax, image, "probability of sharing a cluster")


def _outline(ax: Axes, clusters: Clusters, ordered: Array) -> None:
    from matplotlib.patches import Rectangle

    numbers, starts, sizes = np.unique(ordered, return_index=True, return_counts=True)
    look: dict[str, Any] = {
        "fill": False,
        "linewidth": 2 if len(numbers) <= 12 else 1,
        "clip_on": False,
    }
    for start, size, color in zip(starts, sizes, colors_of(clusters.slots[numbers]), strict=True):
        corner = (start - 0.5, start - 0.5)
        ax.add_patch(Rectangle(corner, size, size, edgecolor=color, zorder=3, **look))
    top = ax.secondary_xaxis("top")
    names = [clusters.names[number] for number in numbers]
    centres = starts + (sizes - 1) / 2
    gaps = np.diff(centres) / len(ordered) * SIDE
    canvas.label_ticks(top.xaxis, names, centres, turn=any(gaps < 1.5 * canvas.label_width(names)))
    top.set_xlabel(canvas.plain(clusters.title))
