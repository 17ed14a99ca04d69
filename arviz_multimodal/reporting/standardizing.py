"""Loadings on the correlation scale: each divided by its item's standard deviation."""

from dataclasses import replace
from numbers import Real

import numpy as np
import xarray as xr

from arviz_multimodal.data.draws import SAMPLE_DIMS, event_dims, get_variable
from arviz_multimodal.data.observed import data_variables
from arviz_multimodal.reporting.estimates import Shown
from arviz_multimodal.reporting.loadings import alignment_of, factor_covariance, variance_parts
from arviz_multimodal.reporting.wording import named

Standardize = bool | float | str

# A variable is the noise if it makes up every item's variance to within this share, on the log
# scale, and the median item's to within half of it. Then either gives much the same loadings.
MADE_UP = 0.25
GIVE_NOISE = (
    "Pass the noise variance as standardize=: the name of a variable that holds it, or a number, "
    "such as 1.0 for a probit model and np.pi**2 / 3 for a logit."
)


def standardized(shown: Shown, name: str, how: Standardize) -> tuple[Shown, str]:
    """The same draws with these loadings standardised, and a sentence for the caption."""
    stored, draws = alignment_of(shown.result, name), shown.dataset
    action, loadings = stored.action, draws[name]
    items = [dim for dim in event_dims(loadings) if dim not in action.dims]
    if name != action.lead or action.within or len(items) != 1:
        raise ValueError(f"standardize= needs one matrix of loadings, and {name!r} is not that.")
    everything = replace(shown, weight=np.ones(len(shown.weight)))
    covariance = factor_covariance(everything, stored)
    is_unit = covariance is None or np.allclose(covariance.diagonal(0, -2, -1), 1, atol=1e-4)
    if not is_unit:
        raise ValueError(
            "standardize= needs factors of unit variance. Multiply their standard deviations into "
            "the loadings, and link their correlation."
        )
    values = loadings.transpose(*SAMPLE_DIMS, *items, ...)
    table = values.values.reshape(len(shown.weight), values.shape[2], -1)
    explained = np.multiply(*variance_parts(table, covariance)).sum(axis=2)
    common = xr.DataArray(explained.reshape(values.shape[:3]), dims=values.dims[:3])
    variance, source = _item_variances(shown, common, how)
    scaled = values.values.reshape(table.shape) / np.sqrt(variance.values).reshape(
        *table.shape[:2], 1
    )
    found = values.copy(data=scaled.reshape(values.shape)).transpose(*loadings.dims)
    note = f"Loadings are standardised by {source}, so communalities are shares."
    return replace(shown, dataset=draws.assign({name: found})), note


def _item_variances(
    shown: Shown, common: xr.DataArray, how: Standardize
) -> tuple[xr.DataArray, str]:
    """For each draw, from its ``common`` variances; and where they came from."""
    implied = "the variances that the model implies, with a noise variance of {}"
    if isinstance(how, str):
        noise = get_variable(shown.dataset, how)
        if not {*noise.dims} <= {*common.dims} or (noise <= 0).any():
            raise ValueError(f"{how!r} is not a positive variance for each item. {GIVE_NOISE}")
        return common + noise.variable, implied.format(named([how]))
    if not isinstance(how, bool | np.bool_):
        if not (isinstance(how, Real) and 0 < float(how) < np.inf):
            raise ValueError(f"standardize cannot be {how!r}. {GIVE_NOISE}")
        return common + how, implied.format(f"{how:.3g}")
    name, observed = _data_variances(shown, common[0, 0])
    least, found = (
        MADE_UP / 2,
        (0 * common + observed, f"the variances of the data {named([name])}"),
    )
    for other, noise in shown.dataset.items():
        is_scale = {*noise.dims} - {*SAMPLE_DIMS} <= {*observed.dims} and noise.dtype.kind == "f"
        for power, spelt in ((1, ""), (2, " squared")) if is_scale and (noise > 0).all() else ():
            total = common + noise.variable**power
            means = total.values.reshape(len(shown.weight), -1)[shown.rows].mean(axis=0)
            gaps = np.abs(np.log(means / observed.values))
            if gaps.max() < MADE_UP and np.median(gaps) < least:
                least, found = np.median(gaps), (total, implied.format(named([str(other)]) + spelt))
    return found


def _data_variances(shown: Shown, like: xr.DataArray) -> tuple[str, xr.DataArray]:
    """Of the one matrix of data that has a column for each item."""
    (item,), found = like.dims, {}
    for name, data in data_variables(shown.result.ledger.groups).items():
        dims = [d for d in data.dims if d == item] or [
            d for d in data.dims if data.sizes[d] == like.size
        ]
        if data.ndim == 2 and len(dims) == 1 and data.dtype.kind in "biuf":
            is_labelled = item in data.indexes and item in shown.dataset.indexes
            data = data.sel({item: shown.dataset[item]}) if is_labelled else data
            found[str(name)] = data.transpose(..., dims[0]).values.astype(float)
    observed = (
        found.keys() & shown.result.ledger.groups.get("observed_data", {}).keys() or found.keys()
    )
    if len(observed) != 1:
        raise ValueError(
            f"The result has no one matrix of data with the items' columns. {GIVE_NOISE}"
        )
    values = found[name := next(iter(observed))]
    if not np.nansum(values % 1):
        raise ValueError(
            f"{name!r} holds whole numbers, whose variances need not be on the loadings' scale. "
            f"{GIVE_NOISE}"
        )
    return name, like.copy(data=np.nanvar(values, axis=0, ddof=1))
