"""`prior_effect`: what the information in a prior did, from the one fit that used it."""

from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from arviz_multimodal._runtime import Array, serial_blas
from arviz_multimodal.action import Action
from arviz_multimodal.alignment.aligning import as_table
from arviz_multimodal.context import Context, Settings
from arviz_multimodal.data._resampling import effective_size
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import event_dims, flatten, get_variable, labelled
from arviz_multimodal.data.probability import resolve_prob
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.model.invariance import ABSOLUTE_ROUND_OFF, RELATIVE_ROUND_OFF
from arviz_multimodal.model.orbits import as_rotation
from arviz_multimodal.model.role_tests import BoundModel
from arviz_multimodal.multimodality._mixing import autocorrelation_time
from arviz_multimodal.multimodality._psis import pareto_k_limit, smooth
from arviz_multimodal.multimodality.known_roles import with_symmetries
from arviz_multimodal.multimodality.mode_groups import WeighedModes, record_modes
from arviz_multimodal.multimodality.orientations._importance_sampling import log_mean_prior
from arviz_multimodal.multimodality.orientations._prior import spread
from arviz_multimodal.multimodality.orientations._redrawing import matching
from arviz_multimodal.multimodality.orientations.copies import Copies
from arviz_multimodal.multimodality.orientations.rotations import OrbitIntegral, Rotations
from arviz_multimodal.multimodality.weighing._masses import Declined
from arviz_multimodal.multimodality.weighing.evidence import MAX_ERROR, log_prior_integral
from arviz_multimodal.multimodality.weighing.stored_mass import StoredDensity
from arviz_multimodal.reporting.estimates import Shown, show
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.verdict import TINY_SAMPLE
from arviz_multimodal.roles import Joint, Role
from arviz_multimodal.symmetry import ROTATION, Transform

MOST_DRAWS = 2000  # of a mode; each takes some hundred evaluations of both priors
# The Pareto k beyond which weights have no variance. In normal models under tight priors, estimates
# that passed the usual 0.7 were off by 0.3 to 1 on average, and far outside their errors.
FINITE_VARIANCE = 0.5
STATISTICS = ["mean", "lower", "upper"]
REFIT = "Fit the neutral model too, and compare the two by log_evidence and table"


class Ratios(NamedTuple):
    """Of the neutral prior to the informed one, each integrated over a draw's orbit."""

    rows: Array
    weight: Array  # of those draws in the informed posterior
    log_ratio: Array
    error: float  # that all the ratios share


def prior_effect(
    data: Data,
    var_name: str,
    *,
    model: Any,
    neutral: Any,
    prob: float | None = None,
    **settings: Unpack[Settings],
) -> xr.Dataset:
    """Compare the fitted model with one whose prior lacks the information. No second fit is needed.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset, DataArray or dict of arrays
        The fit of ``model``, or a result of it, whose roles are then used. It is not changed.
    var_name : str
        The variable to compare, such as the loadings.
    model, neutral : Model or PyMC model
        The model that was fitted, and the same likelihood under the neutral prior. They need the
        same free variables and supports. Plain functions must keep every constant of the priors.
    prob : float, optional
        As in `table`.
    **settings
        ``group``, ``sample_dims``, ``coords``, ``random_seed``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    Dataset
        ``log_bayes_factor``, informed over neutral, with its standard ``error`` and the
        ``pareto_k`` of its weights. ``mean``, ``lower`` and ``upper`` along ``prior``, which is
        ``"informed"``, as in `table`, or ``"neutral"``, with each draw aligned to the informed
        mean. ``shift`` is the informed mean less the neutral one, in posterior standard
        deviations, when the draws of both are so aligned: what the prior did beyond choosing an
        orientation. What cannot be vouched for is NaN, with a warning and the attribute
        ``reason``. `table` and `report` take this Dataset.

    See Also
    --------
    log_evidence : Compares two fits, where one is not enough.
    table : Prints the comparison.

    Notes
    -----
    The inverse of the Bayes factor is the posterior mean of the neutral prior over the informed
    one, each integrated over the draw's symmetric copies. The limit on ``pareto_k`` is 0.5 if the
    weights halve the effective size, and otherwise min(1 − 1 / log₁₀ S, 0.7) for S draws.

    Keep a hyperparameter in the neutral model even if nothing there depends on it. A mode that the
    informed prior makes negligible is left out of the neutral posterior too. The neutral intervals
    leave out any uncertainty about the rotation, and where that is large, ``shift`` is not the
    difference of the two means.

    References
    ----------
    .. [1] Vehtari, A., Simpson, D., Gelman, A., Yao, Y. and Gabry, J. (2024). Pareto smoothed
       importance sampling. Journal of Machine Learning Research 25(72), 1–58.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> def with_prior(mean):
    ...     return azm.Model(
    ...         log_prior=lambda x: norm.logpdf(x["a"], mean, 1),
    ...         log_likelihood=lambda x: norm.logpdf(1.0, x["a"], 0.5),
    ...     )
    >>> fit = {"a": np.random.default_rng(0).normal(1, 0.2**0.5, (4, 500))}
    >>> effect = azm.prior_effect(fit, "a", model=with_prior(1), neutral=with_prior(0))
    >>> round(float(effect["log_bayes_factor"]), 1)
    0.4
    """
    context, prob = Context(data, settings, model=model), resolve_prob(prob)
    if context.model is None or neutral is None:
        raise ValueError("prior_effect needs the fitted model as model=, and another as neutral=.")
    get_variable(context.draws, var_name)
    other = BoundModel(neutral, context, context.workers, context.coords, is_fitted=False)
    _check_comparable(context.model, other)
    joint = Joint(tuple(with_symmetries(context, Joint(())).members()))
    found = record_modes(context, joint, StoredDensity(context))
    shown = show(
        Result(context.result(), group=context.group), var_name, source="aligned", prob=prob
    )
    informed = shown.summary(var_name)
    effect = {"log_bayes_factor": np.nan, "error": np.nan, "pareto_k": np.nan}
    plain, shift, reason = informed * np.nan, informed["mean"] * np.nan, ""
    try:
        if not shown.verdict.reportable:
            informed = plain
            raise Declined(shown.verdict.reason)
        turning = _turning(context, found)
        ratios = _ratios(context, found, other, turning)
        log_weights, effect["pareto_k"] = smooth(np.log(ratios.weight) + ratios.log_ratio)
        effect["log_bayes_factor"], effect["error"] = _bayes_factor(
            ratios, np.exp(log_weights), effect["pareto_k"]
        )
        weight = np.bincount(ratios.rows, np.exp(log_weights), len(shown.weight))
        plain, shift = _compared(shown, var_name, weight, turning)
    except Declined as declined:
        warn(reason := f"The prior's effect was not estimated: {declined}.")
    both = xr.concat([informed[STATISTICS], plain[STATISTICS]], "prior")
    both = both.assign(effect | {"shift": shift}).assign_coords(prior=["informed", "neutral"])
    return both.assign_attrs(
        var_name=var_name, interval=str(shown.interval), prob=prob, reason=reason
    )


