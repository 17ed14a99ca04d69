"""Element-wise intervals from the untouched draws of the representative's mode."""

import warnings
from numbers import Integral

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.alignment.stored import stored_alignments
from arviz_multimodal.context import Context
from arviz_multimodal.data._convergence import telling_entries
from arviz_multimodal.data.absence import read_presence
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
from arviz_multimodal.data.ledger import steps_of
from arviz_multimodal.data.probability import resolve_prob
from arviz_multimodal.data.steps import Step
from arviz_multimodal.errors import warn
from arviz_multimodal.multimodality._mixing import UNSETTLED
from arviz_multimodal.multimodality.orientations.describing import heaviest_visited, transform_of
from arviz_multimodal.multimodality.stored import stored_context
from arviz_multimodal.multimodality.subjects import Subjects, read_entries
from arviz_multimodal.reporting._informed import singled_out
from arviz_multimodal.roles import Joint


def mode_intervals(
    result: Data, var_name: str, *, prob: float | None = 0.95, mode: int | None = None
) -> xr.Dataset:
    """Intervals for each entry, from the raw draws that share the representative's mode.

    Nothing is rotated, flipped or relabelled, so element-wise priors keep their meaning.

    Parameters
    ----------
    result : InferenceData or DataTree
        The result of `representative` or `summarize`.
    var_name : str
        The variable, such as the loadings.
    prob : float or None, default 0.95
        The probability of the equal-tailed intervals, within that mode. None is ArviZ's
        ``stats.ci_prob``.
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
        ``n_draws`` counts the mode's draws.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(4, 500)) + 10 * np.array([[1], [1], [-1], [1]])
    >>> x = np.random.default_rng(0).permutation(x.ravel()).reshape(4, 500)
    >>> table = azm.mode_intervals(azm.representative({"x": x}, "x"), "x", prob=0.95)
    >>> round(float(table["lower"])), round(float(table["upper"]))
    (8, 12)
    """
    prob = resolve_prob(prob)
    has_draw = any(step.summarizer == "representative" for step in steps_of(result))
    context, step = stored_context(
        result, "representative" if has_draw or mode is None else "modes"
    )
    variable = get_variable(context.draws, var_name)
    position, rows = draws_of_mode(context, step, var_name, mode)
    entries = _read(variable, step)
    values = entries[rows].astype(float)
    if (len(values) + 1) * (1 - prob) < 2 and prob < 1:
        warn(f"The draw's mode has only {len(values)} draws, too few for {prob:.0%} intervals.")
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of absent factors
        lower, upper = np.nanquantile(values, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        columns = {"representative": entries[position], "mean": np.nanmean(values, axis=0)}
        columns |= {"sd": np.nanstd(values, axis=0), "lower": lower, "upper": upper}
    columns |= _movement(context, variable, columns["mean"], columns["sd"])
    dims = event_dims(variable)
    shape = [variable.sizes[dim] for dim in dims]
    table = {name: labelled(x.reshape(shape), variable, *dims) for name, x in columns.items()}
    return xr.Dataset(table, attrs={"prob": prob, "n_draws": len(values)})


def _read(variable: xr.DataArray, step: Step) -> Array:
    """As (sample, entry); NaN only for a component or factor that is absent from a draw."""
    dims = [dim for action in step.actions for dim in action["dims"]]
    if read_presence([variable], dims) is None:
        return read_entries(variable)
    values = np.asarray(flatten(variable))
    return values.reshape(len(values), -1)


def draws_of_mode(
    context: Context, step: Step, var_name: str, mode: int | None
) -> tuple[int, Array]:
    """One draw, and those in its mode of the raw subjects and in its stored mode, if any.

    A role's modes alone would not do: each holds all the copies that its symmetry makes.
    """
    position = _representative(context) if step.summarizer == "representative" else None
    behind = modes_behind(context, step)
    groups = (behind and context.ledger.outputs(behind)) or {}
    if not all(action["symmetry"]["finite"] for action in (behind or step).actions):
        warn(
            "Raw draws are free to rotate, so intervals of loadings or scores say little. "
            "Use summarize_loadings, or a symmetry that the priors leave, such as 'sign'."
        )
    stored = np.asarray(flatten(groups["modes"]["label"])) if groups else np.zeros(1, int)
    if mode is not None:
        _check_mode(mode, stored if groups else None)
    elif stored.max() > 0:
        warn(
            f"The result holds {stored.max() + 1} modes, and these intervals describe only the "
            f"representative's, mode {stored[position]}. Pass mode= to name the one you want."
        )
    names = [name for name in step.subjects if name not in step.partitions]
    subjects = Subjects(context, Joint(tuple(names or [var_name]) if step.subjects else ()))
    n_chains = context.draws.sizes["chain"]
    subjects.entries = {n: telling_entries(x, n_chains) for n, x in subjects.entries.items()}
    raw = subjects.find_modes()[0]
    if position is None or (mode is not None and stored[position] != mode):
        rows = np.flatnonzero(
            (stored == mode) & _in_heaviest_copy(context, behind or step, groups, mode or 0)
        )
        kinds, counts = np.unique(raw[rows], return_counts=True)
        position = subjects.densest(rows[raw[rows] == kinds[counts.argmax()]])
    if raw[position] == UNSETTLED:
        raise ValueError(
            "The representative draw lies in drift or in a frozen chain, and so in no mode. "
            "Choose it again by the default rule, or leave those draws out."
        )
    same = raw == raw[position]
    return position, same & (stored == stored[position]) if groups else same


def _representative(context: Context) -> int:
    chosen = context.groups["representative"]
    where = {"chain": chosen["source_chain"].values, "draw": chosen["source_draw"].values}
    if not all(label in context.draws[dim].values for dim, label in where.items()):
        raise ValueError("The representative draw was selected away. Run representative again.")
    return sample_position(context.draws, where, "The representative draw")


def modes_behind(context: Context, step: Step) -> Step | None:
    """The modes of the step's subjects, or those that it weighed under a model's symmetries."""
    for other in context.ledger.find("modes"):
        if other.key in step.needs or (other.role, other.source) == (step.role, step.source):
            return other
    return None


def _check_mode(mode: object, label: Array | None) -> None:
    if label is None:
        raise ValueError(
            "mode= needs the modes of the representative's subjects. Pass the result of "
            "summarize, or call modes and then representative with the same subjects."
        )
    found = np.unique(label[label != UNSETTLED]).tolist()
    if isinstance(mode, bool) or not isinstance(mode, Integral) or mode not in found:
        raise ValueError(f"There is no mode {mode!r} among these draws. Choose from {found}.")


def _in_heaviest_copy(
    context: Context, step: Step, groups: dict[str, xr.Dataset], mode: int
) -> Array:
    """Which draws lie in the mode's heaviest visited copy; all, if the copies were not weighed."""
    inside = np.ones(groups["modes"]["label"].size, bool)
    if "orientations" in groups:
        chosen = heaviest_visited(groups["orientations"], mode, len(inside))
        for stored in stored_alignments(context.ledger, context.group):
            if stored.is_finite and stored.step.actions[0] in step.actions:
                copy = transform_of(groups["orientations"], chosen, stored.action)
                inside &= np.isclose(stored.transform.matrix(), copy.matrix()).all(axis=(1, 2))
    return inside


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
    return {
        "prior_mean": prior_mean,
        "prior_sd": prior_sd,
        "shift": (mean - prior_mean) / scale,
        "contraction": 1 - (sd / scale) ** 2,
        "informed": singled_out(values),
    }
