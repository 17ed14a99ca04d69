"""`summarize_loadings`: intervals, a simultaneous region and the effective number of factors."""

import math
import warnings
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np
import xarray as xr
from scipy.stats import rankdata

from arviz_multimodal._runtime import Array, Workers, blocks
from arviz_multimodal.alignment.aligning import as_table
from arviz_multimodal.alignment.stored import StoredAlignment, stored_alignments
from arviz_multimodal.context import Context, Settings
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import SAMPLE_DIMS, flatten, labelled
from arviz_multimodal.data.probability import resolve_prob
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.factors.covariance import UnclearCovarianceError, linked_covariance
from arviz_multimodal.reporting.one_mode import rows_of_mode

BLOCK_ENTRIES = 1 << 20
MOST_COVARIANCE_ITEMS = 5000


def summarize_loadings(
    result: Data,
    var_name: str,
    *,
    prob: float | None = 0.95,
    mode: int | None = None,
    **settings: Unpack[Settings],
) -> xr.Dataset:
    """Summarise aligned loadings.

    Parameters
    ----------
    result : InferenceData or DataTree
        From `align_loadings` or `summarize`.
    var_name : str
        The loadings, here ``W``.
    prob : float or None, default 0.95
        None is ArviZ's ``stats.ci_prob``.
    mode : int, optional
        Use only the draws of this mode, of those that `modes` or `summarize` stored.
    **settings
        ``group``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    Dataset
        ``W_mean`` and ``W_sd``. ``W_interval``, equal-tailed, for each loading on its own.
        ``W_region``, a box that holds all loadings at once in a share ``prob`` of the draws
        (Besag, Green, Higdon and Mengersen 1995). ``W_effective``, whether that box keeps some
        loading of the factor from zero, and their number ``W_n_factors``; other factors come
        last, under their own labels. ``W_covariance``, the mean of ``W @ Phi @ W.T``, for up to
        5,000 items, where ``Phi`` is the factors' linked covariance, or their correlation after
        an oblique rotation, or else the identity. ``W_communality``, its diagonal, and
        ``W_variance_explained``, each factor's part of their sum. Both are variances in the
        items' units, and have an ``_interval``. Each entry of a role's ``within`` has its own.

    Warns
    -----
    MultimodalWarning
        If there are so few draws that the box is just their range, or if the summary averages
        over several stored modes, or over orientations of unequal mass.

    Examples
    --------
    >>> fit = azm.load_example("wine")
    >>> out = azm.align_loadings(fit, "W", "factor", symmetry="rotation", linked="F")
    >>> azm.summarize_loadings(out, "W", prob=0.8)["W_region"].dims
    ('feature', 'factor', 'W_bound')
    """
    prob = resolve_prob(prob)
    context = Context(result, settings)
    stored, aligned = _aligned_loadings(context, var_name)
    action, within = stored.action, list(stored.action.within)
    variable = aligned[var_name].transpose(*SAMPLE_DIMS, *within, ...)
    rows = rows_of_mode(context.ledger, stored.step, variable, mode)
    item_dims, lazy = as_table(variable, action.dims)
    item_dims, n_entries = item_dims[len(within) :], math.prod(variable.sizes[d] for d in within)
    held = np.asarray(lazy[rows], np.float64)
    held = held.reshape(len(held), n_entries, -1, held.shape[2])  # (sample, entry, item, factor)
    values = np.nan_to_num(held)  # an absent factor adds nothing to the items
    factor_dims = [str(dim) for dim in variable.dims if dim in action.dims]
    bound = f"{var_name}_bound"

    def named(array: Array, dims: list[str], *more: str) -> xr.DataArray:
        dims = [*within, *dims]
        shape = [variable.sizes[dim] for dim in dims] + [2] * len(more)
        return labelled(array.reshape(shape), variable, *dims, *more)

    def interval(draws: Array, dims: list[str]) -> xr.DataArray:
        quantile = np.nanquantile if np.isnan(draws).any() else np.quantile  # which is far faster
        ends = _quietly(quantile, draws, q=[(1 - prob) / 2, (1 + prob) / 2])
        return named(np.moveaxis(ends, 0, -1), dims, bound)

    region, dims = simultaneous_region(values, prob, context.workers), [*item_dims, *factor_dims]
    effective = ((region[..., 0] > 0) | (region[..., 1] < 0)).any(axis=1)
    parts = {
        "mean": named(_quietly(np.nanmean, held), dims),
        "sd": named(_quietly(np.nanstd, held, ddof=min(1, len(held) - 1)), dims),
        "interval": interval(held, dims),
        "region": named(region, dims, bound),
        "effective": named(effective, factor_dims),
        "n_factors": named(effective.sum(axis=1), []),
    }
    if action.follows[var_name] == "along":  # scores after an oblique rotation imply no covariance
        structure = _times_covariance(values, rows, stored, aligned)
        if values.shape[2] <= MOST_COVARIANCE_ITEMS:
            parts["covariance"] = _mean_covariance(structure, values, variable, within, item_dims)
        for name, axis, kept in [
            ("communality", 3, item_dims),
            ("variance_explained", 2, factor_dims),
        ]:
            variances = (structure * values).sum(axis=axis)
            parts[name] = named(variances.mean(axis=0), kept)
            parts[f"{name}_interval"] = interval(variances, kept)
    summary = xr.Dataset(
        {f"{var_name}_{name}": part for name, part in parts.items()},
        coords={bound: ["lower", "upper"]},
        attrs={"prob": prob},
    )
    # Even a factor dim with no coordinates gets them, so that the new order is on record.
    summary = summary.assign_coords({dim: variable[dim].values for dim in factor_dims})
    order = np.argsort(~effective.any(axis=0), kind="stable")
    return summary.isel(dict.fromkeys(factor_dims, order))


