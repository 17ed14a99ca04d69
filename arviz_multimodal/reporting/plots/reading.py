"""Finding what to plot in a result."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import SAMPLE_DIMS, check_dims, select
from arviz_multimodal.data.steps import Step
from arviz_multimodal.errors import listing
from arviz_multimodal.reporting.result import Result

Coords = Mapping[str, Any]


def named_step(steps: list[Step], name: str | None) -> Step:
    """The step of that name, else the first on that variable. With no name, the first."""
    found = [step for step in steps if name in (None, step.name)]
    found += [step for step in steps if name == step.subjects[0]]
    if not found:
        names = dict.fromkeys(s.subjects[0] if s.is_alignment else s.name for s in steps)
        raise ValueError(f"There is no result for {name!r} to plot. Choose from {listing(names)}.")
    return found[0]


def keep_dims(dataset: xr.Dataset, coords: Coords | None) -> xr.Dataset:
    """A ``coords`` selection in which a single label keeps its dim, and so its name."""
    coords = coords or {}
    check_dims(dataset, coords)
    lists = {
        dim: labels if isinstance(labels, slice) or np.ndim(labels) else [labels]
        for dim, labels in coords.items()
    }
    chosen = select(dataset, lists)
    if empty := [dim for dim in coords if chosen.sizes[dim] == 0]:
        raise ValueError(f"coords selects nothing along {listing(empty)}. Widen the selection.")
    return chosen


def chosen_positions(whole: xr.Dataset | xr.DataArray, dim: str, coords: Coords | None) -> Array:
    """Where the labels that ``coords`` selects lie along a dim."""
    numbers = xr.Dataset({f"{dim}_position": (dim, np.arange(whole.sizes[dim]))})
    if dim in whole.coords:
        numbers = numbers.assign_coords({dim: whole[dim]})
    own = {dim: coords[dim]} if coords and dim in coords else {}
    return keep_dims(numbers, own)[f"{dim}_position"].values


def check_item_coords(coords: Coords | None, *holders: xr.Dataset | xr.DataArray) -> None:
    """For a plot of summaries, whose ``coords`` cannot choose draws."""
    if sampled := {*SAMPLE_DIMS} & {*(coords or {})}:
        raise ValueError(f"coords cannot select draws here. Use result.sel for {listing(sampled)}.")
    dims = dict.fromkeys(dim for holder in holders for dim in holder.dims)
    if unknown := [dim for dim in coords or {} if dim not in dims]:
        raise ValueError(f"There is no dim {listing(unknown)}. The dims are {listing(dims)}.")


def result_for(data: Data, what: str, call: str, *holding: str) -> Result:
    return Result.open(data, *holding, lacking=str(nothing(what, call)))


def nothing(what: str, call: str) -> ValueError:
    return ValueError(
        f"The result has no {what} to plot. Pass all of what {call} or summarize returns."
    )
