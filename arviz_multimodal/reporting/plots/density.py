"""The density of a fitted mixture, drawn over its data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from scipy.stats import rv_discrete

from arviz_multimodal._runtime import Array
from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    event_dims,
    flatten,
    get_variable,
    is_sampled,
    labelled,
)
from arviz_multimodal.data.observed import Observed, as_numbers, read_observed
from arviz_multimodal.errors import listing
from arviz_multimodal.mixtures.classification import membership, mixture_density
from arviz_multimodal.reporting._intervals import describe
from arviz_multimodal.reporting.component_tables import whole_draws
from arviz_multimodal.reporting.estimates import Shown
from arviz_multimodal.reporting.plots import canvas
from arviz_multimodal.reporting.plots.colors import colors_of
from arviz_multimodal.reporting.plots.items import evenly
from arviz_multimodal.reporting.wording import labels_along

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LINE_POINTS, PLANE_POINTS = 400, 60  # of the grid, along each axis
LINE_DRAWS, PLANE_DRAWS = 2000, 200
MOST_DOTS = 5000
MOST_BINS = 100
CONTOURS = (0.95, 0.8, 0.5)
POINT = "_point"


@dataclass(frozen=True)
class Family:
    """The arguments of `membership` that the user gave."""

    distribution: Any
    weights: str | xr.DataArray
    observed: Observed
    parameters: dict[str, Any]

    @classmethod
    def of(
        cls, distribution: Any, weights: Any, observed: Observed, parameters: dict[str, Any]
    ) -> Family | None:
        needed = {"distribution": distribution, "weights": weights, "observed": observed}
        if not (lacking := [name for name, value in needed.items() if value is None]):
            # So that membership's arguments can be passed as they are. The result has the dims.
            parameters = {name: value for name, value in parameters.items() if name != "dims"}
            return cls(distribution, weights, observed, parameters)
        if len(lacking) < len(needed):
            raise ValueError(f"The density also needs {listing(lacking)}, as in membership.")
        if parameters:
            raise TypeError(
                f"There is no argument {listing(parameters)}. Parameters of a distribution need "
                "distribution, weights and observed as well."
            )
        return None


@dataclass(frozen=True)
class Fitted:
    data: Array  # (item, feature)
    titles: list[str]
    axes: list[Array]  # of the grid
    density: Array  # (mean or lower or upper, point)
    parts: Array  # (point, component): weight times density
    prob: float
    is_discrete: bool


def fitted_density(shown: Shown, action: Action, family: Family, dim: str) -> Fitted:
    """``dim`` is that of the components or clusters in the draws shown."""
    if action.within:
        raise ValueError(
            f"Each entry of {listing(action.within)} has a density of its own. Compute them with "
            "mixture_density, or leave out distribution, weights and observed."
        )
    result = shown.result
    data = as_numbers(read_observed(result.ledger.groups, family.observed), missing=True)
    feature = _feature_dim(data, result.raw, action, family)
    values = data.transpose(..., *feature).values.reshape(
        -1, data.sizes[feature[0]] if feature else 1
    )
    values = values[~np.isnan(values).any(axis=1)].astype(float)
    is_discrete = isinstance(family.distribution, rv_discrete)
    axes = [_grid(column, values.shape[1], is_discrete) for column in values.T]
    points = np.stack([each.ravel() for each in np.meshgrid(*axes)], axis=1)
    at = labelled(points if feature else points[:, 0], data, POINT, *feature)

    # The density needs no alignment, and clusters leave out the empty components.
    whole = shown.dataset if shown.source == "reweighted" else result.raw
    rows = evenly(shown.rows, LINE_DRAWS if len(axes) == 1 else PLANE_DRAWS)
    draws, weights, given = _arguments(shown, action, whole, rows, family)
    given |= {"dims": [d for d in action.dims if d in draws.dims], "item_dims": POINT}
    found = mixture_density(draws, family.distribution, weights=weights, at=at, **given)
    density = describe(flatten(found), *shown.interval)[[0, 2, 3]]
    parts = _parts(shown, action, family, dim, rows, at) if len(axes) == 1 else np.empty((0, 0))
    names = labels_along(data, feature[0]) if feature else [""]
    titles = [canvas.plain(f"{data.name}[{name}]" if name else data.name, 40) for name in names]
    return Fitted(values, titles, axes, density, parts, shown.interval.prob, is_discrete)


def _feature_dim(
    data: xr.DataArray, draws: xr.Dataset, action: Action, family: Family
) -> list[str]:
    """The data's dim of features, if the parameters have one."""
    sizes: dict[str, int] = {}
    for value in (family.weights, *family.parameters.values()):
        variable = draws.get(value) if isinstance(value, str) else value
        if isinstance(variable, xr.DataArray):
            sizes |= {d: variable.sizes[d] for d in event_dims(variable) if d not in action.dims}
    if not sizes:
        return []
    dim = str(next((d for d in data.dims if d in sizes), data.dims[-1]))
    if data.ndim < 2 or data.sizes[dim] > 2:
        raise ValueError(
            f"A density can be drawn over one feature or two, but the parameters vary along "
            f"{listing(sizes)} and the data has shape {data.shape}. Select features from the "
            "parameters and the data, as in loc=out['posterior']['mu'].sel(...)."
        )
    return [dim]


