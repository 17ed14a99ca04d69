"""`modes`: the modes that are left once symmetry is removed."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, Unpack

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.context import Context, Outputs, Settings
from arviz_multimodal.data.containers import Data, keeping_columns
from arviz_multimodal.data.draws import SAMPLE_DIMS, Names, draw_at, per_draw
from arviz_multimodal.errors import check_count, listing, noting_warnings, warn
from arviz_multimodal.multimodality._mixing import indicator_ess, renumber
from arviz_multimodal.multimodality.differences import differences
from arviz_multimodal.multimodality.finding._search import MAX_MODES, Modes
from arviz_multimodal.multimodality.known_roles import stored_modes_step, with_symmetries
from arviz_multimodal.multimodality.orientations.copies import Copies, copies_of
from arviz_multimodal.multimodality.orientations.describing import orientation_groups
from arviz_multimodal.multimodality.orientations.merging import (
    merge_excursions,
    merge_shifted,
    split_islands,
)
from arviz_multimodal.multimodality.orientations.orienting import orient
from arviz_multimodal.multimodality.orientations.ranking import Ranking
from arviz_multimodal.multimodality.orientations.rotations import rotations_of
from arviz_multimodal.multimodality.separating import forget_redrawing, separate
from arviz_multimodal.multimodality.subjects import Subjects
from arviz_multimodal.multimodality.weighing.ladder import Ladder, Weights, unknown_weights
from arviz_multimodal.multimodality.weighing.log_density import LogDensityLike
from arviz_multimodal.multimodality.weighing.stored_mass import StoredDensity, Transforms
from arviz_multimodal.partitions._description import describe
from arviz_multimodal.partitions._losses import Loss, Objective
from arviz_multimodal.partitions._packed_draws import encode
from arviz_multimodal.partitions._particles import partition_modes
from arviz_multimodal.partitions.item_grid import partition_of_all
from arviz_multimodal.registry import register
from arviz_multimodal.roles import Allocation, Joint, Role, takes_bare_labels
from arviz_multimodal.suggestion.angles import wrapping_notes

CERTAINTY_DRAWS = 500  # of a mode, which leave an item's certainty an error of at most 0.02
TOO_MANY = f"There are over {MAX_MODES} modes, so some of those listed hold several."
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
        Roles, whose symmetries are removed before all the variables are searched; by default,
        those that ``model`` has. Naming a variable narrows the search to the subjects.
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
        ``mode_estimates``, the heaviest first. Drift and frozen chains have the label -1.

    Warns
    -----
    MultimodalWarning
        If chains drift at their start, are frozen, or lie apart without having settled.

    See Also
    --------
    select_mode : One mode's draws.
    explore : Looks for the modes that no chain found.
    reweight : Resamples the draws by the masses.
    plot_modes : Draws the modes.

    Notes
    -----
    The draws are cut in two wherever a projection of them has a valley that is deep, and too well
    supported for chance. Each part is searched again. Under a symmetry, each mode is aligned to a
    reference of its own, and the references are then matched to one another. The search stops at 64
    modes; with more, the masses are NaN.

    These make no mode: neighbouring whole numbers, a probability that piles up at 0 and 1, an
    indicator or a spike at zero that chains switch 10 times or more, a function that jumps while
    its arguments do not, and a change in a partition of two items or under 1% of the pairs. A
    variable with NaN or infinite draws is not searched, with a warning. With ``n_modes``, a lone
    `Allocation` is summarised by WASABI; otherwise the nearest modes are joined or the widest is
    halved.

    ``mass.attrs["method"]`` is one of the following, and ``assumes`` says what was not checked.

    - ``single mode``: its ``mass_error`` is NaN if the chains lie apart within it.
    - ``weighted share``: the draws have weights. The error of a share p is √(p(1 − p) / their
      effective size), or more where a few heavy draws hold the mode.
    - ``share``: each mode was entered 5 times, and its indicator has an ESS of 50.
    - ``bridge sampling``: with a model of up to 5,000 parameters, as in `log_evidence`. It also
      replaces a share whose error is over 0.01, if it is more precise.
    - ``log density``: reciprocal importance sampling from a truncated normal, for up to 100
      continuous parameters. Each mode needs 30 effective draws, and 3 for each parameter. An array,
      a name or ``lp`` needs ``transforms``; a function must include no Jacobian. A parameter or two
      that is missing from among many cannot be seen in the draws.
    - ``bound``: the log density shows that all modes but one hold under 0.001. The bound could fail
      if the higher mode is a thin curved ridge in dozens of directions.
    - ``none``: the mass is NaN, also where its standard error would exceed 0.12.

    ``model`` cannot be given with ``log_density``, ``free_vars`` or ``transforms``. ``free_vars``
    defaults to the variables of ``log_prior``, or else to all. A stored density is passed over if
    it evidently omits a Potential or does not belong to its draw.

    The group ``modes`` also holds:

    - ``drift_share`` and ``frozen_share``: each chain's draws that are in no mode.
    - ``negligible``: whether the bound set a mode aside. Its ``mass_error`` is then the bound.
    - ``entry_mean``, ``entry_sd`` and ``entry_separation``: up to 10 entries that differ most, and
      their distance from mode 0 in pooled standard deviations.
    - ``log_density``: each mode's mean.
    - ``weight`` and ``orientation_mass``: where copies differ, each aligned draw's weight in the
      heaviest orientation, and that orientation's mass. ``log_prior_ratio`` compares the priors of
      the visited orientations at each draw, and R-hat allows for what it explains.
    - ``as_sampled`` and ``densest``: the raw draws in the heaviest copy that chains visited, and
      the position of the densest among all draws, chain after chain.

    ``mass.attrs["heaviest_known"]`` says whether mode 0 is known to be the heaviest.
    ``mode_estimates`` holds each mode's densest aligned draw, or its best partition with each
    item's certainty. A dim of yours that is called ``mode`` becomes ``mode_`` there.

    References
    ----------
    .. [1] Meng, X.-L. and Wong, W. H. (1996). Simulating ratios of normalizing constants via a
       simple identity: a theoretical exploration. Statistica Sinica 6, 831–860.
    .. [2] Metodiev, M., Perrot-Dockès, M., Ouadah, S., Irons, N. J., Latouche, P. and Raftery, A.
       E. (2025). Easily computed marginal likelihoods from posterior simulation using the THAMES
       estimator. Bayesian Analysis 20, 1003–1030.
    .. [3] Balocchi, C. and Wade, S. (2025). Understanding uncertainty in Bayesian cluster analysis.
       arXiv:2506.16295.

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
    stored = StoredDensity(context, log_density, free_vars, transforms)
    return _recorded(context, role, weigh_modes(context, role, stored, n_modes))


class WeighedModes(NamedTuple):
    """All that is decided about the modes of a call's subjects, the heaviest first."""

    subjects: Subjects
    copies: Copies | None
    ranking: Ranking
    groups: Outputs
    warnings: dict[str, str]


