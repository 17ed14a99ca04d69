"""`modes`: the modes that are left once symmetry is removed."""

from collections.abc import Hashable, Iterable
from typing import Any, Unpack

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.context import Context, Settings
from arviz_multimodal.data.containers import Data, keeping_columns
from arviz_multimodal.data.draws import SAMPLE_DIMS, Names, per_draw
from arviz_multimodal.errors import check_count, listing, warn
from arviz_multimodal.multimodality._mixing import indicator_ess, renumber
from arviz_multimodal.multimodality.differences import differences
from arviz_multimodal.multimodality.finding._search import MAX_MODES, Modes
from arviz_multimodal.multimodality.orientations.describing import orientation_groups
from arviz_multimodal.multimodality.orientations.merging import merge_shifted
from arviz_multimodal.multimodality.reusing import model_mark, with_symmetries
from arviz_multimodal.multimodality.stored import draw_at
from arviz_multimodal.multimodality.subjects import Subjects
from arviz_multimodal.multimodality.weighing._jacobians import Transforms
from arviz_multimodal.multimodality.weighing.log_density import LogDensityLike
from arviz_multimodal.multimodality.weighing.scales import Scales, Weights, heaviest_first
from arviz_multimodal.partitions._particles import partition_modes
from arviz_multimodal.partitions.item_grid import partition_of_all
from arviz_multimodal.registry import register
from arviz_multimodal.roles import Allocation, Joint, Role, takes_bare_labels
from arviz_multimodal.roles.periodic import wrapping_notes

EVALUATED_DRAWS = 1000  # of each mode, for its mean log density
PLAIN_VI = {"loss": "vi", "a": 1.0, "method": "search", "n_clusters": None, "max_clusters": None}


def modes(
    data: Data,
    *subjects: Role | str,
    n_modes: int | None = None,
    model: Any = None,
    log_density: LogDensityLike = None,
    free_vars: Names | None = None,
    transforms: Transforms | None = None,
    **settings: Unpack[Settings],
) -> Data:
    """Find the modes that are left once the subjects' symmetries are removed, and weigh them.

    A share of draws is a probability only when chains cross between modes. Otherwise the mass is
    estimated from the log density, or is NaN, with the cause in its ``reason`` attribute.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset, DataArray or dict of arrays
        The fit. It is not changed.
    *subjects : Role or str
        Roles, or names of variables with no symmetry to remove. By default, every variable,
        with the roles of any symmetry that ``model`` has.
    n_modes : int, optional
        Force this many groups of draws. By default the number is chosen from the draws.
    model : Model or PyMC model, optional
        Weighs the modes and, where the prior breaks a role's symmetry, each mode's copies, which
        adds the group ``orientations``.
    log_density : DataArray, str or callable, optional
        The log posterior density of each draw: an array, a name in the posterior or in
        ``sample_stats``, or a function of the posterior Dataset. By default
        ``log_prior + log_likelihood``, else the sampler's ``lp`` or ``logp``.
    free_vars : list of str, optional
        The variables that the density is a density of, without any computed from them.
    transforms : dict, optional
        The transforms whose Jacobians the density includes, by variable: ``"log"``, ``"logit"``,
        ``"simplex"``, ``"ordered"`` or ``(lower, upper)``. ``{}`` says that it includes none.
    **settings
        ``group``, ``sample_dims``, ``coords``, ``random_seed``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    InferenceData or DataTree
        With the groups ``modes`` (``label``, ``share``, ``chain_share``, ``mass``, ``mass_error``,
        ``ess``, ``embedding``, and in ``difference`` what sets each mode apart) and
        ``mode_estimates``, by falling mass, else share. Drift and frozen chains have the label -1.

    Warns
    -----
    MultimodalWarning
        If chains drift at their start, are frozen, or lie apart without having settled.

    References
    ----------
    Balocchi and Wade (2025), WASABI, for the modes of a partition. Metodiev, Perrot-Dockès,
    Ouadah, Irons, Latouche and Raftery (2024), doi:10.1214/24-BA1422, for integrals by truncated
    reciprocal importance sampling.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(4, 500)) + 10 * (rng.random((4, 500)) < 0.3)
    >>> out = azm.modes({"x": x}, "x")
    >>> out["modes"]["mass"].values.round(1)
    array([0.7, 0.3])
    """
    data = keeping_columns(data, subjects)
    context = Context(data, settings, bare=takes_bare_labels(subjects), model=model)
    options = {"log_density": log_density, "free_vars": free_vars, "transforms": transforms}
    joint = Joint(subjects) if subjects else with_symmetries(context, Joint(()))
    return context.run(joint, "modes", n_modes=n_modes, **options)


