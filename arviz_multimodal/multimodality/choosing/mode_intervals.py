"""Element-wise intervals from the untouched draws of the representative's mode."""

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Context
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import (
    event_dims,
    flatten,
    get_variable,
    labelled,
    sample_position,
    select,
    with_sample_dims,
)
from arviz_multimodal.data.steps import Step
from arviz_multimodal.errors import check_probability, warn
from arviz_multimodal.multimodality.stored import stored_context
from arviz_multimodal.multimodality.subjects import Subjects, read_entries
from arviz_multimodal.roles import Joint

TIGHT = 0.75  # of the widest prior standard deviation
OFF_CENTRE = 0.1  # prior standard deviations, beyond Monte Carlo error


def mode_intervals(result: Data, var_name: str, *, prob: float = 0.95) -> xr.Dataset:
    """Intervals for each entry, from the raw draws that share the representative's mode.

    Nothing is rotated, flipped or relabelled, so element-wise priors keep their meaning.

    Parameters
    ----------
    result : InferenceData or DataTree
        The result of `representative` or `summarize`.
    var_name : str
        The variable, such as the loadings.
    prob : float
        The probability of the equal-tailed intervals, within that mode.

    Returns
    -------
    Dataset
        ``representative``, ``mean``, ``sd``, ``lower`` and ``upper``, along the variable's dims.
        With the variable in a ``prior`` group, also ``prior_mean``, ``prior_sd``, ``shift`` (the
        change in the mean, in prior standard deviations), ``contraction`` (the share of the prior
        variance that the data removed) and ``informed`` (whether the prior is off zero, or
        tighter than the variable's widest). The attribute ``n_draws`` counts the mode's draws.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(4, 500)) + 10 * np.array([[1], [1], [-1], [1]])
    >>> x = np.random.default_rng(0).permutation(x.ravel()).reshape(4, 500)
    >>> table = azm.mode_intervals(azm.representative({"x": x}, "x"), "x")
    >>> round(float(table["lower"])), round(float(table["upper"]))
    (8, 12)
    """
    check_probability("prob", prob)
    context, step = stored_context(result, "representative")
    variable = get_variable(context.draws, var_name)
    chosen = context.groups["representative"]
    where = {"chain": chosen["source_chain"].values, "draw": chosen["source_draw"].values}
    if not all(label in context.draws[dim].values for dim, label in where.items()):
        raise ValueError("The representative draw was selected away. Run representative again.")
    position = sample_position(context.draws, where, "The representative draw")
    rows = _same_mode(context, step, var_name, position)
    entries = read_entries(variable)
    values = entries[rows].astype(float)
    if (len(values) + 1) * (1 - prob) < 2 and prob < 1:
        warn(f"The draw's mode has only {len(values)} draws, too few for {prob:.0%} intervals.")
    lower, upper = np.quantile(values, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    columns = {"representative": entries[position], "mean": values.mean(axis=0)}
    columns |= {"sd": values.std(axis=0), "lower": lower, "upper": upper}
    columns |= _movement(context, variable, columns["mean"], columns["sd"])
    dims = event_dims(variable)
    shape = [variable.sizes[dim] for dim in dims]
    table = {name: labelled(x.reshape(shape), variable, *dims) for name, x in columns.items()}
    return xr.Dataset(table, attrs={"prob": prob, "n_draws": len(values)})


def _same_mode(context: Context, step: Step, var_name: str, position: int) -> Array:
    """The draws in that draw's mode of the raw subjects, and in its stored mode if there is one.

    A role's modes alone would not do: each holds all the copies that its symmetry makes.
    """
    if not all(action["symmetry"]["finite"] for action in step.actions):
        warn(
            "Raw draws are free to rotate, so intervals of loadings or scores say little. "
            "Use summarize_loadings, or a symmetry that the priors leave, such as 'sign'."
        )
    names = [name for name in step.subjects if name not in step.partitions]
    subjects = Joint(tuple(names or [var_name]) if step.subjects else ())
    label = Subjects(context, subjects).find_modes()[0]
    rows = label == label[position]
    for other in context.ledger.find("modes"):
        if (other.role, other.source) == (step.role, step.source):
            label = np.asarray(flatten(context.groups["modes"]["label"]))
            rows &= label == label[position]
    return rows


def _movement(context: Context, variable: xr.DataArray, mean: Array, sd: Array) -> dict[str, Array]:
    """How far the data moved each entry from its prior."""
    if variable.name not in context.groups.get("prior", ()):
        return {}
    dims = event_dims(variable)
    coords = {dim: labels for dim, labels in context.coords.items() if dim not in ("chain", "draw")}
    prior = select(with_sample_dims(context.groups["prior"]), coords)[variable.name]
    if {*event_dims(prior)} != {*dims} or any(
        not np.array_equal(prior[dim], variable[dim]) for dim in dims
    ):
        raise ValueError(
            f"{variable.name!r} has other dims or coordinates in the prior than in the posterior. "
            "Give it the same ones in both."
        )
    values = read_entries(prior.transpose(..., *dims)).astype(float)
    prior_mean, prior_sd = values.mean(axis=0), values.std(axis=0)
    scale = np.where(prior_sd > 0, prior_sd, np.nan)
    noise = 4 / np.sqrt(len(values))
    is_tight = prior_sd < TIGHT * prior_sd.max() / (1 + noise)
    return {
        "prior_mean": prior_mean,
        "prior_sd": prior_sd,
        "shift": (mean - prior_mean) / scale,
        "contraction": 1 - (sd / scale) ** 2,
        "informed": is_tight | (np.abs(prior_mean) > (OFF_CENTRE + noise) * prior_sd),
    }