def weigh_modes(
    context: Context, role: Joint, stored: StoredDensity, n_modes: int | None = None
) -> WeighedModes:
    """Align and find the modes, weigh them, and put each in its heaviest orientation."""
    check_count("n_modes", n_modes)
    if n_modes and n_modes > MAX_MODES:
        raise ValueError(f"n_modes can be at most {MAX_MODES}; got {n_modes}.")
    said: dict[str, str] = {}
    with noting_warnings(said):
        forget_redrawing(context, role)
        subjects, found = separate(context, role, n_modes)
        _warn_of_search(subjects, role, found, n_modes)
        label, copies = found.label, copies_of(context, subjects.roles)
        if label.max() and not n_modes:
            label = merge_excursions(subjects, copies, label)
        if copies and copies.differ and copies.density.is_complete and not n_modes:
            label = split_islands(copies, merge_shifted(copies, label) if label.max() else label)
        if (rotations := rotations_of(subjects)) and not n_modes:
            label = rotations.merge_leaning(label)
        ranking = Ranking(subjects, copies, stored, label, rotations)
        ladder = Ladder(subjects, copies, ranking, stored)
        weights = unknown_weights(label, TOO_MANY) if found.is_cut_short else ladder.weigh(label)
        order = weights.order
        label, ranking.modes = renumber(label, order), [ranking.modes[mode] for mode in order]
        turns = orient(context, ranking, label) if ranking.is_weighted else []
        subjects = Subjects(context, role) if turns or rotations else subjects
        _record_copies(context, subjects, ranking)
        group = _describe(context.draws, found._replace(label=label), weights, ranking)
        densest = _densest(subjects, label, ranking)
        estimates = _estimates(subjects, label, densest)
        group.update({**differences(subjects, label, estimates), **_log_density(ranking, label)})
        group.update({} if densest is None else {"densest": ("mode", densest)})
        groups = {"modes": group, "mode_estimates": estimates}
        if copies and copies.differ:
            groups |= orientation_groups(context, copies, group, turns)
        if (reason := ranking.modes[0].reason) and reason not in said:
            warn(reason, "unweighed")
    return WeighedModes(subjects, copies, ranking, groups, said)