def _quietly(statistic: Callable[..., Array], draws: Array, **options: Any) -> Array:
    """Over the draws, without NumPy's warning for an entry that none of them holds."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return statistic(draws, axis=0, **options)


def _aligned_loadings(context: Context, var_name: str) -> tuple[StoredAlignment, xr.Dataset]:
    """The alignment that moved the variable, with all that it moved."""
    context.ledger.refuse_replaced()
    steps = context.ledger.find("align_loadings")
    for stored in stored_alignments(context.ledger):
        if stored.step in steps and var_name in stored.action.following("along", "inverse"):
            if f"{stored.action.name}_correlation" in stored.group:  # which has a second axis
                context.ledger.refuse_cut(stored.step)
            return stored, context.groups[stored.step.aligned_group][list(stored.action.follows)]
    raise ValueError(
        f"{var_name!r} has not been aligned as loadings, so its means would mix the factors. Call "
        f"align_loadings first. Aligned so far: {listing(step.subjects[0] for step in steps)}."
    )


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


def _times_covariance(
    values: Array, rows: Array | slice, stored: StoredAlignment, aligned: xr.Dataset
) -> Array:
    """``W @ Phi`` for each draw: the items' covariances with the factors."""
    action = stored.action
    covariance = stored.group.get(f"{action.name}_correlation")
    if covariance is None:
        try:
            linked = [aligned[name] for name in action.following("along")]
            covariance = linked_covariance(linked, action.dims, action.within)
        except UnclearCovarianceError as error:
            warn(f"The covariance, communalities and variance explained are NaN. {error}")
            return np.full_like(values, np.nan)
    if covariance is None:
        return values
    matrices = np.nan_to_num(np.asarray(flatten(covariance, action.within)[rows], float))
    return values @ matrices.reshape(*values.shape[:2], *matrices.shape[-2:])


def _mean_covariance(
    structure: Array, values: Array, variable: xr.DataArray, within: list[str], item_dims: list[str]
) -> xr.DataArray:
    entries = zip(structure.swapaxes(0, 1), values.swapaxes(0, 1), strict=True)
    sums = np.stack([np.tensordot(*pair, axes=([0, 2], [0, 2])) for pair in entries])
    second = {f"{dim}_bis": variable[dim].values for dim in item_dims}
    mean = sums.reshape([variable.sizes[dim] for dim in within + 2 * item_dims]) / len(values)
    return labelled(mean, variable, *within, *item_dims, *second).assign_coords(second)
