"""`representative`: one untouched draw that stands for the posterior."""

from typing import Any, Unpack

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Context, Outputs, Settings
from arviz_multimodal.data.containers import Data, keeping_columns
from arviz_multimodal.data.draws import draw_at, flatten, n_samples
from arviz_multimodal.errors import check_choice, warn
from arviz_multimodal.multimodality._mixing import UNSETTLED
from arviz_multimodal.multimodality.choosing.marginal import highest_marginal, marginal_subjects
from arviz_multimodal.multimodality.choosing.medoid import LossLike, best_partition, medoid
from arviz_multimodal.multimodality.known_roles import stored_modes_step, with_symmetries
from arviz_multimodal.multimodality.mode_groups import is_redrawn, record_modes, weigh_modes
from arviz_multimodal.multimodality.orientations.describing import heaviest_visited
from arviz_multimodal.multimodality.subjects import Subjects
from arviz_multimodal.multimodality.weighing.log_density import LogDensityLike, choose_log_density
from arviz_multimodal.multimodality.weighing.stored_mass import StoredDensity
from arviz_multimodal.registry import register
from arviz_multimodal.roles import Joint, Role, takes_bare_labels
from arviz_multimodal.roles.base import actions_of

UNTESTED = "The symmetry's copies may differ in mass. To weigh them, pass model=."
NOT_WEIGHED = (
    "The prior is not known to keep the symmetry, and its copies cannot be weighed, so the mode "
    "may hold several of unequal mass. Declare a finite symmetry of the model's free variables."
)
RULES = ("density", "marginal", "medoid", "log_density", "best_partition")


def representative(
    data: Data,
    *subjects: Role | str,
    rule: str = "density",
    model: Any = None,
    loss: LossLike = None,
    log_density: LogDensityLike = None,
    **settings: Unpack[Settings],
) -> Data:
    """Choose one draw, with no post-processing, to represent the posterior.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset, DataArray or dict of arrays
        The fit. It is not changed.
    *subjects : Role or str
        What the draw should represent: roles, or names of variables with no symmetry to remove.
        All other variables are integrated out. By default, every variable.
    rule : {"density", "marginal", "medoid", "log_density", "best_partition"}
        ``"density"`` takes the heaviest of `modes`, and in it the draw where a kernel estimate
        of the subjects' marginal density is highest. An earlier `modes` of the same subjects is
        reused. ``"marginal"`` computes that density from the ``model``, by integrating out the
        other parameters, among them a role's ``linked`` ones. ``"medoid"`` takes the least
        expected ``loss``, ``"log_density"`` the highest ``log_density``, and
        ``"best_partition"`` the best clustering.
    model : Model or PyMC model, optional
        Weighs the modes, and their copies where the prior breaks a symmetry. The draw then comes
        from the heaviest copy that a chain visited, and a warning names any heavier one. If no
        subject is a role, the symmetries are those that `suggest_roles` finds in the model.
    loss : str or callable, optional
        For ``"medoid"``: by default the subjects' own distance; ``"frobenius"`` or ``"bures"``
        between implied covariances; or a function of two draws, which are arrays, or dicts of
        arrays if there are several variables. For an allocation, any loss of `partition`.
    log_density : DataArray, str or callable, optional
        As in `modes`. ``"density"`` uses it to weigh modes that chains do not cross, and to
        keep out of the lesser copies of an approximate symmetry.
    **settings
        ``group``, ``sample_dims``, ``coords``, ``random_seed``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    InferenceData or DataTree
        With the group ``representative``: every variable at that draw, bit for bit. Its
        coordinates ``source_chain`` and ``source_draw`` name the draw. Its attribute
        ``mode_mass`` is the probability of the draw's mode or, where the copies differ, of its
        orientation; if that is NaN, ``reason`` says why. The groups of `modes` are added too,
        where the rule needs them.

    See Also
    --------
    mode_intervals : Intervals to publish with the draw.
    reweight : Draws from copies that no chain visited.

    Notes
    -----
    ``"density"`` scales each entry by its spread in the mode. Of S draws, its bandwidth is the
    median distance to the √S-th neighbour. A draw gets no support from its own repeats, and a
    linked variable with more entries than the loadings plays no part.

    ``"marginal"`` applies Laplace's method to a shortlist of 20 to 60 draws, and corrects the best
    six by importance sampling, with a warning if the winner's Pareto k is over 0.67. The other
    variables must be continuous, with at most 4,000 entries and 25,000 pairs that interact.

    The other rules look at all the draws, so first drop any drift or frozen chain. Where there are
    too many pairs for ``"medoid"`` to compare, it samples them, and the attribute ``exact`` is 0.

    Where a model's prior weighs the rotations, the draw is the one nearest the posterior mean,
    among those sampled in a probable rotation. Without a model, the stored log density keeps the
    draw out of clearly lower copies, and ``mode_mass`` is NaN unless chains tried out the whole
    symmetry and agree in log density.

    The group's other attributes are ``mode_share``, ``n_modes``, ``approximate_symmetry``, the
    ``roles`` that were found in the model, and ``orientation`` and ``heavier_orientation``, which
    are rows of ``orientations``.

    References
    ----------
    .. [1] Bariletto, Ho and Rinaldo. Conformalized Bayesian inference. arXiv:2511.05746.

    Examples
    --------
    The wide mode holds most of the mass, though the narrow one is higher:

    >>> rng = np.random.default_rng(0)
    >>> wide = rng.random((4, 500)) < 0.7
    >>> x = np.where(wide, rng.normal(10, 1, wide.shape), rng.normal(0, 0.05, wide.shape))
    >>> round(float(azm.representative({"x": x}, "x")["representative"]["x"]))
    10
    """
    data = keeping_columns(data, subjects)
    context = Context(data, settings, bare=takes_bare_labels(subjects), model=model)
    options = {"rule": rule, "loss": loss, "log_density": log_density}
    return context.run(Joint(subjects), "representative", **options)


