"""Each component's mean and covariance, as an ellipse over the data.

A result does not record its likelihood. So shapes suggest which variables could be the means and
the covariances, and a pair is drawn only if the data around those means has those covariances.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.draws import event_dims, flatten, is_unnamed_dim
from arviz_multimodal.multimodality.subjects import numeric_variables
from arviz_multimodal.reporting.estimates import Shown
from arviz_multimodal.reporting.plots import _covariances, canvas
from arviz_multimodal.reporting.plots.colors import colors_of, marker_of
from arviz_multimodal.reporting.plots.items import evenly
from arviz_multimodal.reporting.wording import counted, joined, labels_along

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_DRAWS, MOST_DOTS, MOST_FEATURES = 200, 5000, 30
MOST_SHARED = 10  # variables outside the role that are tried as a common covariance
RADII = (1, 2)  # in standard deviations
# In nats for each feature. A variance that is too small by a third gives 0.05.
LARGEST_MISFIT = 0.05


@dataclass(frozen=True)
class Ellipses:
    data: Array  # (item, feature), in the two features that are drawn
    means: Array  # (component, feature)
    covariances: Array
    is_occupied: Array  # an empty component's ellipse would be the prior's
    titles: list[str]
    note: str
    factors: list[str]  # the Cholesky factors behind them, whose entries would add nothing


def find_ellipses(shown: Shown, draws: dict[str, xr.DataArray], dim: str) -> Ellipses | None:
    """``draws`` are a mixture's parameters, each with its components along ``dim``."""
    rows = evenly(np.arange(len(shown.rows)), MOST_DRAWS)
    rows = rows if shown.position is None else np.searchsorted(shown.rows, [shown.position])
    draws = {name: variable.transpose("draw", dim, ...) for name, variable in draws.items()}
    values = {name: variable.values[rows].astype(float) for name, variable in draws.items()}
    least, best = LARGEST_MISFIT, None
    for observed in _tables(shown):
        data = observed.values[np.isfinite(observed.values).all(axis=1)]
        data, size = data[evenly(np.arange(len(data)), MOST_DOTS)].astype(float), data.shape[1]
        centres = [name for name, value in values.items() if value.shape[2:] == (size,)]
        if not (centres and len(data)):
            continue
        shared = _shared(shown, rows, size, shown.dataset.sizes[dim])
        for name, (sources, covariances) in product(
            centres, _covariances.candidates(values | shared, size)
        ):
            means = _covariances.mean_where_present(values[name])
            misfit, sizes = _covariances.misfit(data, means, covariances)
            if name in sources or not misfit < least:
                continue
            pair = _covariances.clearest_pair(data, covariances[sizes >= 1])
            titles = [_feature_titles(observed, draws[name])[at] for at in pair]
            note = f"Ellipses: 1 and 2 sd, from {joined([name, *sources])}"
            note += f"\nIn 2 of {size} features" * (size > 2)
            note += f"\n{len(data):,} of {len(observed):,} items" * (len(data) < len(observed))
            note += f"\nWithout {counted(sum(sizes < 1), 'empty component')}" * any(sizes < 1)
            plane = (data[:, pair], means[:, pair], covariances[:, pair][:, :, pair])
            own = (n for n in sources if n in values)
            factors = [n for n in own if _covariances.is_triangular(values[n], size)]
            least, best = misfit, Ellipses(*plane, sizes >= 1, titles, note, factors)
    return best


def _shared(shown: Shown, rows: Array, size: int, n_components: int) -> dict[str, Array]:
    """Small variables that no role moves, repeated for each component."""
    result, found = shown.result, {}
    draws = shown.dataset if shown.source == "reweighted" else result.raw
    moved = {name for _, action in result.roles for name in action.follows}
    small = [
        n for n in numeric_variables(draws) if n not in moved and draws[n][0, 0].size <= size**2
    ]
    for name in sorted(small, key=lambda name: -draws[name].ndim)[:MOST_SHARED]:
        values = np.asarray(flatten(draws[name])[shown.rows[rows]], float)
        found[name] = np.repeat(values[:, None], n_components, axis=1)
    return found


def _tables(shown: Shown) -> Iterator[xr.DataArray]:
    """The observed data that could be items by continuous features."""
    for observed in shown.result.ledger.groups.get("observed_data", xr.Dataset()).values():
        if (
            observed.ndim == 2
            and observed.dtype.kind == "f"
            and 1 < observed.shape[1] <= MOST_FEATURES
        ):
            yield observed


def _feature_titles(observed: xr.DataArray, means: xr.DataArray) -> list[str]:
    own = str(observed.dims[1])
    holder, dim = (means, event_dims(means)[-1]) if is_unnamed_dim(own) else (observed, own)
    labels = labels_along(holder, dim)
    return [f"{observed.name}[{label}]" if label.isdigit() else label for label in labels]


def draw_ellipses(ax: Axes, found: Ellipses, kept: Array, slots: Array) -> None:
    """Of the components at the positions ``kept``."""
    from matplotlib.patches import Ellipse

    area = float(np.clip(2500 / len(found.data), 2, 12)) * canvas.style_scale() ** 2
    ax.scatter(
        found.data[:, 0], found.data[:, 1], area, color=canvas.ink(), alpha=0.35, linewidths=0
    )
    for at, slot, color in zip(kept, slots, colors_of(slots), strict=True):
        if not found.is_occupied[at]:
            continue
        variances, axes = np.linalg.eigh(found.covariances[at])
        look: dict[str, Any] = {"edgecolor": color, "facecolor": (*color, 0.1), "linewidth": 1.4}
        look["angle"] = np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
        for radius in RADII:
            ax.add_patch(Ellipse(found.means[at], *(2 * radius * np.sqrt(variances)), **look))
        ax.plot(*found.means[at], marker_of(slot), color=color, markeredgecolor=canvas.ink())
    ax.set(xlabel=canvas.plain(found.titles[0]), ylabel=canvas.plain(found.titles[1]))
    canvas.set_title(ax, canvas.plain(found.note, 100))
