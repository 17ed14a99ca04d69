"""`plot_n_clusters`: the posterior of the number of clusters, components or factors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal.data.allocations import BLOCK_ENTRIES, read_labels
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    flatten,
    per_draw,
    with_sample_dims,
)
from arviz_multimodal.errors import listing
from arviz_multimodal.reporting.plots import canvas
from arviz_multimodal.reporting.plots.colors import colors_of
from arviz_multimodal.reporting.plots.naming import axis_title
from arviz_multimodal.reporting.plots.reading import (
    Coords,
    keep_dims,
    nothing,
    result_for,
)
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.verdict import judge

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LABELLED_BARS = 15
MOST_STUCK_CHAINS = 8  # more are separate runs, whose dots at 0 and 1 would say nothing


def plot_n_clusters(
    result: Data,
    var_name: str | None = None,
    *,
    coords: Coords | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot how often the draws have each number of clusters, over all chains and in each.

    The bars are posterior probabilities only if the chains' dots agree. The point estimate of the
    partition often has fewer clusters than most draws, whose extra clusters hold few items.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `summarize`, `partition`, `clusters`, `relabel` or `align_loadings`.
    var_name : str, optional
        An allocation, or the ``name`` given to a partition; by default, the first. For any other
        variable of a role, the components or factors that are not NaN are counted.
    coords : dict, optional
        The chains and draws to keep.
    ax : Axes, optional

    Returns
    -------
    Axes

    See Also
    --------
    partition : The point estimate.
    plot_psm : Which items the further clusters hold.

    Examples
    --------
    >>> z = np.array([[0, 0, 1, 1], [0, 0, 1, 1], [0, 0, 1, 1], [0, 0, 1, 2]])
    >>> [float(bar.get_height()) for bar in azm.plot_n_clusters(azm.partition(z)).patches]
    [0.75, 0.25]
    """
    opened = result_for(result, "clusters", "partition, relabel")
    if others := {*(coords or {})} - {*SAMPLE_DIMS}:
        raise ValueError(f"coords can select only chains and draws here, not {listing(others)}.")
    counts, what, estimate = count_in_draws(opened, var_name)
    by_chain = keep_dims(counts.to_dataset(name="n"), coords)["n"].transpose(*SAMPLE_DIMS).values
    by_chain = by_chain.astype(int)
    numbers = np.arange(by_chain.min(), by_chain.max() + 1)
    shares = np.array([np.bincount(row - numbers[0], minlength=len(numbers)) for row in by_chain])
    ax = canvas.get_axes(ax, (1, 1), (6, 3.8))[0]
    _draw(ax, numbers, shares / by_chain.shape[1], estimate)
    ax.set(xlabel=f"number of {what}", ylabel="share of draws")
    title = f"Commonest number: {numbers[shares.sum(axis=0).argmax()]}"
    canvas.set_title(ax, canvas.flagged(title, judge(opened).verdict))
    return ax


def count_in_draws(result: Result, var_name: str | None) -> tuple[xr.DataArray, str, int | None]:
    """Each draw's count, what was counted, and the number of clusters in a stored estimate."""
    group, known = result.written("partition"), []
    for step in result.partitions:
        known.append(step.name)
        if var_name in (None, step.name, step.subjects[0]):
            counts = with_sample_dims(group[[f"{step.name}_n_clusters"]])[f"{step.name}_n_clusters"]
            size = group[f"{step.name}_size"].size
            return counts, f"clusters of {canvas.plain(step.subjects[0])}", size
    actions = [action for _, action in result.roles if action.dims]
    separate = {name for action in actions if action.within for name in action.follows}
    if var_name in separate:
        raise ValueError(
            f"{var_name!r} has a number for each entry of within. Select one entry with coords= "
            "when you summarise."
        )
    for name in (name for name in result.allocations if name not in separate):
        known.append(name)
        if var_name in (None, name):
            counts = per_draw(_count_labels(result.raw[name]), result.raw)
            return counts, f"clusters of {canvas.plain(name)}", None
    for action in (action for action in actions if not action.within):
        names = action.following("along")
        known += names
        if names and var_name in (None, *names):
            variable = result.raw[var_name or names[0]]
            if axes := action.axes(variable):
                held = np.moveaxis(~np.isnan(flatten(variable)), axes[0], 1)
                sizes = np.asarray(held.any(axis=tuple(range(2, held.ndim))).sum(axis=1))
                what = f"entries of {canvas.plain(axis_title(result, action))} present"
                return per_draw(sizes, result.raw), what, None
    if var_name is None or not known:
        raise nothing("clusters", "partition, relabel")
    choices = listing(dict.fromkeys(known))
    raise ValueError(f"There is no result for {var_name!r} to plot. Choose from {choices}.")


def _count_labels(variable: xr.DataArray) -> Array:
    labels = read_labels(variable)
    parts = blocks(len(labels), max(BLOCK_ENTRIES // labels.shape[1], 1))
    ordered = (np.sort(labels[rows], axis=1, kind="stable") for rows in parts)
    return np.concatenate([1 + (rows[:, 1:] != rows[:, :-1]).sum(axis=1) for rows in ordered])


def _draw(ax: Axes, numbers: Array, shares: Array, estimate: int | None) -> None:
    from matplotlib.ticker import MaxNLocator

    pooled, n_chains = shares.mean(axis=0), len(shares)
    key: dict[str, Any] = {"all chains": ax.bar(numbers, pooled, 0.8, color=colors_of([0])[0])}
    if n_chains > 1 and (n_chains <= MOST_STUCK_CHAINS or not np.isin(shares, [0, 1]).all()):
        places = numbers + np.linspace(-0.25, 0.25, n_chains)[:, None]
        area = float(np.clip(200 / len(numbers), 3, 14)) * canvas.style_scale() ** 2
        look: dict[str, Any] = {"zorder": 3, "linewidths": 0, "clip_on": False}
        key["each chain"] = ax.scatter(places, shares, area, canvas.ink(), **look)
    if len(numbers) <= MOST_LABELLED_BARS:
        for number, share in zip(numbers, pooled, strict=True):  # in a row, clear of the dots
            look = {"transform": ax.get_xaxis_transform(), "ha": "center", "va": "top"}
            ax.text(
                number, 0.98, canvas.probability(share) * bool(share >= 0.005), size="small", **look
            )
    if estimate is not None:
        look = {"transform": ax.get_xaxis_transform(), "clip_on": False, "zorder": 4}
        look |= {"color": colors_of([1])[0], "markeredgecolor": canvas.ink(), "markersize": 9}
        (key["point estimate"],) = ax.plot([estimate], [0], "^", **look)
    ends = [numbers[0], numbers[-1], estimate or numbers[0]]
    ax.set_xlim(max(min(ends) - 1.5, -0.5 if min(ends) == 0 else 0.4), max(ends) + 1.5)
    ax.margins(y=0.12)
    ax.xaxis.set_major_locator(MaxNLocator(15, integer=True, steps=[1, 2, 5, 10]))
    ax.grid(False, axis="x")
    if len(key) > 1:
        canvas.add_legend(ax, list(key.values()), list(key), "")