def _grid(values: Array, n_features: int, is_discrete: bool) -> Array:
    low, high = values.min(), values.max()
    margin = 0.1 * (high - low) or 1.0
    start = max(low - margin, 0) if low >= 0 else low - margin
    size = LINE_POINTS if n_features == 1 else PLANE_POINTS
    if is_discrete:
        return np.unique(np.linspace(np.floor(start), np.ceil(high + margin), size).round())
    end = min(high + margin, 1) if low >= 0 and high <= 1 else high + margin
    edges = np.linspace(start, end, size + 1)  # a density may be infinite at a bound
    return (edges[1:] + edges[:-1]) / 2


def _has_draws(value: Any) -> bool:
    return isinstance(value, xr.DataArray) and is_sampled(value)


def _arguments(
    shown: Shown, action: Action, dataset: xr.Dataset, rows: Array, family: Family
) -> tuple[xr.Dataset, Any, dict[str, Any]]:
    """Those rows as one chain, with the weights and the other parameters."""

    is_moved = shown.source == "reweighted"  # so that the raw draws are in other rows

    def at_rows(value: Any) -> Any:
        if isinstance(value, str):
            if value in action.following("shares") and value in dataset:
                draws = whole_draws(replace(shown, dataset=dataset), action, value)[0]
                return draws[np.searchsorted(shown.rows, rows)].expand_dims("chain")
            if value not in shown.result.raw:
                return read_observed(shown.result.ledger.groups, value)
            value = get_variable(
                dataset if value in dataset or is_moved else shown.result.raw, value
            )
        elif is_moved and _has_draws(value):
            raise ValueError("With reweighted draws, give each parameter by its name.")
        if not _has_draws(value):
            return value
        if any(value.sizes[dim] != dataset.sizes[dim] for dim in SAMPLE_DIMS):
            raise ValueError(f"{value.name!r} must have the chains and draws of the result.")
        values = np.asarray(flatten(value)[rows])[None]
        return labelled(values, value.drop_vars(SAMPLE_DIMS), *SAMPLE_DIMS, *event_dims(value))

    weights = at_rows(family.weights)
    given = {name: at_rows(value) for name, value in family.parameters.items()}
    drawn = {n: v for n, v in {"weights": weights, **given}.items() if isinstance(v, xr.DataArray)}
    return xr.Dataset(drawn), weights, given