@register(Joint, "representative")
def summarize_representative(
    context: Context,
    role: Joint,
    *,
    rule: str = "density",
    loss: LossLike = None,
    log_density: LogDensityLike = None,
) -> dict[str, xr.Dataset]:
    check_choice("rule", rule, RULES)
    if loss is not None and rule in ("density", "marginal", "log_density"):
        raise ValueError(f"rule={rule!r} takes no loss. Pass rule='medoid' to use one.")
    if log_density is not None and rule in ("medoid", "best_partition"):
        raise ValueError(f"rule={rule!r} takes no log_density. Pass rule='log_density' to use one.")
    if log_density is not None and (context.model is not None or rule == "marginal"):
        raise ValueError("Pass model= or log_density=, not both. rule='marginal' takes a model.")
    is_alone = "modes" not in context.groups  # so that the default table is of this draw
    position, record = _choose(context, role, rule, loss, log_density)
    chain, draw = divmod(position, context.draws.sizes["draw"])
    found = draw_at(context.draws, position)
    source = {
        "source_chain": context.draws["chain"].values[chain],
        "source_draw": context.draws["draw"].values[draw],
    }
    found = found.rename({name: f"{name}_" for name in source if name in found.variables})
    for name in found.data_vars:
        found.variables[name].attrs["method"] = rule
    found.attrs = {"rule": rule, "alone": is_alone} | record
    return {"representative": found.assign_coords(source)}


def _choose(
    context: Context, role: Joint, rule: str, loss: LossLike, log_density: LogDensityLike
) -> tuple[int, dict[str, Any]]:
    """The draw's position, and what to record of it."""
    held = marginal_subjects(context, role) if rule == "marginal" else []
    joint = with_symmetries(context, role)
    rows, record = np.arange(n_samples(context.draws)), {}
    tests = [
        context.model.test(*pair) for pair in actions_of(joint, context.draws) if context.model
    ]
    if rule in ("density", "marginal") or any(test.copies == "unequal" for test in tests):
        groups = _weighed_modes(context, joint, log_density)
        modes, record = groups["modes"], _standing(context, joint, groups)
        rows = np.flatnonzero(flatten((modes["label"] == 0) & modes["as_sampled"]))
    if joint != role:
        record["roles"] = ", ".join(map(repr, joint.members()))
    if rule == "density":
        named = role.variables(context.draws) if joint != role else []
        if "densest" in modes and not named:
            return int(modes["densest"][0]), record
        subjects = Subjects(context, joint)
        position = (subjects.only(named) if named else subjects.without_scores()).densest(rows)
    elif rule == "marginal":
        position, record["pareto_k"] = highest_marginal(context, held, rows)
    elif rule == "medoid":
        position, record["exact"] = medoid(context, role, loss, rows)
    elif rule == "log_density":
        position, record["log_density"] = _highest(context, log_density, rows)
    else:
        position, record["exact"] = best_partition(context, role, loss, rows)
    return position, record


