"""The Gaussian factor model's likelihood with the scores integrated out."""

from typing import Unpack

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal.context import Context, Settings
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import check_dims, event_dims, get_variable, per_draw
from arviz_multimodal.data.observed import Observed, along_items, as_numbers, read_observed
from arviz_multimodal.errors import listing
from arviz_multimodal.multimodality.choosing.medoid import loading_matrices
from arviz_multimodal.multimodality.subjects import read_entries


def factor_log_likelihood(
    data: Data,
    var_name: str,
    factor_dim: str | None,
    *,
    observed: Observed,
    noise_sd: str | None = None,
    noise_var: str | None = None,
    mean: str | None = None,
    **settings: Unpack[Settings],
) -> xr.DataArray:
    """Each draw's log likelihood under y ~ N(mean, ΛΛᵀ + Ψ), with Ψ diagonal.

    The scores, taken as independent standard normals, are integrated out. Add the log prior of
    the loadings and the noise to get their marginal posterior density, for `representative`.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset or dict of arrays
        The fit.
    var_name : str
        The loadings, along one item dim and ``factor_dim``.
    factor_dim : str or None
        The factor dim. None is a single factor with no axis.
    observed : str, DataArray, DataFrame or array
        A name in ``observed_data``, or complete data as (observation, item). Labelled data is
        matched to the loadings' items by its labels, and may have its dims in either order.
    noise_sd, noise_var : str
        The variable with the noise's standard deviation, or with its variance: give one. It has
        one value, or one per item.
    mean : str, optional
        The variable with the items' means. By default they are zero.
    **settings
        ``group``, ``sample_dims``, ``coords``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    DataArray
        Along ``chain`` and ``draw``.

    See Also
    --------
    representative : Takes the sum as ``log_density``, or integrates any model by itself.

    Examples
    --------
    >>> fit = {"W": [[[[1.0], [1.0]], [[1.0], [-1.0]]]], "psi": [[0.5, 0.5]]}
    >>> y = [[1.0, 1.2], [-0.8, -1.0]]
    >>> density = azm.factor_log_likelihood(fit, "W", "W_dim_1", observed=y, noise_sd="psi")
    >>> out = azm.representative(fit, rule="log_density", log_density=density)
    >>> out["representative"]["W"].values.ravel()
    array([1., 1.])
    """
    context = Context(data, settings)
    variable = get_variable(context.draws, var_name)
    check_dims(variable, [] if factor_dim is None else [factor_dim])
    items = [dim for dim in event_dims(variable) if dim != factor_dim]
    if len(items) != 1:
        raise ValueError(
            f"{var_name!r} must have one dim besides the factors', but has {listing(items)}."
        )
    if (noise_sd is None) == (noise_var is None):
        raise ValueError("Name the noise with one of noise_sd and noise_var.")
    loadings = loading_matrices(variable, factor_dim)
    noise = _per_item(context.draws, str(noise_sd or noise_var), loadings)
    if noise.min() <= 0:
        raise ValueError(f"{noise_sd or noise_var!r} is not always positive, so it is not a scale.")
    variance = noise**2 if noise_sd else noise
    centre = np.zeros_like(noise) if mean is None else _per_item(context.draws, mean, loadings)
    y = _observations(context, observed, variable[items[0]])
    root = np.linalg.qr(y - y.mean(axis=0), mode="r")

    def block(rows: slice) -> Array:
        offset = centre[rows] - y.mean(axis=0)
        return _log_likelihood(loadings[rows], variance[rows], offset, root, len(y))

    parts = context.workers.map(block, blocks(len(noise), 2**21 // loadings[0].size), "Likelihood")
    return per_draw(np.concatenate(parts), context.draws).rename("log_likelihood")


def _log_likelihood(loadings: Array, variance: Array, offset: Array, root: Array, n: int) -> Array:
    """By Woodbury's identity, from a square root of the data's scatter about their own mean."""
    weighted = (loadings / variance[..., None]).transpose(0, 2, 1)
    factor = np.linalg.cholesky(np.eye(loadings.shape[2]) + weighted @ loadings)
    explained = np.linalg.solve(factor, weighted)
    squares = (((root**2).sum(axis=0) + n * offset**2) / variance).sum(axis=1)
    squares -= ((explained @ root.T) ** 2).sum(axis=(1, 2))
    squares -= n * ((explained @ offset[..., None]) ** 2).sum(axis=(1, 2))
    log_determinant = np.log(2 * np.pi * variance).sum(axis=1)
    log_determinant += 2 * np.log(np.diagonal(factor, axis1=1, axis2=2)).sum(axis=1)
    return -(n * log_determinant + squares) / 2


def _per_item(draws: xr.Dataset, name: str, loadings: Array) -> Array:
    values = read_entries(get_variable(draws, name)).astype(float)
    if values.shape[1] not in (1, loadings.shape[1]):
        raise ValueError(
            f"{name!r} has {values.shape[1]} entries, but needs one, or one for each of the "
            f"{loadings.shape[1]} items."
        )
    return np.broadcast_to(values, loadings.shape[:2])


def _observations(context: Context, observed: Observed, items: xr.DataArray) -> Array:
    y = read_observed(context.groups, observed, context.coords)
    if y.shape == items.shape:  # one observation
        y = y.expand_dims("_observation")
    if y.ndim != 2:
        raise ValueError(
            f"observed must be (observation, item) with {items.size} items; got shape {y.shape}."
        )
    return as_numbers(along_items(y, [items], context.groups, place=-1)).values.T.astype(float)
