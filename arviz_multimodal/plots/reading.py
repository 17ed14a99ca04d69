"""Finding what to plot in a result."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.containers import Data, read
from arviz_multimodal.data.draws import SAMPLE_DIMS, check_dims, select
from arviz_multimodal.data.ledger import Ledger, steps_of
from arviz_multimodal.data.steps import Step
from arviz_multimodal.errors import listing, warn

Coords = Mapping[str, Any]


def open_result(result: Data) -> Ledger:
    """The result's groups, and those of its steps whose variables are all still there."""
    sources = [step.source["group"] for step in steps_of(result)]
    if not sources:
        return Ledger({})
    ledger = Ledger(read(result, None if sources[0] == "posterior" else sources[0]).groups)
    ledger.steps = {
        key: step
        for key, step in ledger.steps.items()
        if not step.scope and _is_whole(ledger, step)
    }
    return ledger


def _is_whole(ledger: Ledger, step: Step) -> bool:
    groups = [step.aligned_group] if step.is_alignment else step.writes
    return all({*step.writes[group]} <= {*ledger.groups.get(group, ())} for group in groups)


def missing(group: str, call: str) -> ValueError:
    return ValueError(
        f"The result has no {group!r} group to plot. Pass all of what {call} or summarize returns."
    )


def named_step(steps: list[Step], name: str | None) -> Step:
    """The step of that name, else the first on that variable. With no name, the first."""
    found = [step for step in steps if name in (None, step.name)]
    found += [step for step in steps if name == step.subjects[0]]
    if not found:
        names = dict.fromkeys(s.subjects[0] if s.is_alignment else s.name for s in steps)
        raise ValueError(f"There is no result for {name!r} to plot. Choose from {listing(names)}.")
    return found[0]


def warn_if_of_other_draws(ledger: Ledger, step: Step) -> None:
    """Selecting chains or draws of a result leaves its summaries as they were."""
    if step.source["group"] in ledger.groups:
        shape = [ledger.raw_draws(step).sizes[dim] for dim in SAMPLE_DIMS]
        if shape != step.source["shape"]:
            warn(
                f"This shows {step.summarizer} of all the draws, as computed before they were "
                f"selected. Run {step.summarizer} again for the selection."
            )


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


def labels_along(whole: xr.Dataset | xr.DataArray, dim: str, positions: Any = None) -> list[str]:
    """Coordinate labels as text, or positions where the dim has none."""
    index = whole.get_index(dim)
    index = index if positions is None else index[positions]
    if index.dtype.kind == "M":
        return list(index.astype(str))  # pandas leaves out a time of midnight
    return [_as_text(label) for label in index]


def _as_text(label: object) -> str:
    if isinstance(label, float):
        return f"{label:.7g}"
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)
