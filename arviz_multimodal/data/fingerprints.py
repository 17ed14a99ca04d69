"""Short marks of a variable's draws, by which a result notices that they were replaced."""

import zlib
from collections.abc import Callable, Mapping
from itertools import product
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.data._checksum import checksum

BLOCK_ENTRIES = 1 << 21  # read at a time, so that no large variable is copied
# Where not all values can be compared, the first and last draws of each chain are: so many values.
SAMPLED_ENTRIES, SAMPLED_IN_FORMAT_2 = 1 << 14, 1 << 20
MOST_LABELS = 64
PROBED = {"chain": 8, "draw": 4}  # evenly spaced, so that most selections keep some


class Fingerprint(TypedDict, total=False):
    """Checksums that survive netCDF and Zarr, and another order of dims."""

    labels: dict[str, int]  # by dim, in the order in which they were stored
    dtype: str
    whole: int  # of every value, unless Dask holds them or they are text
    sample: int  # of some values, in single precision
    probed: list[list[str]]  # the labels of a few chains and draws
    probes: list[int]  # of each of those draws, in single precision
    layout: int  # in format 2, in place of the labels


def label_mark(index: pd.Index) -> int:
    return zlib.crc32(repr([len(index), *_some_labels(index)]).encode())


def fingerprint(variable: xr.Variable, labels: Mapping[str, int]) -> Fingerprint:
    mark = Fingerprint(
        labels={str(dim): labels[str(dim)] for dim in variable.dims},
        sample=_sample_sum(variable, SAMPLED_ENTRIES),
    )
    if _is_summed_whole(variable):
        dtype = variable.dtype.newbyteorder("=")
        mark |= Fingerprint(dtype=dtype.name, whole=_whole_sum(variable, dtype))
    return mark


def probed_draws(draws: xr.Dataset) -> tuple[list[Array], list[list[str]]]:
    """The positions and labels of a few chains, and of a few draws."""
    places = [spaced_rows(draws.sizes[dim], most) for dim, most in PROBED.items()]
    labels = [[*map(str, draws.get_index(dim)[at])] for dim, at in zip(PROBED, places, strict=True)]
    return places, labels


def with_probes(
    mark: Fingerprint,
    variable: xr.Variable,
    probed: Callable[[], tuple[list[Array], list[list[str]]]],
) -> Fingerprint:
    """With marks of single draws, which can still be compared after a selection of draws."""
    if not ({*PROBED} <= {*variable.dims} and _is_summed_whole(variable)):
        return mark
    places, labels = probed()
    return mark | Fingerprint(probed=labels, probes=_draw_sums(variable, mark, places))


def has_same_probes(variable: xr.Variable, mark: Fingerprint, draws: xr.Dataset) -> bool:
    """Whether the probed draws that a selection has kept are as they were."""
    indexes = [draws.get_index(dim).map(str) for dim in PROBED]
    if "probes" not in mark or variable.chunks or not all(index.is_unique for index in indexes):
        return True
    places = [index.get_indexer(own) for index, own in zip(indexes, mark["probed"], strict=True)]
    kept = np.extract(np.outer(places[0] >= 0, places[1] >= 0), mark["probes"]).tolist()
    return bool(kept == _draw_sums(variable, mark, [at[at >= 0] for at in places]))


def _draw_sums(variable: xr.Variable, mark: Fingerprint, places: list[Array]) -> list[int]:
    variable = _in_marked_order(variable, mark)
    values = np.moveaxis(variable.values, [*map(variable.dims.index, PROBED)], (0, 1))
    return [zlib.crc32(_cast(values[at], np.float32).data) for at in product(*places)]


def _in_marked_order(variable: xr.Variable, mark: Fingerprint) -> xr.Variable:
    is_other = variable.dims != tuple(mark["labels"]) and len(mark["labels"]) == variable.ndim
    return variable.transpose(*mark["labels"]) if is_other else variable


def has_same_values(variable: xr.Variable, mark: Fingerprint) -> bool:
    """Of a variable with the mark's labels. Rounding to single precision is no change."""
    variable = _in_marked_order(variable, mark)
    if _sample_sum(variable, SAMPLED_ENTRIES) != mark["sample"]:
        return False
    if "whole" not in mark or not _is_summed_whole(variable):
        return True
    was_rounded = (mark["dtype"], variable.dtype.name) == ("float64", "float32")
    return was_rounded or _whole_sum(variable, np.dtype(mark["dtype"])) == mark["whole"]


def format_2_fingerprint(variable: xr.DataArray) -> Fingerprint:
    layout: list[object] = [variable.dims, variable.shape]
    for dim in sorted({*variable.indexes} & {*variable.dims}, key=str):
        layout += _some_labels(variable.indexes[dim])
    sample = _sample_sum(variable.variable, SAMPLED_IN_FORMAT_2)
    return Fingerprint(layout=zlib.crc32(repr(layout).encode()), sample=sample)


def _some_labels(index: pd.Index) -> list[str]:
    return list(map(str, index[spaced_rows(len(index), MOST_LABELS)]))


def _is_summed_whole(variable: xr.Variable) -> bool:
    return variable.dtype.kind in "biuf" and not variable.chunks


def _whole_sum(variable: xr.Variable, dtype: np.dtype[Any]) -> int:
    """Of the values as ``dtype``, or -1 if that cannot hold them."""
    total, values = 0, np.atleast_1d(variable.values)
    for rows in blocks(len(values), BLOCK_ENTRIES * len(values) // values.size):
        block = _cast(values[rows], dtype)
        if dtype != values.dtype and not np.array_equal(block, values[rows], equal_nan=True):
            return -1
        total = checksum(block, total)
    return total


def _sample_sum(variable: xr.Variable, n_entries: int) -> int:
    if variable.ndim:
        dim = "draw" if "draw" in variable.dims else variable.dims[0]
        length = variable.sizes[dim]
        n_kept = max(n_entries * length // (2 * variable.size), 1)
        if 2 * n_kept < length:
            variable = variable.isel({dim: np.r_[:n_kept, length - n_kept : length]})
    values = variable.values
    if values.dtype.kind in "biuf":
        return zlib.crc32(_cast(values, np.float32).data)
    return zlib.crc32("\0".join(map(str, values.ravel())).encode())


def _cast(values: Array, dtype: Any) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.ascontiguousarray(values, dtype)