def _check_comparable(informed: BoundModel, neutral: BoundModel) -> None:
    first, second = informed.density, neutral.density
    if odd := sorted({*first.free} ^ {*second.free}):
        raise ValueError(
            f"Only one of the two models has {listing(odd)}. Keep the same free variables in the "
            "neutral model, with their priors, even if nothing there depends on them."
        )
    if odd := [n for n in first.free if repr(first.support[n]) != repr(second.support[n])]:
        raise ValueError(
            f"The two models give {listing(odd)} different supports, so the draws of one cannot "
            f"stand for the other. {REFIT}."
        )
    if not all("prior" in each.source.terms for each in (first, second)):
        raise ValueError("prior_effect needs each model's prior apart: give Model(log_prior=...).")
    point = informed.probe.point
    if first.has_likelihood and second.has_likelihood:
        heights = first.log_likelihood(point), second.log_likelihood(point)
        if not np.allclose(*heights, RELATIVE_ROUND_OFF, ABSOLUTE_ROUND_OFF):
            raise ValueError("The neutral model must have the same likelihood, and the same data.")
    if not np.allclose(first.log_other(point), second.log_other(point), 0, ABSOLUTE_ROUND_OFF):
        raise ValueError(
            "The two models differ in a Potential or a factor, whose normalising constant is "
            "unknown. Write that part of the prior as a distribution."
        )


def _turning(context: Context, found: WeighedModes) -> tuple[Role, Action] | None:
    """The role whose variables may rotate, even if the informed prior held them in place."""
    assert context.model is not None
    for role, action in found.subjects.actions:
        tested = context.model.test(role, action).action
        if tested and (tested.symmetry == ROTATION or as_rotation(context.model.probe, tested)):
            return role, replace(action, symmetry=ROTATION)
    return None


@serial_blas()
def _ratios(
    context: Context, found: WeighedModes, neutral: BoundModel, turning: tuple[Role, Action] | None
) -> Ratios:
    assert context.model is not None
    models, modes = (context.model, neutral), found.groups["modes"]
    if np.isnan(masses := modes["mass"].values).any():
        raise Declined(modes["mass"].attrs["reason"].rstrip("."))
    for role, action in found.subjects.actions:
        is_integrated = role == turning[0] if turning else action.is_finite(context.draws)
        tests = [model.test(role, action) for model in models]
        if not all(t.is_exact or (is_integrated and t.action) for t in tests):
            raise Declined(f"the priors cannot be integrated over the symmetry {role!r}. {REFIT}")
    constants, errors = np.transpose([log_prior_integral(context, m.density) for m in models])
    parts, variance = [], (errors**2).sum()
    for mode, mass in (
        (m, mass) for m, mass in zip(found.ranking.modes, masses, strict=True) if mass
    ):
        if mode.reason:
            raise Declined(mode.reason.rstrip("."))
        rows, weight = _orbit_weights(found, mode.rows)
        (own, first), (other, second) = (
            _log_integrals(context, found, model, turning, rows) for model in models
        )
        parts.append((rows, mass * weight, other - own + constants[0] - constants[1]))
        variance += mass * (first**2 + second**2)
    rows, weight, log_ratio = map(np.concatenate, zip(*parts, strict=True))
    means = np.array([logsumexp(ratio, b=w / w.sum()) for _, w, ratio in parts])
    doubt = modes["mass_error"].values[masses > 0] * np.expm1(
        means - logsumexp(log_ratio, b=weight)
    )
    return Ratios(rows, weight, log_ratio, float(np.sqrt(variance + (doubt**2).sum())))


