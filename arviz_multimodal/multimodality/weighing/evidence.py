"""`log_evidence`: the marginal likelihood, for comparing numbers of components or factors."""

import math
import warnings
from typing import Any, Unpack

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array, serial_blas
from arviz_multimodal.context import Context, Settings
from arviz_multimodal.data.containers import Data
from arviz_multimodal.errors import MultimodalWarning, warn
from arviz_multimodal.model._source import Unnormalised
from arviz_multimodal.model.binding import Density, spread_rows
from arviz_multimodal.model.cut_priors import log_share_left
from arviz_multimodal.multimodality._mixing import chains_cross
from arviz_multimodal.multimodality.known_roles import restored_subject, with_symmetries
from arviz_multimodal.multimodality.orientations.copies import copies_of
from arviz_multimodal.multimodality.orientations.merging import split_islands
from arviz_multimodal.multimodality.orientations.rotations import rotations_of
from arviz_multimodal.multimodality.separating import forget_redrawing, separate
from arviz_multimodal.multimodality.subjects import Subjects
from arviz_multimodal.multimodality.weighing._bridge import Integral
from arviz_multimodal.multimodality.weighing._masses import Declined
from arviz_multimodal.multimodality.weighing.integrals import (
    TOO_ROUGH,
    Integrals,
    check_consistent,
)
from arviz_multimodal.roles import Joint, Role

MAX_ERROR = 0.5  # of the log evidence, beyond which the error itself cannot be trusted
POTENTIALS = (
    "The model's Potentials or factors are counted as likelihood. If one belongs to the prior, it "
    "leaves that unnormalised: a Potential that orders k exchangeable components makes the "
    "estimate too low by log k!. Add that constant, or drop the constraint and give the role."
)


def log_evidence(data: Data, *roles: Role, model: Any, **settings: Unpack[Settings]) -> xr.Dataset:
    """Estimate the log marginal likelihood, counting every symmetric copy of every mode found.

    The difference between two models' values is the log of their Bayes factor. Chains may have
    switched labels or not. A mode that no chain found is missed, so call `explore` first.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset, DataArray or dict of arrays
        The fit. It is not changed.
    *roles : Role
        The model's symmetries. Any further or larger one that the model has is counted too.
    model : Model or PyMC model
        The model that was fitted, with a proper prior. Plain functions are integrated as given,
        so they must keep every constant. A prior that PyMC's ``ordered`` or another transform
        confines is normalised.
    **settings
        ``group``, ``sample_dims``, ``coords``, ``random_seed``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    Dataset
        ``estimate``, and its standard ``error``. Both are NaN,
        with a warning, if no value can be vouched for. The attribute ``reason`` then says why;
        ``roles`` lists the symmetries counted, ``n_modes`` the modes, and ``prior_correction`` is
        what normalising the prior added.

    See Also
    --------
    explore : Looks for the modes that no chain found.
    prior_effect : The Bayes factor of a prior, from one fit.

    Notes
    -----
    The method is bridge sampling from a multivariate t, fitted to other draws than those that it is
    compared with. The proposal is summed over the symmetric copies that it reaches, so overlapping
    components are not counted twice. Rotations of factors are integrated over; any other continuous
    symmetry is declined. So is an estimate whose error would exceed 0.5.

    ``prior_correction`` is log k! for k exchangeable entries that are ordered, and for another
    confined prior is found from 50,000 prior draws. It also mends the constants of PyMC's ``CAR``
    and ``ICAR``, and of an LKJ prior under PyMC 5 or with an ``sd_dist`` that can be negative. An
    ``ICAR`` whose ``sigma`` is a variable is declined.

    A prior that is flat, masked, built from a flat one, scaled, censored or given by a custom
    ``logp`` is declined, as it may not integrate to one. A custom likelihood is taken as given. A
    Potential or factor beside observed variables counts as likelihood, with a warning; if it
    belongs to the prior, you must normalise it.

    References
    ----------
    .. [1] Meng, X.-L. and Wong, W. H. (1996). Simulating ratios of normalizing constants via a
       simple identity: a theoretical exploration. Statistica Sinica 6, 831–860.
    .. [2] Frühwirth-Schnatter, S. (2004). Estimating marginal likelihoods for mixture and Markov
       switching models using bridge sampling techniques. Econometrics Journal 7, 143–167.
    .. [3] Lee and Robert (2016). Importance sampling schemes for evidence approximation in mixture
       models.

    Examples
    --------
    The density has two equal halves, and every chain stayed in one of them:

    >>> fit = {"a": np.random.default_rng(0).normal(8, 1, (4, 250, 1))}
    >>> model = azm.Model(log_density=lambda x: -((abs(x["a"][:, 0]) - 8) ** 2) / 2)
    >>> found = azm.log_evidence(fit, azm.Loadings("a", None, symmetry="sign"), model=model)
    >>> round(float(found["estimate"]), 1)  # log(2 * sqrt(2 * pi))
    1.6
    """
    for role in roles:
        if not isinstance(role, Role) or isinstance(role, type):
            raise TypeError(f"{role!r} is not a role. The evidence is over all free variables.")
    context = Context(data, settings, model=model)
    if (density := context.density) is None or not density.is_complete:
        raise ValueError("log_evidence needs a model with a likelihood, or with a log_density.")
    context.roles = roles = _with_other_symmetries(context, density, roles)
    moved = Joint(roles).variables(context.draws)
    # The estimate does not depend on how well the draws are aligned.
    with warnings.catch_warnings(action="ignore", category=MultimodalWarning):
        others = (name for name in density.free if name not in moved)
        forget_redrawing(context, Joint(roles))
        subjects, modes = separate(context, Joint((*roles, *others)))
    attrs: dict[str, Any] = {"method": "bridge sampling", "roles": ", ".join(map(repr, roles))}
    try:
        estimate, error, found = _estimate(subjects, density, modes.label)
        attrs |= found | {"reason": ""}
    except Declined as declined:
        estimate = error = np.nan
        attrs["reason"] = f"No evidence was estimated: {declined}."
        warn(attrs["reason"])
    if density.has_likelihood and "other" in density.source.terms:
        warn(POTENTIALS)
    return xr.Dataset({"estimate": ((), estimate, attrs), "error": error}, attrs=attrs)