@register(Joint, "modes")
def summarize_modes(
    context: Context,
    role: Joint,
    *,
    n_modes: int | None = None,
    log_density: LogDensityLike = None,
    free_vars: Names | None = None,
    transforms: Transforms | None = None,
) -> dict[str, xr.Dataset]:
    check_count("n_modes", n_modes)
    if n_modes and n_modes > MAX_MODES:
        raise ValueError(f"n_modes can be at most {MAX_MODES}; got {n_modes}.")
    scales = Scales(context, log_density, free_vars, transforms)
    subjects = Subjects(context, role)
    shifted = {n for _, a in subjects.actions if a.reach(context.draws).shifts for n in a.follows}
    unshifted = [name for name in role.variables(context.draws) if name not in shifted]
    for name, note in wrapping_notes(context.draws[unshifted]).items():
        warn(f"The modes of {name!r} may be false, as {note}.")
    found = subjects.find_modes(n_modes)
    label, note = found.label, _note(found, context.draws)
    if note:
        warn(note)
    if n_modes and label.max() + 1 < n_modes:
        warn(f"The draws are too alike for {n_modes} modes, so there are {label.max() + 1}.")
    if not n_modes:
        label = merge_shifted(context, role, label)
    weights = scales.weigh(subjects, label)
    order = heaviest_first(label, weights, scales)
    label = renumber(label, order)
    estimates = _estimates(subjects, label)
    group = _describe(context.draws, found._replace(label=label), weights, order)
    group["label"].attrs["note"] = note
    group.update({**differences(subjects, label, estimates), **_log_density(scales, label)})
    context.step.options |= model_mark(context)
    copies = orientation_groups(context, role, group)
    return {"modes": group, "mode_estimates": estimates, **copies}


def _describe(draws: xr.Dataset, found: Modes, weights: Weights, order: Array) -> xr.Dataset:
    label = found.label
    by_chain = label.reshape(draws.sizes["chain"], -1)
    counts = np.array([np.bincount(row + 1, minlength=len(order) + 1)[1:] for row in by_chain])
    record = {key: getattr(weights, key) for key in ("method", "log_density", "reason", "assumes")}
    variables = {
        "label": (SAMPLE_DIMS, by_chain),
        "share": ("mode", counts.sum(axis=0) / counts.sum()),
        "chain_share": (("chain", "mode"), counts / by_chain.shape[1]),
        "drift_share": ("chain", found.drifting.reshape(by_chain.shape).mean(axis=1)),
        "frozen_share": ("chain", found.frozen.reshape(by_chain.shape).mean(axis=1)),
        "mass": ("mode", weights.mass[order], record),
        "mass_error": ("mode", weights.error[order]),
        "ess": ("mode", indicator_ess(label) if label.max() else [np.nan]),
        "embedding": per_draw(found.embedding.astype(np.float32), draws, "embedding_axis"),
    }
    return xr.Dataset(variables, {"mode": np.arange(len(order)), "embedding_axis": [0, 1]})


def _note(found: Modes, draws: xr.Dataset) -> str:
    """What is wrong with the chains, and what to do about it."""
    chains, notes = draws["chain"].values, []
    drifting, frozen = (x.reshape(len(chains), -1) for x in (found.drifting, found.frozen))
    if drifting.any():
        last = np.flatnonzero(drifting.any(axis=0))[-1] + 1
        notes.append(
            f"Up to {last} draws at the start of chain {listing(chains[drifting.any(axis=1)])} are "
            "drift, such as warm-up, and not a mode. They are labelled -1. Drop them with "
            f".isel(draw=slice({last}, None))."
        )
    if frozen.any():
        notes.append(
            f"Chain {listing(chains[frozen.any(axis=1)])} is frozen, or all but, for "
            f"{frozen.sum():,} draws. They are no mode, and are labelled -1. Look for divergences "
            "or a bad start, and sample again."
        )
    if found.mixes_poorly:
        notes.append(
            "Chains lie apart but have not settled. That is poor mixing, and not evidence of "
            "modes, though it may hide some. Run them for longer, or with larger steps."
        )
    return " ".join(notes)