def _orbit_weights(found: WeighedModes, rows: Array) -> tuple[Array, Array]:
    """Some of a mode's draws, with their weights whatever the orientation."""
    weight = np.ones(len(rows))
    if found.ranking.rotations:
        turned = found.ranking.rotations.weigh(rows)
        rows, weight = turned.used, turned.weight
    elif found.copies and (masses := found.copies.weigh(rows).masses):
        rows, weight = masses.rows, masses.by_draw
    kept = spread(np.flatnonzero(weight), MOST_DRAWS)
    return rows[kept], weight[kept] / weight[kept].sum()


def _log_integrals(
    context: Context,
    found: WeighedModes,
    model: BoundModel,
    turning: tuple[Role, Action] | None,
    rows: Array,
) -> tuple[Array, float]:
    """Of a model's prior over each draw's orbit, and the error that they share."""
    if turning:
        role, action = turning
        tested = model.test(role, dict(found.subjects.actions)[role]).action
        assert tested is not None
        rotations = Rotations(context, model, role, action, replace(tested, symmetry=ROTATION))
        integral = OrbitIntegral(rotations, rows)
        return integral.at_draws, integral.error
    if found.copies and not found.copies.obstacle:
        copies = Copies(context, model, found.ranking.finite)
        return log_mean_prior(copies.prior, rows, context.rng())
    return model.density.log_prior(model.density.point(context.draws, rows)), 0.0


def _bayes_factor(ratios: Ratios, neutral: Array, pareto_k: float) -> tuple[float, float]:
    """With its standard error, given the draws' ``neutral`` weights."""
    size, limit = effective_size(neutral), pareto_k_limit(len(neutral))
    if size < effective_size(ratios.weight) / 2:  # the k of nearly equal weights is mostly noise
        limit = min(limit, FINITE_VARIANCE)
    if pareto_k > limit or size < min(TINY_SAMPLE, len(neutral) / 2):
        raise Declined(
            "the informed prior keeps the draws from where the neutral posterior lies (Pareto k "
            f"{pareto_k:.2f}, against a limit of {limit:.2f}, and {size:.0f} draws in effect). "
            f"{REFIT}"
        )
    terms = neutral - ratios.weight
    time = autocorrelation_time(terms / np.abs(terms).max()) if np.ptp(terms) > 1e-12 else 1.0
    if (error := float(np.sqrt((terms**2).sum() * time + ratios.error**2))) > MAX_ERROR:
        raise Declined(f"its error would be {error:.2g}. {REFIT}")
    return -float(logsumexp(ratios.log_ratio, b=ratios.weight)), error


def _compared(
    shown: Shown, name: str, weight: Array, turning: tuple[Role, Action] | None
) -> tuple[xr.Dataset, xr.DataArray]:
    """The neutral summary in the mode that is shown, and the shift from it."""
    assert shown.result.modes is not None
    if effective_size(weight := weight * (shown.result.modes.label == shown.mode)) < min(
        TINY_SAMPLE, len(shown.used) / 2
    ):
        raise Declined(f"the neutral prior leaves too few draws of the heaviest mode. {REFIT}")
    draws, variable = shown.dataset, shown.dataset[name]
    if turning and name in (action := turning[1]).follows:
        loadings = np.asarray(as_table(draws[action.lead], action.dims)[1], float)
        turns = matching(loadings, ROTATION, loadings[shown.rows].mean(axis=0))
        values = action.follower(variable)(Transform.rotating(turns), np.asarray(flatten(variable)))
        values = values.reshape(draws.sizes["chain"], -1, *values.shape[1:])
        turned = labelled(values, variable, "chain", "draw", *event_dims(variable))
        shown = replace(shown, dataset=draws.assign({name: turned}))
    # Resampling would add noise to a difference that is small.
    gain, sd = shown.weight / shown.weight.sum() - weight / weight.sum(), shown.summary(name)["sd"]
    gap = sd.copy(data=np.tensordot(gain, np.asarray(flatten(shown.dataset[name]), float), 1))
    return replace(shown, weight=weight).summary(name), gap / sd.where(sd > 0)