def record_modes(context: Context, joint: Joint, stored: StoredDensity) -> WeighedModes:
    """The modes, for a step that builds on them. An earlier ``n_modes`` is kept."""
    step = stored_modes_step(context)
    forced = step.options["n_modes"] if step and step.role == joint.record() else None
    made = []

    def summarizer(context: Context, role: Joint, *, n_modes: int | None) -> Outputs:
        made.append(weigh_modes(context, role, stored, n_modes))
        return _recorded(context, role, made[0])

    context.record(joint, "modes", summarizer, {"n_modes": forced})
    return made[0]


def is_redrawn(modes: xr.Dataset) -> bool:
    """Whether, by a ``modes`` group, the aligned draws were spread over their rotations."""
    return "weight" in modes and bool(modes["weight"].attrs.get("redrawn"))


def _recorded(context: Context, role: Joint, found: WeighedModes) -> Outputs:
    step = context.step
    step.subjects, step.warnings = [*step.subjects, *found.subjects.others], found.warnings
    step.options |= {"model": True} if context.model else {}
    return found.groups


def _warn_of_search(subjects: Subjects, role: Joint, found: Modes, n_modes: int | None) -> None:
    draws = subjects.context.draws
    shifted = {n for _, a in subjects.actions if a.reach(draws).shifts for n in a.follows}
    unshifted = [name for name in role.variables(draws) if name not in shifted]
    flipped = [name for _, action in subjects.actions for name in action.following("flipped")]
    draws = draws.assign({name: subjects.draws[name] for name in flipped})
    for name, note in wrapping_notes(draws[unshifted]).items():
        warn(f"The modes of {name!r} may be false, as {note}.")
    if note := _note(found, draws):
        warn(note, "unsettled")
    if n_modes and found.label.max() + 1 < n_modes:
        warn(f"The draws are too alike for {n_modes} modes, so there are {found.label.max() + 1}.")


def _record_copies(context: Context, subjects: Subjects, ranking: Ranking) -> None:
    """What the log density showed. A model's own test, where it has one, is recorded after."""
    roles = [role.record() for role in subjects.roles]
    for step in context.ledger.alignments(context.group):
        if step.role in roles and step.kind != "periodic" and (context.model or not step.tested):
            context.ledger.amend(step, copies=ranking.copies)


