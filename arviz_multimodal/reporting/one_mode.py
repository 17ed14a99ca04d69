"""Keeping a summary of aligned draws within one mode, or saying that it is not."""

from collections.abc import Mapping
from numbers import Integral

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.draws import SAMPLE_DIMS, flatten, with_sample_dims
from arviz_multimodal.data.ledger import Ledger
from arviz_multimodal.data.steps import Step
from arviz_multimodal.errors import warn


def rows_of_mode(
    ledger: Ledger, step: Step, variable: xr.DataArray, mode: int | None
) -> Array | slice:
    """The flat positions of a stored mode's draws. With no mode, all but drift and frozen chains.

    ``variable`` is one that the alignment ``step`` wrote.
    """
    _warn_of_orientations(ledger.groups, step, str(variable.name))
    label = _stored_labels(ledger, step, variable)
    found = [] if label is None else np.unique(label[label >= 0]).astype(int).tolist()
    if mode is None:
        if len(found) > 1:
            warn(
                f"The result holds {len(found)} modes, and this summary of {variable.name!r} "
                f"averages over them, so it may describe none. Pass mode=, one of {found}."
            )
        return (
            slice(None) if label is None or not (label < 0).any() else np.flatnonzero(label != -1)
        )
    if label is None:
        raise ValueError(
            "mode= needs the modes of these draws. Pass the result of modes, or of summarize."
        )
    if isinstance(mode, bool) or not isinstance(mode, Integral) or mode not in found:
        raise ValueError(f"There is no mode {mode!r} among these draws. Choose from {found}.")
    return np.flatnonzero(label == mode)


def _stored_labels(ledger: Ledger, step: Step, variable: xr.DataArray) -> Array | None:
    """NaN for a draw that the modes were not found on."""
    for other in ledger.find("modes"):
        if other.source["group"] == step.source["group"] and (outputs := ledger.outputs(other)):
            label = with_sample_dims(outputs["modes"][["label"]])["label"]
            label = label.reindex({dim: variable[dim] for dim in SAMPLE_DIMS})
            return np.asarray(flatten(label))
    return None


def _warn_of_orientations(groups: Mapping[str, xr.Dataset], step: Step, name: str) -> None:
    found = groups.get("orientations", xr.Dataset())
    sign, order = (found.get(f"{step.name}_{part}") for part in ("sign", "permutation"))
    if sign is None and order is None:
        return
    is_flipped = sign is not None and (sign.values[0] < 0).any()
    is_moved = order is not None and (np.diff(order.values[0]) < 0).any()
    fix = "Summarise the draws from reweight, or use mode_intervals on the representative draw."
    if found["share"].values[1:].any():
        warn(
            f"The prior gives the orientations of {name!r} unequal mass, and this summary folds "
            f"them into one, which loses what the prior says about each sign and place. {fix}"
        )
    elif is_flipped or is_moved:
        warn(
            f"The aligned draws of {name!r} have other signs or another order than the heaviest "
            f"orientation, so their labels may contradict the prior. {fix}"
        )
