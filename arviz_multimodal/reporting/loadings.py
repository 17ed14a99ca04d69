"""`summarize_loadings`: intervals, a simultaneous region and the effective number of factors."""

import math
from typing import Any, Literal, Unpack

import numpy as np
import xarray as xr
from scipy.stats import rankdata

from arviz_multimodal._runtime import Array, Workers, blocks
from arviz_multimodal.alignment.stored import StoredAlignment
from arviz_multimodal.context import Context, Settings
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import event_dims, flatten, labelled
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.factors.covariance import UnclearCovarianceError, linked_covariance
from arviz_multimodal.reporting.estimates import Shown, show
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.shapes import has_unit_factors

BLOCK_ENTRIES = 1 << 20
MOST_COVARIANCE_ITEMS = 5000
OWN_SCALE = "The factors have a scale of their own. Link their covariance, or fold it into these."


def summarize_loadings(
    result: Data,
    var_name: str,
    *,
    prob: float | None = None,
    mode: int | Literal["all"] | None = None,
    **settings: Unpack[Settings],
) -> xr.Dataset:
    """Summarise aligned loadings, from the same draws as `table`.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `align_loadings` or `summarize`.
    var_name : str
        The loadings, here ``W``.
    prob, mode
        As in `table`.
    **settings
        ``group``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    Dataset
        ``W_mean`` and ``W_sd``. ``W_interval``, for each loading on its own.
        ``W_region``, a box that holds all loadings at once in a share ``prob`` of the draws
        (Besag, Green, Higdon and Mengersen 1995). ``W_effective``, whether that box keeps some
        loading of the factor from zero, and their number ``W_n_factors``; other factors come
        last, under their own labels. ``W_covariance``, the mean of ``W @ Phi @ W.T``, for up to
        5,000 items, where ``Phi`` is the factors' linked covariance, or their correlation after
        an oblique rotation, or else the identity. ``W_communality``, its diagonal, and
        ``W_variance_explained``, each factor's part of their sum. Both are variances in the
        items' units, and have an ``_interval``. Each entry of a role's ``within`` has its own.
        All three are NaN if the scores or the model show that the factors have another scale.
        A sparse model adds ``W_inclusion``, ``W_mean_if_included``, ``W_interval_if_included`` and
        ``W_n_active_probability``, for the number of factors with any loading switched on.
        The attrs ``reportable`` (0 or 1), ``reason`` and ``caption`` are those of `table`.

    Warns
    -----
    MultimodalWarning
        If there are so few draws that the box is just their range, or if several modes have
        some mass and none is named.

    See Also
    --------
    align_loadings : Aligns the draws.
    table : The loadings as a paper prints them.
    plot_loadings : Draws them.

    Notes
    -----
    The box needs about 2 (number of loadings) / (1 − ``prob``) independent draws. ``unsigned``
    scales do not enter the variances: if they are the factors' standard deviations, link the
    covariance that they make.

    A model is sparse if a loading is exactly zero in only some draws, or if the role has an
    ``unsigned`` indicator with the loadings' dims. Where a factor is absent from some draws, its
    mean, sd and interval are over the others, and the box and the variances count it as zero.

    References
    ----------
    .. [1] Besag, J., Green, P., Higdon, D. and Mengersen, K. (1995). Bayesian computation and
       stochastic systems. Statistical Science 10, 3–66.

    Examples
    --------
    >>> fit = azm.load_example("wine")
    >>> out = azm.align_loadings(fit, "W", "factor", symmetry="rotation", linked="F")
    >>> azm.summarize_loadings(out, "W", prob=0.8)["W_region"].dims
    ('feature', 'factor', 'W_bound')
    """
    opened = Result(result, group=settings.get("group"))
    workers = Context(opened.data, settings | {"group": opened.group}).workers
    stored = alignment_of(opened, var_name)
    shown, within = show(opened, var_name, mode=mode, prob=prob), list(stored.action.within)
    factor = [dim for dim in event_dims(opened.raw[var_name]) if dim in stored.action.dims]
    draws = shown.draws(var_name).transpose("draw", *within, ..., *factor)
    items = [dim for dim in event_dims(draws) if dim not in (*within, *factor)]
    entries, bound = [draws.sizes[dim] for dim in within], f"{var_name}_bound"
    # (draw, *within, item, factor), whatever dims the items have and even if one factor has none
    held = draws.values.reshape(len(draws), *entries, -1, draws.sizes[factor[0]] if factor else 1)

    def named(array: Array, dims: list[str], first: Any = (), last: Any = ()) -> xr.DataArray:
        dims = [*first, *within, *dims]
        shape = [draws.sizes[dim] for dim in dims] + [2] * len(last)
        return labelled(array.reshape(shape), draws, *dims, *last)

    def interval(summary: xr.Dataset) -> xr.DataArray:
        return xr.concat([summary["lower"], summary["upper"]], bound).transpose(..., bound)

    summary = shown.summary_of(draws)
    region = simultaneous_region(np.nan_to_num(held.astype(float)), shown.interval.prob, workers)
    effective = ((region[..., 0] > 0) | (region[..., 1] < 0)).any(axis=-2)
    parts = {
        "mean": summary["mean"],
        "sd": summary["sd"],
        "interval": interval(summary),
        "region": named(region, [*items, *factor], last=[bound]),
        "effective": named(effective, factor),
        "n_factors": named(effective.sum(axis=-1), []),
    }
    if (included := inclusion(shown, stored, draws)) is not None:
        given = shown.summary_of(draws.where(included))
        parts |= {"inclusion": included.mean("draw"), "mean_if_included": given["mean"]}
        parts |= {"interval_if_included": interval(given)}
        if factor and not within:
            counts = active_factors(included, factor[0])
            parts["n_active_probability"] = counts.rename(n_active=f"{var_name}_n_active")
    if stored.action.follows[var_name] == "along":  # oblique scores imply no covariance
        try:
            if not has_unit_factors(opened, stored):
                raise UnclearCovarianceError(OWN_SCALE)
            structure, values = variance_parts(held, factor_covariance(shown, stored))
        except UnclearCovarianceError as error:
            warn(f"The covariance, communalities and variance explained are NaN. {error}")
            structure = values = np.full(held.shape, np.nan)
        if held.shape[-2] <= MOST_COVARIANCE_ITEMS:
            parts["covariance"] = _mean_covariance(structure, values, draws, within, items)
        for name, axis, kept in [("communality", -1, items), ("variance_explained", -2, factor)]:
            summary = shown.summary_of(named((structure * values).sum(axis), kept, ["draw"]))
            parts |= {name: summary["mean"], f"{name}_interval": interval(summary)}
    found = xr.Dataset(
        {f"{var_name}_{name}": part for name, part in parts.items()},
        coords={bound: ["lower", "upper"]},
        attrs=shown.attrs,
    )
    # Even a factor dim with no coordinates gets them, so that the new order is on record.
    found = found.assign_coords({dim: draws[dim].values for dim in factor})
    order = np.argsort(~effective.reshape(-1, held.shape[-1]).any(axis=0), kind="stable")
    return found.isel(dict.fromkeys(factor, order))