def _describe(draws: xr.Dataset, found: Modes, weights: Weights, ranking: Ranking) -> xr.Dataset:
    label, order = found.label, weights.order
    by_chain = label.reshape(draws.sizes["chain"], -1)
    counts = np.array([np.bincount(row + 1, minlength=len(order) + 1)[1:] for row in by_chain])
    record = {key: getattr(weights, key) for key in ("method", "log_density", "reason", "assumes")}
    record["heaviest_known"] = weights.heaviest_known and not ranking.modes[0].reason
    record["unweighed"] = ranking.modes[0].reason
    negligible = np.zeros(len(order), bool) if weights.negligible is None else weights.negligible
    variables = {
        "label": (SAMPLE_DIMS, by_chain, {"note": _note(found, draws)}),
        "share": ("mode", counts.sum(axis=0) / counts.sum()),
        "chain_share": (("chain", "mode"), counts / by_chain.shape[1]),
        "drift_share": ("chain", found.drifting.reshape(by_chain.shape).mean(axis=1)),
        "frozen_share": ("chain", found.frozen.reshape(by_chain.shape).mean(axis=1)),
        "mass": ("mode", weights.mass[order], record),
        "mass_error": ("mode", weights.error[order]),
        "negligible": ("mode", negligible[order]),
        "ess": ("mode", indicator_ess(label) if label.max() else [np.nan]),
        "embedding": per_draw(found.embedding.astype(np.float32), draws, "embedding_axis"),
        "as_sampled": (SAMPLE_DIMS, ranking.as_sampled.reshape(by_chain.shape)),
    }
    if ranking.is_weighted:
        weight = np.zeros(len(label))
        for mode in ranking.modes:
            weight[mode.rows] = mode.weight
        variables["weight"] = (
            SAMPLE_DIMS,
            weight.reshape(by_chain.shape),
            {"redrawn": bool(ranking.rotations)},
        )
        if (ratios := ranking.prior_ratios()).size:
            variables["log_prior_ratio"] = per_draw(ratios, draws, "visited_orientation")
        shares = [mode.share for mode in ranking.modes]
        variables["orientation_mass"] = "mode", weights.mass[order] * shares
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


def _log_density(ranking: Ranking, label: Array) -> dict[str, xr.DataArray]:
    """Each mode's mean."""
    if not label.max() or (values := ranking.log_density.values) is None:
        return {}
    means = [values[mode.rows].mean() for mode in ranking.modes]
    attrs = {"source": ranking.log_density.source}
    return {"log_density": xr.DataArray(means, dims="mode", attrs=attrs)}


def _densest(subjects: Subjects, label: Array, ranking: Ranking) -> Array | None:
    """Each mode's densest draw. Partitions alone need none, as each mode gets its best."""
    if not (subjects.entries or subjects.actions):
        return None
    if ranking.rotations:
        return np.array([mode.rotations.aligning[1] for mode in ranking.modes if mode.rotations])
    members = ((label == mode) & ranking.as_sampled for mode in range(label.max() + 1))
    subjects = subjects.without_scores()
    return np.array([subjects.densest(np.flatnonzero(inside)) for inside in members])


def _estimates(subjects: Subjects, label: Array, densest: Array | None) -> xr.Dataset:
    estimates = []
    for mode in range(label.max() + 1):
        rows = np.flatnonzero(label == mode)
        estimate = draw_at(subjects.draws, int(rows[0] if densest is None else densest[mode]))
        for name in subjects.partitions:
            best = _best_partition(subjects, name, rows).reshape(estimate[name].shape)
            if label.max() and best.size == subjects.partitions[name].shape[1]:
                certainty = _certainty(subjects, name, rows, best.ravel()).reshape(best.shape)
                estimate[f"{name}_certainty"] = estimate[name].copy(data=certainty).drop_attrs()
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


def _certainty(subjects: Subjects, name: str, rows: Array, partition: Array) -> Array:
    workers, rows = subjects.context.workers, rows[spaced_rows(len(rows), CERTAINTY_DRAWS)]
    objective = Objective(encode(subjects.partitions[name][rows], workers), Loss())
    return describe(objective, np.unique(partition, return_inverse=True)[1], workers).certainty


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
