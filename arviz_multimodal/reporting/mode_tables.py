"""Tables with a row for each mode, or for each orientation."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal.alignment.stored import StoredAlignment
from arviz_multimodal.data.draws import event_dims
from arviz_multimodal.reporting.estimates import matched_names, show
from arviz_multimodal.reporting.frame import Table, captioned, entry_names
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.verdict import judge
from arviz_multimodal.reporting.wording import joined, labels_along

MOST_TELLING = 4  # entries whose means are shown by mode
SHARE_AND_MASS = (
    "Share is the fraction of the draws, which is no probability unless chains cross. Mass is the "
    "posterior probability, with its Monte Carlo error."
)


def mode_table(result: Result, name: str | None = None) -> Table:
    """With a variable's name, also the mean of its entries in each mode."""
    if (found := result.modes) is None:
        raise ValueError("The result has no modes. Pass all of what modes or summarize returns.")
    step, modes = found.step, found.group
    result.refuse_other_draws(step)
    columns: dict[str, Any] = {
        head: modes[head.replace(" ", "_")].values for head in ("share", "mass", "mass error")
    }
    notes = ["The modes that the chains found.", SHARE_AND_MASS, _why_missing(modes)]
    if found.bounded.any():
        notes.append(
            f"The mass of mode {joined(np.flatnonzero(found.bounded))} is negligible, and its "
            "error is an upper bound."
        )
    if "orientation_mass" in modes:
        columns["mass of heaviest orientation"] = modes["orientation_mass"].values
    if (reweighted := result.made("reweighted")).attrs.get("method") == "stacking":
        columns["stacking weight"] = np.array(json.loads(reweighted.attrs["mode_weights"]))
        notes.append("Stacking weights are chosen for prediction, and are not masses.")
    columns["chains"] = [found.chains(mode) for mode in range(result.n_modes)]
    for labels in step.partitions:
        estimates = result.written("mode_estimates")[labels].values
        columns[f"clusters of {labels}"] = [len(np.unique(each)) for each in estimates]
    if "log_density" in modes:
        columns["log density"] = modes["log_density"].values
    if "difference" in modes and result.n_modes > 1:
        columns["difference from mode 0"] = modes["difference"].values.astype(str)
    frame = pd.DataFrame(columns, pd.RangeIndex(result.n_modes, name="mode"))
    if name is not None and name not in step.partitions:
        frame = pd.concat([frame, _means(result, name)], axis=1)
        notes.append(f"The entries of {name!r} are each mode's means.")
    elif "entry_mean" in modes:
        telling = modes["entry_mean"].transpose("mode", "entry")[:, :MOST_TELLING]
        heads = labels_along(telling, "entry")
        frame = pd.concat([frame, pd.DataFrame(telling.values, frame.index, heads)], axis=1)
        notes.append("The last columns are the means of the entries that differ most.")
    if result.has_unequal_copies:
        notes.append("A mode's mass is that of all its copies together, and the copies differ.")
    notes.append(modes["label"].attrs.get("note", ""))
    return captioned(frame, "modes", judge(result).verdict, *notes)


def _why_missing(group: xr.Dataset) -> str:
    if group["mass"].notnull().all():
        return ""
    return f"Masses are missing: {group['mass'].attrs.get('reason', '')}"


def _means(result: Result, name: str) -> pd.DataFrame:
    means = [
        show(result, name, source="aligned", mode=mode).summary(name)["mean"]
        for mode in range(result.n_modes)
    ]
    heads = entry_names(name, means[0], event_dims(means[0]))
    index = pd.RangeIndex(result.n_modes, name="mode")
    return pd.DataFrame([mean.values.ravel() for mean in means], index, heads)


def orientation_table(result: Result) -> Table:
    if not (listed := result.written("orientations")):
        raise ValueError(
            "The result has no orientations. They are added when summarize, modes or "
            "representative is given model=, and its prior tells a symmetry's copies apart."
        )
    heads = {"mass": "mass", "mass_error": "mass error", "share": "share", "n_copies": "copies"}
    heads |= {"mode": "mode", "pareto_k": "Pareto k"}
    columns: dict[str, Any] = {head: listed[name].values for name, head in heads.items()}
    for stored in result.alignments:
        if texts := transform_texts(result, listed, stored):
            kind = "columns" if stored.action.dims else "sign"
            columns[f"{kind} of {stored.action.name}"] = texts
    rest = float(listed["unlisted_mass"])
    notes = [
        "The orientations: copies of a mode that the prior tells apart. Those that it cannot tell "
        "apart share a row, and are counted under copies.",
        SHARE_AND_MASS,
        "A share of 0 means that no chain went there. The last column spells out one copy: each "
        "raw column as the aligned one that it equals, with a minus for a flipped sign.",
        f"Orientations that are not listed hold a mass of {rest:.2g}." if rest > 1e-12 else "",
        _why_missing(listed),
    ]
    frame = pd.DataFrame(columns, pd.RangeIndex(listed.sizes["orientation"], name="orientation"))
    return captioned(frame, "orientations", judge(result).verdict, *notes, unlisted_mass=rest)


def transform_texts(result: Result, listed: xr.Dataset, stored: StoredAlignment) -> list[str]:
    action = stored.action
    order, signs, matrices = (
        listed.get(f"{action.name}_{part}") for part in ("permutation", "sign", "rotation")
    )
    if order is None and signs is None:
        return [] if matrices is None else [str(m.round(3).tolist()) for m in matrices.values]
    if action.dims:
        names = np.asarray(matched_names(order, signs, labels_along(stored.group, action.name)))
    else:
        names = np.where(np.asarray(signs) < 0, "-", "+")[..., None]
    by_entry = names.reshape(len(names), -1, names.shape[-1])
    return ["; ".join(map(", ".join, each)) for each in by_entry]