def alignment_of(result: Result, var_name: str) -> StoredAlignment:
    loadings = [stored for stored in result.alignments if stored.step.kind == "loadings"]
    for stored in loadings:
        if var_name in stored.action.following("along", "inverse"):
            if f"{stored.action.name}_correlation" in stored.group:  # which has a second axis
                result.ledger.refuse_cut(stored.step)
            return stored
    raise ValueError(
        f"{var_name!r} has not been aligned as loadings, so its means would mix the factors. Call "
        f"align_loadings first. Aligned so far: {listing(s.action.lead for s in loadings)}."
    )


def inclusion(shown: Shown, stored: StoredAlignment, draws: xr.DataArray) -> xr.DataArray | None:
    """Where each of the loadings' ``draws`` is switched on; None unless the model is sparse.

    Exact zeros say so, or else an indicator of 0 or 1 that the role permutes with them.
    """
    included = (draws != 0) & draws.notnull()
    if (included.any("draw") & (draws == 0).any("draw")).any():
        return included
    for name in (name for name in stored.action.following("unsigned") if name in shown.dataset):
        if {*event_dims(shown.dataset[name])} == {*event_dims(draws)}:
            indicator = shown.draws(name).transpose(*draws.dims)
            if indicator.isin([0, 1]).all():
                return indicator == 1
    return None


