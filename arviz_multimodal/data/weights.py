"""Weighted draws: where samplers keep their weights, and what resampled draws are worth."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.draws import SAMPLE_DIMS, flatten
from arviz_multimodal.errors import warn

LOG_WEIGHT_NAMES = (
    *("log_weight", "log_weights", "logweight", "logweights", "logwt", "logw", "log_w", "lw"),
    *(".log_weight", "log_importance_weight", "log_importance_weights"),
)
WEIGHT_NAMES = ("weight", "weights", "importance_weight", "importance_weights")
SOURCE = "resampled_from"  # in sample_stats: each draw's position among the weighted ones


def statistics_group(group: str) -> str:
    return "sample_stats_prior" if group.startswith("prior") else "sample_stats"


def stored_weights(groups: Mapping[str, xr.Dataset], group: str) -> list[tuple[str, str]]:
    """The group and name of each variable that looks like the weights of ``group``'s draws."""
    statistics = statistics_group(group)
    places = [(statistics, name) for name in (*LOG_WEIGHT_NAMES, *WEIGHT_NAMES)]
    places += [(group, name) for name in LOG_WEIGHT_NAMES if "weight" in name or name == "logwt"]
    # Among the parameters a "weight" may be a mixture's, but that does not sum to one over draws.
    named = (name for name in WEIGHT_NAMES if name in groups[group].data_vars)
    places += [(group, name) for name in named if _sums_to_one(groups[group][name])]
    return [
        (where, name)
        for where, name in places
        if where in groups
        and name in groups[where].data_vars
        and groups[where][name].dtype.kind in "iuf"
        and {*groups[where][name].dims} <= {*SAMPLE_DIMS, "sample", *_shared_dims(groups, where)}
    ]


def _sums_to_one(variable: xr.DataArray) -> bool:
    if variable.dtype.kind != "f" or not {*variable.dims} <= {*SAMPLE_DIMS}:
        return False
    return variable.size > 1 and bool(abs(variable.values.sum() - 1) < 1e-4)


def _shared_dims(groups: Mapping[str, xr.Dataset], group: str) -> set[object]:
    """Sample dims, under any name, are among those that all of a sampler's statistics have."""
    if not group.startswith("sample_stats"):
        return set()
    return set.intersection(*({*variable.dims} for variable in groups[group].values()))


def warn_if_weighted(groups: Mapping[str, xr.Dataset], group: str) -> None:
    for where, name in stored_weights(groups, group):
        values = groups[where][name].values
        if values.size and (values != values.flat[0]).any():
            argument = "log_weights" if name in LOG_WEIGHT_NAMES else "weights"
            warn(
                f"{name!r} in {where} gives the draws unequal weights, which this call ignores, so "
                f"its results are not those of the posterior. Call resample(data, {argument}="
                f"{name!r}) first. If they are not weights of draws, rename the variable."
            )
            return


def source_draws(statistics: xr.Dataset | None) -> Array | None:
    """Which weighted draw each draw repeats, or None if they were not resampled."""
    if statistics is None or SOURCE not in statistics:
        return None
    return np.asarray(flatten(statistics[SOURCE]))


def effective_size(weights: Array) -> float:
    """Kish's: the number of equally weighted draws that are worth as much."""
    return float(weights.sum() ** 2 / np.square(weights, dtype=float).sum())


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
