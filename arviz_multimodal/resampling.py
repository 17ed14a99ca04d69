"""`resample`: weighted draws as equally weighted ones."""

from typing import Any, Unpack

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Context, Settings
from arviz_multimodal.data.containers import Data, follows_draws
from arviz_multimodal.data.draws import SAMPLE_DIMS, event_dims, flatten, per_draw, with_sample_dims
from arviz_multimodal.data.observed import DATA_GROUPS
from arviz_multimodal.data.steps import is_result
from arviz_multimodal.data.weights import (
    LOG_WEIGHT_NAMES,
    SOURCE,
    effective_size,
    statistics_group,
    stored_weights,
)
from arviz_multimodal.errors import listing, warn

FEW_EFFECTIVE_DRAWS = 100  # below which a mass of one half has an error over 0.05


def resample(
    data: Data, weights: Any = None, log_weights: Any = None, **settings: Unpack[Settings]
) -> Data:
    """Turn the weighted draws of nested sampling, SMC or importance sampling into plain ones.

    Each draw is repeated in proportion to its weight, by systematic resampling over all chains,
    and the result is shuffled. Call it before anything else.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset, DataFrame or dict of arrays
    weights, log_weights : str, DataArray or array, optional
        One number a draw, up to a constant, or its name in ``sample_stats`` or the posterior.
        Give at most one. By default they are looked for under the usual names, such as
        ``log_weight``, ``logwt`` and ``weights``.
    **settings
        ``group``, ``sample_dims``, ``coords`` and ``random_seed``.

    Returns
    -------
    InferenceData or DataTree
        With as many chains and draws, in every group that has them, and without the weights or
        earlier results. ``resampled_from`` in ``sample_stats`` is each draw's former position,
        chain after chain; its attribute ``effective_size`` is that of the weights.

    Warns
    -----
    MultimodalWarning
        If the weights are worth fewer than 100 draws.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(1, 4000)) + np.tile([-5, 5], 2000)
    >>> plain = azm.resample({"x": x}, weights=np.where(x > 0, 9, 1))
    >>> azm.modes(plain, "x")["modes"]["mass"].values.round(2)
    array([0.9, 0.1])
    """
    context = Context(data, settings, weighted=True)
    draws, statistics = context.draws, statistics_group(context.group)
    if is_result(draws):
        raise ValueError(f"Resample the raw draws, not {context.group!r}; then summarise them.")
    chances, places = _read_weights(context, weights, log_weights)
    rows = _systematic(chances, context.rng())
    earlier = context.resampled_from()
    origin = np.arange(len(rows)) if earlier is None else earlier
    size = effective_size(np.bincount(origin, chances))
    if size < FEW_EFFECTIVE_DRAWS:
        warn(
            f"The weights' effective size is only {size:.1f}, of {len(rows)} draws, and the "
            f"heaviest draw has {chances.max():.0%} of the weight. Summaries will be noisy, and "
            "may miss modes. Run the sampler for longer, or use a closer proposal."
        )
    ledger = context.ledger
    ledger.drop(step.key for step in ledger.steps.values() if step.source["group"] == context.group)
    groups = {}
    for name, dataset in ledger.groups.items():
        if follows_draws(name, context.group) and name not in DATA_GROUPS:
            dataset = _at(context, name, rows)
        groups[name] = dataset.drop_vars([var for where, var in places if where == name])
    source = per_draw(origin[rows], groups[context.group]).assign_attrs(effective_size=size)
    groups[statistics] = groups.get(statistics, xr.Dataset()).assign({SOURCE: source})
    return context.with_groups(groups)


