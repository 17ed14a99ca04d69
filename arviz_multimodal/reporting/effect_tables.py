"""The table and the words for what `prior_effect` returns."""

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal.reporting.frame import Table, captioned, entry_names, two_levels
from arviz_multimodal.reporting.verdict import Verdict
from arviz_multimodal.reporting.wording import named

SHIFT = (
    "The shift is the informed mean less the neutral one, in posterior standard deviations, when "
    "the draws of both are aligned to the informed mean. It leaves out the choice of orientation."
)
METHOD = (
    "The Bayes factor for the prior's information, and the posterior under a neutral prior, were "
    "estimated from the same draws by Pareto smoothed importance sampling (Vehtari et al. 2024), "
    "with each prior integrated over the likelihood's symmetry."
)


def is_effect(data: object) -> bool:
    return isinstance(data, xr.Dataset) and "log_bayes_factor" in data and "prior" in data.dims


def effect_table(effect: xr.Dataset) -> Table:
    """A row for each entry."""
    columns = [
        (prior, part)
        for prior in effect["prior"].values.tolist()
        for part in ("mean", "lower", "upper")
    ]
    values = [effect[part].sel(prior=prior).values.ravel() for prior, part in columns]
    frame = pd.DataFrame(
        np.column_stack([*values, effect["shift"].values.ravel()]),
        pd.Index(_entries(effect), name="parameter"),
        two_levels([*columns, ("shift", "")]),
    )
    what = f"Means and {effect.attrs['interval']} intervals under each prior."
    if reason := effect.attrs["reason"]:
        clause = reason[0].lower() + reason[1:].rstrip(".")
        return captioned(frame, "prior_effect", Verdict("few", clause), what)
    return captioned(frame, "prior_effect", Verdict(), what, SHIFT, findings_of(effect)[0])


def findings_of(effect: xr.Dataset) -> list[str]:
    """What the prior did, in sentences."""
    if effect.attrs["reason"]:
        return [effect.attrs["reason"]]
    value, error, k = (float(effect[name]) for name in ("log_bayes_factor", "error", "pareto_k"))
    found = [
        f"The log Bayes factor, informed over neutral, is {value:.2f} ± {error:.2f} (Pareto k "
        f"{k:.2f}). Above zero, the data favour the informed prior."
    ]
    if not np.isnan(shifts := effect["shift"].values.ravel()).all():
        at = int(np.nanargmax(np.abs(shifts)))
        found.append(
            f"Beyond choosing an orientation, the prior moved {named([_entries(effect)[at]])} the "
            f"most, by {shifts[at]:+.2f} posterior standard deviations."
        )
    return found


def _entries(effect: xr.Dataset) -> list[str]:
    return entry_names(effect.attrs["var_name"], effect, list(map(str, effect["shift"].dims)))
