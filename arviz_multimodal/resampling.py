"""`resample`: weighted draws as equally weighted ones."""

from typing import Any, Unpack

import xarray as xr

from arviz_multimodal.context import Context, Settings
from arviz_multimodal.data.containers import Container, Data, read
from arviz_multimodal.data.resampled import Weighted
from arviz_multimodal.data.sources import opened
from arviz_multimodal.data.weights import Stored, statistics_group, stored_weights
from arviz_multimodal.errors import listing


def resample(
    data: Data, weights: Any = None, log_weights: Any = None, **settings: Unpack[Settings]
) -> Data:
    """Turn the weighted draws of nested sampling, SMC or importance sampling into plain ones.

    Each draw is repeated in proportion to its weight, by systematic resampling over all chains,
    and the result is shuffled. Counts, and the draws of Markov chains, keep their chain and order.
    Every function does this with the weights that it finds, so call it only to give or name them.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset, DataFrame, dict of arrays or path
    weights, log_weights : str, DataArray or array, optional
        One number a draw, up to a constant, or its name in ``sample_stats`` or the posterior.
        Give at most one. By default they are looked for under the usual names, such as
        ``log_weight``, ``logwt`` and ``weights``.
    **settings
        ``group``, ``sample_dims``, ``coords`` and ``random_seed``.

    Returns
    -------
    InferenceData or DataTree
        With the new draws in every group that has them, and without the weights or earlier
        results. Of shuffled draws, ``resampled_from`` in ``sample_stats`` is each one's former
        position, chain after chain; its attribute ``effective_size`` is that of the weights.

    Warns
    -----
    MultimodalWarning
        If the weights are worth fewer than 100 draws.

    See Also
    --------
    modes : Takes a mode's weighted share as its mass.
    reweight : Makes weights for stuck chains, and resamples by them.

    Notes
    -----
    In ``sample_stats``, or in a table beside a sampler's ``logl`` or the like, any usual name is
    taken for weights. UltraNest's ``logw`` is a prior volume, so its ``weights`` are needed. Among
    the parameters, ``log_weight`` and ``logwt`` are weights unless the fit has an ``lp``. A
    ``weight`` there is taken for weights if it sums to one, for counts if it is whole numbers from
    1 in a fit with no ``lp``, and for a parameter if it is negative somewhere, the fit has an
    ``lp``, or it is below 1 outside a table. In doubt the call is refused.

    Counted chains are thinned to the shortest. Shuffled draws have no R-hat to speak of. Keep their
    ``sample_stats``, which tells later calls that draws repeat. The effective size is (Σw)² / Σw²,
    and below 50 a result is not reportable.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(1, 4000)) + np.tile([-5, 5], 2000)
    >>> plain = azm.resample({"x": x}, weights=np.where(x > 0, 0.9, 0.1))
    >>> azm.modes(plain, "x")["modes"]["mass"].values.round(2)
    array([0.9, 0.1])
    """
    if weights is not None and log_weights is not None:
        raise ValueError("Give weights or log_weights, not both.")
    data = opened(data)
    context = Context(data, settings, weighted=True)
    container = read(data, context.group)
    fit = Weighted(container, context.sample_dims, context.coords)
    used = stored_weights(container.groups, container.group, container.is_table)
    given, are_logs = (weights, False) if log_weights is None else (log_weights, True)
    if given is None and not used:
        raise ValueError(
            f"There are no weights in {statistics_group(context.group)} under the usual names. "
            "Pass weights= or log_weights=: an array, or a variable's name."
        )
    values = fit.agreed_weights(used) if given is None else None
    used = [each for each in used if not each.doubt or each.group != container.group]
    if isinstance(given, str):
        used.append(named := _named(container, given))
        given = container.groups[named.group][named.name]
    values = fit.weights(given, are_logs) if values is None else values
    return container.rebuild(fit.resampled(values, used, context.rng()))


def _named(container: Container, name: str) -> Stored:
    known: list[object] = []
    for group in (statistics_group(container.group), container.group):
        known.extend(variables := container.groups.get(group, xr.Dataset()))
        for spelling in (name, name.lower()):
            if spelling in variables:
                return Stored(group, spelling)
    raise ValueError(f"There are no weights {name!r}. The variables are {listing(known)}.")