def _log_density(scales: Scales, label: Array) -> dict[str, xr.DataArray]:
    """Each mode's mean log density: the model's, else a stored one."""
    if not label.max():
        return {}
    context, members = scales.context, [np.flatnonzero(label == m) for m in range(label.max() + 1)]
    if (model := context.density) and model.is_complete:
        sampled = (rows[spaced_rows(len(rows), EVALUATED_DRAWS)] for rows in members)
        values = [model.log_joint(model.point(context.draws, rows)) for rows in sampled]
        source = "the model"
    elif (stored := scales.density.values) is not None:
        values, source = [stored[rows] for rows in members], scales.density.source
    else:
        return {}
    means = [own[np.isfinite(own)].mean() if np.isfinite(own).any() else np.nan for own in values]
    return {"log_density": xr.DataArray(means, dims="mode", attrs={"source": source})}


def _estimates(subjects: Subjects, label: Array) -> xr.Dataset:
    estimates = []
    for mode in range(label.max() + 1):
        rows = np.flatnonzero(label == mode)
        is_replaced = not (subjects.entries or subjects.actions)  # all of it, by best partitions
        estimate = draw_at(subjects.draws, int(rows[0]) if is_replaced else subjects.densest(rows))
        for name in subjects.partitions:
            best = _best_partition(subjects, name, rows).reshape(estimate[name].shape)
            for _, action in subjects.actions:
                if name in action.following("labels"):
                    known = subjects.context.draws[action.name].values
                    best = _in_labels_of(estimate[name].values, best, known)
            estimate[name] = estimate[name].copy(data=best)
        estimates.append(estimate)
    first = estimates[0]
    stacked = {
        name: (("mode", *_renamed(variable.dims)), np.stack([e[name].values for e in estimates]))
        for name, variable in first.items()
    }
    coords = first.coords.to_dataset()
    coords = coords.rename({"mode": "mode_"}) if "mode" in coords.variables else coords
    variables = dict(zip(_renamed(stacked), stacked.values(), strict=True))
    return xr.Dataset(variables, coords.coords).assign_coords(mode=np.arange(len(estimates)))


def _renamed(names: Iterable[Hashable]) -> list[Hashable]:
    """A model's own variable or dim called ``mode`` makes way for ours."""
    return ["mode_" if name == "mode" else name for name in names]


def _best_partition(subjects: Subjects, name: str, rows: Array) -> Array:
    context, labels = subjects.context, subjects.partitions[name]
    whole = len(rows) == len(labels)
    if whole and (known := context.stored(Allocation(name), "partition", **PLAIN_VI)):
        return known["partition"][name].values
    own = labels if whole else labels[rows]
    if subjects.particles is not None:
        found = subjects.particles[rows[0]]
    else:
        found = partition_modes(own, 1, context.rng(), context.workers)[1][0]
    return partition_of_all(context, subjects.draws[name], rows, own, found)


def _in_labels_of(draw: Array, partition: Array, coords: Array) -> Array:
    """Give each cluster the component that it overlaps most in a draw; any extra, a new label."""
    components, component = np.unique(draw, return_inverse=True)
    n_clusters = int(partition.max()) + 1
    overlap = np.zeros((n_clusters, max(n_clusters, len(components))))
    np.add.at(overlap, (partition.ravel(), component.ravel()), 1)
    numbers = np.arange(overlap.shape[1])
    if is_text := draw.dtype.kind not in "biuf":
        spare = [*coords, *(f"extra {number + 1}" for number in numbers)]
    else:
        spare = list(components.min() + numbers)
    names = np.array([*components, *(name for name in spare if name not in {*components})])
    found = names[linear_sum_assignment(-overlap)[1]][partition]
    return found if is_text else found.astype(draw.dtype)
