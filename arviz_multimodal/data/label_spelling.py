"""Finding out from its draws how an allocation variable spells each component."""

from functools import partial

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal._runtime.passes import scan
from arviz_multimodal.data._spelling import Spelling
from arviz_multimodal.data.draws import flatten, non_finite_error
from arviz_multimodal.errors import listing, warn


def read_spelling(
    variable: xr.DataArray,
    components: xr.DataArray,
    base: int | None,
    workers: Workers,
    *,
    usual_base: int | None = None,
) -> Spelling:
    """Check that every label names a component, and find out whether they count from 0 or 1."""
    name, size = variable.name, components.size
    if base not in (None, 0, 1):
        raise ValueError(f"base is the first label, 0 or 1; got {base!r}.")
    if variable.dtype.kind not in "biuf":
        spelling = Spelling(components.values.astype(object))
        distinct = len({*spelling.names}) == size
        if not distinct or not all(
            scan(partial(_all_named, spelling), [flatten(variable)], workers)
        ):
            raise ValueError(
                f"{name!r} has labels that are not the coordinates of {components.name!r}: "
                f"{listing(spelling.names)}. Make the labels its coordinates, or use integers."
            )
        return spelling
    lows, highs, whole = np.array(list(scan(_extent, [flatten(variable)], workers))).T
    low, high = lows.min(), highs.max()
    if not np.isfinite([low, high]).all():
        raise non_finite_error(variable)
    if not whole.all():
        raise ValueError(
            f"{name!r} has fractional values, so it does not hold component labels. If it holds "
            "membership probabilities, pass it as probabilities=."
        )
    bases = [b for b in (0, 1) if b <= low and high < b + size and base in (None, b)]
    found = f"{name!r} has labels from {low:.0f} to {high:.0f}"
    if not bases:
        ranges = " or ".join(f"{b} to {b + size - 1}" for b in (0, 1) if base in (None, b))
        raise ValueError(
            f"{found}, out of range for the {size} components along {components.name!r}: they "
            f"must run from {ranges}. Check dims, allocation and base."
        )
    if (likely := variable.attrs.get("first_label", usual_base)) in bases:
        bases = [int(likely)]  # draw_allocations records the attribute
    if len(bases) > 1:
        raise ValueError(
            f"{found}, which for {size} components could count from 0 or from 1. "
            "Pass base=0 (PyMC, NumPyro) or base=1 (Stan, JAGS, R) to relabel."
        )
    names = np.arange(size) + bases[0]
    if {*components.values} == {*names} and (components.values != names).any():
        warn(
            f"{components.name!r} is numbered out of order, and the labels in {name!r} are taken "
            f"as positions along it. If they are its coordinates, sort the draws along it first."
        )
    if (names.astype(variable.dtype) != names).any():
        raise ValueError(f"{name!r} is {variable.dtype}, too narrow for {size} labels. Widen it.")
    return Spelling(names.astype(variable.dtype))


def _all_named(spelling: Spelling, labels: Array) -> bool:
    return bool((spelling.encode(labels) >= 0).all())


def _extent(labels: Array) -> tuple[float, float, bool]:
    whole = labels.dtype.kind != "f" or bool((labels == np.round(labels)).all())
    return float(labels.min()), float(labels.max()), whole