def _read_weights(
    context: Context, weights: Any, log_weights: Any
) -> tuple[Array, list[tuple[str, str]]]:
    """Weights that sum to one, and the stored variables that resampling uses up."""
    if weights is not None and log_weights is not None:
        raise ValueError("Give weights or log_weights, not both.")
    places = stored_weights(context.ledger.groups, context.group)
    given, are_logs = (weights, False) if log_weights is None else (log_weights, True)
    if given is None and not places:
        raise ValueError(
            f"There are no weights in {statistics_group(context.group)} under the usual names. "
            "Pass weights= or log_weights=: an array, or a variable's name."
        )
    if given is None:
        found = [_chances(context, _named(context, n)[1], n in LOG_WEIGHT_NAMES) for _, n in places]
        if not all(np.allclose(other, found[0], rtol=1e-3) for other in found):
            raise ValueError(
                f"{listing(name for _, name in places)} give different weights. Name the right one "
                "with weights= or log_weights=."
            )
        return found[0], places
    if isinstance(given, str):
        where, given = _named(context, given)
        places = [*{*places, (where, str(given.name))}]
    return _chances(context, given, are_logs), places


def _named(context: Context, name: str) -> tuple[str, xr.DataArray]:
    known: list[object] = []
    for group in (statistics_group(context.group), context.group):
        dataset = context.ledger.groups.get(group, xr.Dataset())
        if name in dataset.data_vars:
            return group, dataset[name]
        known += dataset.data_vars
    raise ValueError(f"There are no weights {name!r}. The variables are {listing(known)}.")


def _chances(context: Context, given: Any, are_logs: bool) -> Array:
    values = _per_sample(context, given)
    if np.isnan(values).any() or np.isposinf(values).any():
        raise ValueError("The weights have NaN or infinite values. Give such draws no weight.")
    if not are_logs and values.min() < 0:
        raise ValueError("weights has negative values. If they are logs, pass log_weights=.")
    if values.max() == (-np.inf if are_logs else 0):
        raise ValueError("Every weight is zero. If they underflowed, pass log_weights=.")
    values = np.exp(values - values.max()) if are_logs else values / values.max()
    return values / values.sum()


def _per_sample(context: Context, given: Any) -> Array:
    shape = tuple(context.draws.sizes[dim] for dim in SAMPLE_DIMS)
    if isinstance(given, xr.DataArray):
        variable = with_sample_dims(given.to_dataset(name="w"), context.sample_dims)["w"]
        for dim in SAMPLE_DIMS if {*given.coords} & {*SAMPLE_DIMS} else ():
            own, wanted = variable.indexes[dim], context.draws.indexes[dim]
            if dim in given.coords and not own.equals(wanted):
                if not wanted.isin(own).all():
                    raise ValueError(f"The weights lack some of the labels along {dim!r}.")
                variable = variable.sel({dim: wanted})
        given = variable if event_dims(variable) else flatten(variable)
    values = np.asarray(given, float)
    if values.shape not in (shape, (shape[0] * shape[1],)):
        raise ValueError(
            f"The weights must be one number a draw, of shape {shape}; got shape {values.shape}."
        )
    return values.ravel()


def _systematic(chances: Array, rng: np.random.Generator) -> Array:
    """Shuffled positions. Each is there within one of its expected number of times."""
    # By rising weight, so that no pattern in the draws' order can fall in with the even steps.
    order = np.lexsort((rng.random(len(chances)), chances))
    steps = (rng.random() + np.arange(len(chances))) / len(chances)
    found = np.searchsorted(chances[order].cumsum(), steps, side="right")
    return rng.permutation(order[found.clip(max=len(order) - 1)])


def _at(context: Context, group: str, rows: Array) -> xr.Dataset:
    """A group at these positions of the draws. One without draws is unchanged."""
    dataset, draws = context.sampled(group), context.draws
    if dataset is None:
        original = context.ledger.groups[group]
        if {*original.dims} & {*SAMPLE_DIMS, *context.sample_dims}:
            raise ValueError(
                f"The group {group!r} has other chains or draws than {context.group!r}, so it "
                "cannot be resampled with it. Select the same draws from both, or drop it."
            )
        return original
    shape = [draws.sizes[dim] for dim in SAMPLE_DIMS]
    positions = (xr.Variable(SAMPLE_DIMS, index.reshape(shape)) for index in divmod(rows, shape[1]))
    picked = dataset.drop_vars(SAMPLE_DIMS).isel(dict(zip(SAMPLE_DIMS, positions, strict=True)))
    return picked.assign_coords({dim: draws[dim].variable for dim in SAMPLE_DIMS}).drop_encoding()
