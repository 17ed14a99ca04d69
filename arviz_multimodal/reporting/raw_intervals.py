"""Element-wise intervals from the untouched draws of the representative's mode."""

import numpy as np
import xarray as xr

from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    check_finite,
    event_dims,
    flatten,
    labelled,
    select,
    with_sample_dims,
)
from arviz_multimodal.errors import warn
from arviz_multimodal.reporting._informed import singled_out
from arviz_multimodal.reporting.estimates import show
from arviz_multimodal.reporting.result import Result


def mode_intervals(
    result: Data, var_name: str, *, prob: float | None = None, mode: int | None = None
) -> xr.Dataset:
    """Intervals for each entry, from the raw draws that share the representative's mode.

    Nothing is rotated, flipped or relabelled, so element-wise priors keep their meaning.

    Parameters
    ----------
    result : InferenceData or DataTree
        The result of `representative` or `summarize`.
    var_name : str
        The variable, such as the loadings.
    prob : float, optional
        As in `table`, which gives the same intervals with ``source="representative"``.
    mode : int, optional
        One of the result's `modes`. For any but the representative's, ``representative`` holds
        that mode's densest raw draw. If there are several and none is named, a warning says so.

    Returns
    -------
    Dataset
        ``representative``, ``mean``, ``sd``, ``lower`` and ``upper``, along the variable's dims.
        With the variable in a ``prior`` group, also ``prior_mean``, ``prior_sd``, ``shift`` (the
        change in the mean, in prior standard deviations), ``contraction`` (the share of the prior
        variance that the data removed) and ``informed``: whether the prior singles the entry out,
        by leaning to one sign, or by another width than the variable's usual prior. The attribute
        ``n_draws`` counts the draws used; ``reportable`` (0 or 1) and ``reason`` are as in `table`.

    See Also
    --------
    representative : Chooses the draw.
    table : Gives the same intervals as a DataFrame.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(4, 500)) + 10 * np.array([[1], [1], [-1], [1]])
    >>> x = np.random.default_rng(0).permutation(x.ravel()).reshape(4, 500)
    >>> table = azm.mode_intervals(azm.representative({"x": x}, "x"), "x", prob=0.95)
    >>> round(float(table["lower"])), round(float(table["upper"]))
    (8, 12)
    """
    lacking = (
        "The data has no 'representative' group. Pass the result of representative or summarize."
    )
    opened = Result.open(result, "representative", *["modes"] * (mode is not None), lacking=lacking)
    shown = show(opened, var_name, source="representative", mode=mode, prob=prob)
    if not opened.alignments_of(var_name):  # in which NaN would mean an absent component
        check_finite(opened.raw[var_name])
    size, prob = len(shown.rows), shown.interval.prob
    if (size + 1) * (1 - prob) < 2 and prob < 1:
        warn(f"The draw's mode has only {size} draws, too few for {prob:.0%} intervals.")
    found = shown.summary(var_name).rename_vars(estimate="representative")
    return found.assign(_movement(opened, var_name, found)).assign_attrs(shown.attrs)


def _movement(result: Result, name: str, found: xr.Dataset) -> dict[str, xr.DataArray]:
    """How far the data moved each entry from its prior."""
    if name not in result.ledger.groups.get("prior", ()):
        return {}
    mean, dims = found["mean"], event_dims(result.raw[name])
    coords = {
        dim: labels for dim, labels in result.context.coords.items() if dim not in SAMPLE_DIMS
    }
    prior = select(with_sample_dims(result.ledger.groups["prior"]), coords)[name]
    if {*event_dims(prior)} != {*dims} or any(not np.array_equal(prior[d], mean[d]) for d in dims):
        raise ValueError(
            f"{name!r} has other dims or coordinates in the prior than in the posterior. "
            "Give it the same ones in both."
        )
    check_finite(prior)
    values = np.asarray(flatten(prior.transpose(..., *dims)), float)
    prior_mean, prior_sd = values.mean(axis=0), values.std(axis=0)
    scale = np.where(prior_sd > 0, prior_sd, np.nan)
    parts = {
        "prior_mean": prior_mean,
        "prior_sd": prior_sd,
        "shift": (mean.values - prior_mean) / scale,
        "contraction": 1 - (found["sd"].values / scale) ** 2,
        "informed": singled_out(values.reshape(len(values), -1)).reshape(mean.shape),
    }
    return {part: labelled(np.asarray(x), mean, *dims) for part, x in parts.items()}
