"""Which column of the unrotated draw is which aligned column."""

import numpy as np
import xarray as xr

from arviz_multimodal.alignment.stored import StoredAlignment
from arviz_multimodal.data.draws import select
from arviz_multimodal.reporting.estimates import Shown
from arviz_multimodal.reporting.result import labels_along

MOST_NAMED = 12  # columns that a sentence lists


def aligned_names(shown: Shown, stored: StoredAlignment) -> xr.DataArray | None:
    """Along the raw draw's columns, text such as ``"-B"``: the aligned B, with its sign flipped.

    None if no raw draw is shown, or if each aligned column mixes several.
    """
    action = stored.action
    if shown.position is None or not action.dims or action.reach(shown.dataset).mixes:
        return None
    order, signs = _part(shown, stored, "permutation"), _part(shown, stored, "sign")
    return matched_names(order, signs, labels_along(stored.group, action.name))


def matched_names(
    order: xr.DataArray | None, signs: xr.DataArray | None, labels: list[str]
) -> xr.DataArray | None:
    """The same for any stored permutations and signs, whose last dim is that of the columns."""
    like = signs if order is None else order
    if like is None:
        return None
    flipped = np.zeros(like.shape, bool) if signs is None else signs.values < 0
    names = np.char.add(np.where(flipped, "-", ""), labels)
    return like.copy(
        data=names if order is None else np.take_along_axis(names, np.argsort(order.values), -1)
    )


def _part(shown: Shown, stored: StoredAlignment, part: str) -> xr.DataArray | None:
    """Of the draw's transform. Entries that an earlier role permuted are in their raw order."""
    name = f"{stored.action.name}_{part}"
    if name not in stored.group:
        return None
    found = select(stored.group[[name]], shown.where)[name].isel(chain=0, draw=0, drop=True)
    for earlier in shown.result.alignments:
        if earlier.step == stored.step:
            break
        dims = {*earlier.action.dims} & {*found.dims}
        if dims and (order := _part(shown, earlier, "permutation")) is not None:
            for dim in dims:
                raw = found.values.take(np.argsort(order.values), found.dims.index(dim))
                found = found.copy(data=raw)
    return found


def columns_note(shown: Shown, name: str) -> str:
    """A sentence for a caption; empty if no aligned draws could be mistaken for those shown."""
    moved = shown.result.alignments_of(name)
    if shown.position is None or not moved or shown.result.period(name):
        return ""
    matches = ", ".join(match for stored in moved for match in _matches(shown, stored))
    return (
        f"Labels and signs are this draw's own, not those of {shown.result.group}_aligned"
        f"{matches and ': '}{matches}."
    )


def _matches(shown: Shown, stored: StoredAlignment) -> list[str]:
    action = stored.action
    if (names := aligned_names(shown, stored)) is not None:
        if names.ndim > 1 or names.size > MOST_NAMED:
            return []
        pairs = zip(labels_along(shown.dataset, action.name), names.values, strict=True)
        return [f"{action.name} {raw} here is {aligned} there" for raw, aligned in pairs]
    if action.reach(shown.dataset).mixes:
        return [f"each {action.name} there is a mixture of those here"]
    if (sign := _part(shown, stored, "sign")) is not None and sign.ndim == 0:
        return [f"the sign here is the {'same' if sign > 0 else 'opposite'}"]
    return []