def active_factors(included: xr.DataArray, factor: str) -> xr.DataArray:
    """The probability of each number of factors that have any loading switched on."""
    items = [dim for dim in included.dims if dim not in ("draw", factor)]
    counts = np.bincount(
        included.any(items).sum(factor).values, minlength=included.sizes[factor] + 1
    )
    return xr.DataArray(counts / counts.sum(), {"n_active": np.arange(len(counts))})


def simultaneous_region(values: Array, prob: float, workers: Workers) -> Array:
    """Cut equally many draws from both ends of every entry, as many as leave ``prob`` whole."""
    n_draws, flat = len(values), values.reshape(len(values), -1)

    def depth(columns: slice) -> Array:
        below = rankdata(flat[:, columns], "max", axis=0)
        above = n_draws + 1 - rankdata(flat[:, columns], "min", axis=0)
        return np.minimum(below, above).min(axis=1).astype(int) - 1

    tasks = blocks(flat.shape[1], BLOCK_ENTRIES // n_draws)
    depths = np.min(workers.map(depth, tasks, "Ranking loadings"), axis=0)
    cut = min(np.sort(depths)[n_draws - math.ceil(prob * n_draws - 1e-9)], (n_draws - 1) // 2)
    if cut == 0 and prob < 1:
        warn(
            f"{n_draws} draws are too few for a {prob:.0%} simultaneous region of "
            f"{flat.shape[1]} loadings. It is just their range, and holds less probability than "
            f"that. Take over {math.ceil(2 * flat.shape[1] / (1 - prob)):,} draws, or lower prob."
        )
    ends = [cut, n_draws - 1 - cut]
    return np.moveaxis(np.partition(values, ends, axis=0)[ends], 0, -1)


def factor_covariance(shown: Shown, stored: StoredAlignment) -> Array | None:
    """As (draw, *within, factor, factor); None for uncorrelated factors of unit variance."""
    action, dataset = stored.action, shown.dataset
    found = stored.group.get(f"{action.name}_correlation") if shown.source == "aligned" else None
    if found is None:
        linked = [dataset[name] for name in action.following("along") if name in dataset]
        if (found := linked_covariance(linked, action.dims, action.within)) is None:
            return None
    return np.nan_to_num(np.asarray(flatten(found, action.within)[shown.rows], float))


def variance_parts(loadings: Array, covariance: Array | None) -> tuple[Array, Array]:
    """``W @ Phi`` and ``W``, whose product is the variance that each factor gives each item."""
    values = np.nan_to_num(loadings.astype(float))  # an absent factor adds nothing
    if covariance is None:
        return values, values
    stacked = values.reshape(*covariance.shape[:-2], -1, values.shape[-1])
    return (stacked @ covariance).reshape(values.shape), values


def _mean_covariance(
    structure: Array, values: Array, variable: xr.DataArray, within: list[str], item_dims: list[str]
) -> xr.DataArray:
    shape = (len(values), -1, *values.shape[-2:])
    entries = zip(*(x.reshape(shape).swapaxes(0, 1) for x in (structure, values)), strict=True)
    sums = np.stack([np.tensordot(a, b, ([0, 2], [0, 2])) for a, b in entries])
    second = {f"{dim}_bis": variable[dim].values for dim in item_dims}
    mean = sums.reshape([variable.sizes[dim] for dim in within + 2 * item_dims]) / len(values)
    return labelled(mean, variable, *within, *item_dims, *second).assign_coords(second)
