"""Weighted draws: where samplers keep their weights, and what resampled draws are worth."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data._resampling import effective_size
from arviz_multimodal.data.draws import SAMPLE_DIMS, flatten

SHORT_LOG_NAMES = ("logw", "log_w", "lw")  # which a model's own parameter may well have
LOG_WEIGHT_NAMES = (
    *("log_weight", "log_weights", "logweight", "logweights", "logwt", *SHORT_LOG_NAMES),
    *(".log_weight", "log_importance_weight", "log_importance_weights"),
)
WEIGHT_NAMES = ("weight", "weights", "importance_weight", "importance_weights")
SOURCE = "resampled_from"  # in sample_stats: each draw's position among the weighted ones
SUM_ROUND_OFF = 1e-3  # of normalised weights that were printed with a few digits
MOSTLY = 0.9


class Stored(NamedTuple):
    """A variable that looks like the weights of draws."""

    group: str
    name: str
    doubt: str = ""  # why it may be something else

    @property
    def is_log(self) -> bool:
        return self.name.lower() in LOG_WEIGHT_NAMES


def statistics_group(group: str) -> str:
    return "sample_stats_prior" if group.startswith("prior") else "sample_stats"


def stored_weights(
    groups: Mapping[str, xr.Dataset], group: str, is_table: bool = False
) -> list[Stored]:
    """The weights of ``group``'s draws or, if none is certain, what may be its weights."""
    statistics = groups.get(statistics_group(group), xr.Dataset())
    if not any(name in group for name in ("posterior", "prior")):
        statistics = xr.Dataset()
    found = [
        Stored(statistics_group(group), name, _doubt_of_statistic(name, statistics))
        for name in _named_as_weights(statistics, _shared_dims(statistics))
    ]
    # Observed weights, as of animals, recur in the predictive groups.
    if group in ("posterior", "prior") and group in groups and SOURCE not in statistics:
        for name in _named_as_weights(groups[group], set()):
            doubt = _doubt_of_parameter(groups[group][name], "lp" in statistics, is_table)
            found += [] if doubt is None else [Stored(group, name, doubt)]
    return [each for each in found if not each.doubt] or found


def unequal_weights(
    groups: Mapping[str, xr.Dataset], group: str, is_table: bool = False
) -> list[Stored]:
    found = stored_weights(groups, group, is_table)
    values = (groups[each.group][each.name].values for each in found)
    return [each for each, own in zip(found, values, strict=True) if (own != own.flat[0]).any()]


def _named_as_weights(dataset: xr.Dataset, sample_dims: set[object]) -> Iterator[str]:
    for name in map(str, dataset.data_vars):
        if name.lower() in (*LOG_WEIGHT_NAMES, *WEIGHT_NAMES):
            variable = dataset[name]
            is_scalar = {*variable.dims} <= {*SAMPLE_DIMS, "sample", *sample_dims}
            if is_scalar and variable.dtype.kind in "iuf" and variable.size > 1:
                yield name


def _shared_dims(statistics: xr.Dataset) -> set[object]:
    """Sample dims, under any name, are among those that all of a sampler's statistics have."""
    dims = [{*statistics.variables[name].dims} for name in statistics.data_vars]
    return set.intersection(*dims) if dims else set()  # type: ignore[arg-type]


def _doubt_of_statistic(name: str, statistics: xr.Dataset) -> str:
    if name.lower() != "logw":
        return ""
    if "logl" in statistics or (np.diff(statistics[name].values.ravel()) < 0).mean() > MOSTLY:
        return "a prior volume, as UltraNest's is, whose log weights are logw + logl"
    return ""


def _doubt_of_parameter(variable: xr.DataArray, has_lp: bool, is_table: bool) -> str | None:
    """None if it is a parameter. A sampler that stores ``lp`` has drawn without weights."""
    name, values, doubt = str(variable.name).lower(), variable.values, "a parameter"
    if name in SHORT_LOG_NAMES:
        return doubt if is_table and not has_lp else None
    if name in LOG_WEIGHT_NAMES:
        return doubt if has_lp and name != ".log_weight" else ""
    if not (values >= 0).all():
        return doubt if is_table and not has_lp and not (values < 0).any() else None
    by_chain = variable.sum([dim for dim in variable.dims if dim != "chain"]).values
    if any((np.abs(total - 1) < SUM_ROUND_OFF).all() for total in (values.sum(), by_chain)):
        return ""
    if name.startswith("importance"):
        return ""
    if has_lp:
        return None
    # Counts of visits start from one, as a body's weight in whole units does not.
    if (values % 1 == 0).all() and (values == 1).any():
        return ""
    return doubt if is_table or values.max() >= 1 else None  # below 1, it is a mixture's


def source_draws(statistics: xr.Dataset | None) -> Array | None:
    """Which weighted draw each draw repeats, or None if they were not resampled."""
    if statistics is None or SOURCE not in statistics:
        return None
    return np.asarray(flatten(statistics[SOURCE]))


def share_ess(label: Array, source: Array) -> Array:
    """The effective size behind each mode's share of resampled draws.

    It is that of the weights, or less where the mode's share rests on a few heavy draws.
    """
    kept = label >= 0
    _, first, repeats = np.unique(source[kept], return_index=True, return_counts=True)
    weights = repeats / repeats.sum()
    inside = label[kept][first, None] == np.arange(label.max() + 1)
    share = weights @ inside
    variance = weights**2 @ (inside - share) ** 2
    with np.errstate(invalid="ignore"):
        return np.fmin(effective_size(weights), share * (1 - share) / variance)