def _with_other_symmetries(
    context: Context, density: Density, roles: tuple[Role, ...]
) -> tuple[Role, ...]:
    """A symmetry that was left out would cost the log of its number of copies, in silence."""
    draws, chosen = context.draws, Joint(roles).members()
    assert context.model is not None
    context.model.check(Joint(roles))
    # Only a user or the draws could show these again.
    near = (step for step in context.ledger.alignments(context.group) if step.is_near)
    chosen = chosen or Joint(tuple(restored_subject(step.role) for step in near)).members()

    def n_copies(role: Role) -> float:
        action = role.action(draws)
        return action.symmetry.count(action.size(draws)) if action else np.inf

    for found in with_symmetries(context, Joint(density.free)).members():
        rivals = [role for role in chosen if {*role.axis(draws)} & {*found.axis(draws)}]
        if found.action(draws) and n_copies(found) > math.prod(map(n_copies, rivals)):
            chosen = [*(role for role in chosen if role not in rivals), found]
    return tuple(chosen)


@serial_blas()
def _estimate(
    subjects: Subjects, density: Density, label: Array
) -> tuple[float, float, dict[str, Any]]:
    context = subjects.context
    log_integral, share_error = log_prior_integral(context, density)
    copies = copies_of(context, subjects.roles)
    label = split_islands(copies, label) if copies and copies.differ else label
    label = rotations.merge_leaning(label) if (rotations := rotations_of(subjects)) else label
    integrals = Integrals(subjects, copies, label, rotations)
    ways = [integrals.by_mode()]
    if label.max() > 0 and integrals.has_equal_copies and chains_cross(label, subjects.chain):
        ways.append([integrals.pooled()])
    parts = min(ways, key=lambda way: _sum(way)[1])
    check_consistent(parts)
    total, error = _sum(parts)
    error = np.hypot(error, share_error)
    if not error <= MAX_ERROR:
        raise Declined(TOO_ROUGH)
    return (
        total - log_integral,
        error,
        {"n_modes": int(label.max()) + 1, "prior_correction": 0.0 - log_integral},
    )


def log_prior_integral(context: Context, density: Density) -> tuple[float, float]:
    """What the library's density has beyond a normalised one, and its standard error."""
    point = density.point(context.draws, spread_rows(context.draws))
    try:
        excess = density.source.log_excess()
        log_share, error = log_share_left(density, point, context.rng())
    except Unnormalised as cause:
        raise Declined(str(cause)) from cause
    if error > MAX_ERROR / 2:
        raise Declined(
            "too few draws of the prior lie clearly within its transforms and bounds to normalise "
            "it. Drop the transform and give the role, or write a prior on the constrained values"
        )
    return log_share + excess, error


def _sum(parts: list[Integral]) -> tuple[float, float]:
    """The error is what each part would add if it were an error higher: little, if it is light."""
    values, errors = np.array([part[:2] for part in parts]).T
    total = np.logaddexp.reduce(values)
    raised = np.logaddexp.reduce(values + np.diag(errors.clip(max=1e9)), axis=1)
    return float(total), float(np.linalg.norm(raised - total))