def _parts(
    shown: Shown, action: Action, family: Family, dim: str, rows: Array, at: xr.DataArray
) -> Array:
    """None if a parameter has only the raw draws' labels, as an array does."""
    for value in (family.weights, *family.parameters.values()):
        if isinstance(value, str) and value not in shown.dataset:
            value = shown.result.raw.get(value)
        if isinstance(value, xr.DataArray) and {*value.dims} & {*action.dims}:
            return np.empty((0, 0))
    rows = rows if shown.position is None else np.array([shown.position])
    draws, weights, given = _arguments(shown, action, shown.dataset, rows, family)
    dims = [d for d in dict.fromkeys([dim, *action.dims]) if d in draws.dims]
    total = weights.sum([d for d in dims if d in weights.dims])  # under 1, for clusters
    given |= {"dims": dims, "item_dims": POINT, "weights": weights / total}
    density = mixture_density(draws, family.distribution, at=at, **given) * total
    possible = (density > 0).all(SAMPLE_DIMS).values
    parts = np.zeros((len(possible), draws.sizes[dims[0]]))
    if possible.any():
        shares = membership(draws, family.distribution, observed=at[possible], **given)
        parts[possible] = (flatten(shares) * flatten(density)[:, possible, None]).mean(axis=0)
    return parts


def draw_density(ax: Axes, fitted: Fitted, slots: dict[int, int]) -> None:
    """``slots`` gives the colour of each component to draw, by its position."""
    if len(fitted.axes) == 2:
        return _draw_plane(ax, fitted)
    (grid,), values, (mean, lower, upper) = fitted.axes, fitted.data[:, 0], fitted.density
    bins = _bins(values, fitted.is_discrete)
    heights = np.histogram(values, bins, density=True)[0]
    bars = ax.stairs(heights, bins, color=canvas.ink(), alpha=0.55, linewidth=0.7)
    step: Any = "mid" if fitted.is_discrete else None
    look: dict[str, Any] = {"drawstyle": "steps-mid" if step else "default"}
    band = ax.fill_between(grid, lower, upper, step=step, color=canvas.ink(), alpha=0.17, lw=0)
    (line,) = ax.plot(grid, mean, color=canvas.ink(), linewidth=1.8, **look)
    key = {"data": bars, "mean density": line, f"{100 * fitted.prob:g}% band": band}
    for place, slot in slots.items() if fitted.parts.size else ():
        color = colors_of([slot])[0]
        (part,) = ax.plot(grid, fitted.parts[:, place], "--", color=color, linewidth=1.4, **look)
        key.setdefault("weighted parts", part)
    ax.set(xlabel=fitted.titles[0], ylabel="probability" if step else "density")
    ax.set_ylim(0, 1.1 * max(heights.max(), np.nanquantile(upper, 0.99)))
    ax.margins(x=0)
    canvas.add_legend(ax, list(key.values()), list(key), "")


def _bins(values: Array, is_discrete: bool) -> Array:
    count = int(np.clip(3 * np.sqrt(len(values)), 10, MOST_BINS))
    if not is_discrete:
        return np.histogram_bin_edges(values, count)
    width = np.ceil((np.ptp(values) + 1) / MOST_BINS)
    return np.arange(values.min() - 0.5, values.max() + width, width)


def _draw_plane(ax: Axes, fitted: Fitted) -> None:
    dots = fitted.data[np.random.default_rng(0).permutation(len(fitted.data))[:MOST_DOTS]]
    area = float(np.clip(2500 / len(dots), 2, 14)) * canvas.style_scale() ** 2
    ax.scatter(dots[:, 0], dots[:, 1], area, "0.55", linewidths=0)
    mean, (x, y) = fitted.density[0], fitted.axes
    falling = np.sort(mean)[::-1]
    held = np.cumsum(falling) * (x[1] - x[0]) * (y[1] - y[0])
    levels = {falling[held.searchsorted(share)]: share for share in CONTOURS if share < held[-1]}
    if levels:
        lines = ax.contour(
            x, y, mean.reshape(len(y), -1), list(levels), colors=[canvas.ink()], linewidths=0.9
        )
        ax.clabel(
            lines, fmt={level: f"{share:.0%}" for level, share in levels.items()}, fontsize="small"
        )
    ax.set(xlabel=fitted.titles[0], ylabel=fitted.titles[1])
    part = "" if len(dots) == len(fitted.data) else f", over {len(dots):,} of the items"
    canvas.set_title(ax, f"Contours that hold these shares of the mean density{part}")