def _weighed_modes(context: Context, joint: Joint, log_density: LogDensityLike) -> Outputs:
    """Stored ones if they serve. Those of other subjects are replaced only under a model."""
    known = context.stored(joint, "modes") if log_density is None else None
    if known and "as_sampled" in known["modes"]:
        return known
    stored, step = StoredDensity(context, log_density), stored_modes_step(context)
    if context.model or step is None or step.role == joint.record():
        return record_modes(context, joint, stored).groups
    return weigh_modes(context, joint, stored).groups


def _standing(context: Context, joint: Joint, groups: Outputs) -> dict[str, Any]:
    """How much of the posterior a draw from mode 0 stands for."""
    modes, listed = groups["modes"], groups.get("orientations")
    about = modes["mass"].attrs
    record = {"n_modes": modes.sizes["mode"], "reason": about["reason"]}
    record |= {"mode_share": float(modes["share"][0]), "mode_mass": float(modes["mass"][0])}
    if np.isnan(record["mode_mass"]) and not about["heaviest_known"]:
        by_share = f"with the largest share of draws ({record['mode_share']:.0%})"
        evidence = by_share if about["log_density"] == "none" else "that the log density favours"
        warn(
            f"The representative draw comes from the mode {evidence}, which need not be the "
            f"most probable. {about['reason']}",
            "unweighed",
        )
    roles = [role.record() for role in joint.members()]
    copies = {
        s.copies
        for s in context.ledger.alignments(context.group)
        if s.role in roles and s.kind != "periodic"
    }
    if copies - {""}:
        record["approximate_symmetry"] = "unequal" in copies
    if is_redrawn(modes):
        return record | (
            {"mode_mass": np.nan, "reason": why} if (why := about["unweighed"]) else {}
        )
    if listed is None:
        is_doubtful = "unequal" in copies or ("" in copies and record["mode_mass"] == 1)
        reason = NOT_WEIGHED if context.model else UNTESTED
        return record | {"mode_mass": np.nan, "reason": reason} if is_doubtful else record
    chosen = heaviest_visited(listed, 0, int((modes["label"] != UNSETTLED).sum()))
    record |= {"orientation": chosen, "mode_share": listed["share"].values[chosen]}
    record |= {"mode_mass": listed["mass"].values[chosen], "reason": listed["mass"].attrs["reason"]}
    if (heaviest := int(np.argmax(listed["mode"].values == 0))) != chosen:
        record["heavier_orientation"] = heaviest
        warn(_heavier_message(listed, chosen, heaviest))
    return record


def _heavier_message(listed: xr.Dataset, chosen: int, heaviest: int) -> str:
    own, more = listed["mass"].values[[chosen, heaviest]]
    masses = "" if np.isnan(own) else f" (mass {more:.2g}, against {own:.2g})"
    unseen = "was hardly visited" if listed["share"].values[heaviest] else "was never visited"
    return (
        f"The representative draw comes from orientation {chosen}, the heaviest that a chain "
        f"stayed in. The heavier orientation {heaviest}{masses} {unseen}, so the draw's own signs "
        "or order are not those of the aligned draws and their table."
    )


def _highest(context: Context, given: LogDensityLike, rows: Array) -> tuple[int, str]:
    if density := context.density:
        if not density.is_complete:
            raise ValueError("rule='log_density' needs the model's log likelihood too.")
        return int(rows[density.log_joint(density.point(context.draws, rows)).argmax()]), "model"
    stored = choose_log_density(context, given)
    if stored.values is None:
        raise ValueError(f"rule='log_density' needs one, but {stored.source}. Pass log_density.")
    return int(stored.values.argmax()), stored.source
