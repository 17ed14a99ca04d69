"""`reweight`: draws as a sampler that crossed between all modes and copies would give them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.action import Action
from arviz_multimodal.context import Context, Outputs, Settings
from arviz_multimodal.data._resampling import systematic
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import flatten, is_sampled, n_samples, unflatten
from arviz_multimodal.errors import check_choice, listing, warn
from arviz_multimodal.model._support import Point
from arviz_multimodal.model.binding import Density, spread_rows
from arviz_multimodal.multimodality.known_roles import (
    stored_modes_step,
    with_symmetries,
)
from arviz_multimodal.multimodality.mode_groups import is_redrawn, record_modes
from arviz_multimodal.multimodality.orientations.copies import Copies
from arviz_multimodal.multimodality.orientations.rotations import ModeRotations, Rotations
from arviz_multimodal.multimodality.orientations.stacking import (
    pointwise_log_likelihood,
    stacking_weights,
)
from arviz_multimodal.multimodality.weighing.stored_mass import StoredDensity
from arviz_multimodal.registry import register
from arviz_multimodal.roles import Joint, Role, takes_bare_labels
from arviz_multimodal.symmetry import Transform

MEANINGS = {
    "mass": "The modes' weights are their posterior masses.",
    "stacking": "The modes' weights are stacking weights, chosen to predict left-out observations. "
    "They are not posterior masses, and these are not draws from the posterior.",
}
FEW_DRAWS = 100  # an effective size that leaves a mean uncertain by a tenth of its spread


def reweight(
    data: Data,
    *subjects: Role | str,
    model: Any = None,
    method: str = "mass",
    **settings: Unpack[Settings],
) -> Data:
    """Resample stuck chains into the draws of a sampler that crossed between modes and copies.

    Each new draw is a real one, moved into a copy of its mode and picked by its weight, so
    ``az.summary`` and ArviZ's plots are right again. Drift and frozen chains are left out.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset, DataArray or dict of arrays
        The fit. It is not changed.
    *subjects : Role or str
        As in `modes`. With none, an earlier `modes` is used, or else every variable.
    model : Model or PyMC model, optional
        If no subject is a role, the symmetries are those that `suggest_roles` finds in it. Without
        it only the modes are weighed, and each draw stays in the copy it was sampled in.
    method : {"mass", "stacking"}
        ``"mass"`` gives each mode its posterior probability. ``"stacking"`` gives the weights
        that best predict left-out observations, from the ``log_likelihood`` group. Those are
        not posterior masses: a mode of negligible probability can get half of the weight.
    **settings
        ``group``, ``sample_dims``, ``coords``, ``random_seed``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    InferenceData or DataTree
        With the groups of `modes`, and ``posterior_reweighted``, which has the posterior's
        variables and dims. Its attributes ``mode_weights`` and ``effective_size`` give the
        weights and how many of the original draws they leave in effect. Draws are shuffled and
        some repeat, so R-hat and ArviZ's effective sample size say nothing about them.

    Raises
    ------
    ValueError
        If the modes or their copies cannot be weighed. The message says why.

    See Also
    --------
    modes : Computes the masses.
    explore : Runs chains where the draws do not reach.
    resample : For weights that the sampler gave.

    Notes
    -----
    Equally probable copies are all drawn from, so a loading whose sign the prior leaves open has a
    mean of zero. A PyMC or NumPyro model's Deterministics are computed again, and any other
    variable that cannot be shown to follow the symmetry is left out, with a warning.

    The mass of a copy g, over that of the sampled copy, is the mean of p(gθ) / p(θ) over the draws.
    The visited copies are pooled by multistate bridge sampling, and the weights are Pareto
    smoothed. Up to 4,096 orientations are all weighed. Of more, a search finds the heaviest, and
    sequential Monte Carlo estimates the mass of the rest. Visited copies whose draws do not overlap
    are weighed as separate modes.

    In ``orientations``, ``n_copies`` counts the equally probable copies in each, and
    ``unlisted_mass`` is what lies beyond the visited ones and 400 others of each mode. Where
    ``pareto_k`` is over min(1 − 1 / log₁₀ S, 0.7) for S draws, a mass is rough and its error is
    widened.

    References
    ----------
    .. [1] Shirts, M. R. and Chodera, J. D. (2008). Statistically optimal analysis of samples from
       multiple equilibrium states. Journal of Chemical Physics 129, 124105.
    .. [2] Vehtari, A., Simpson, D., Gelman, A., Yao, Y. and Gabry, J. (2024). Pareto smoothed
       importance sampling. Journal of Machine Learning Research 25(72), 1–58.
    .. [3] Liu, J. S. and Sabatti, C. (2000). Generalised Gibbs sampler and multigrid Monte Carlo
       for Bayesian computation. Biometrika 87, 353–369.
    .. [4] Yao, Y., Vehtari, A. and Gelman, A. (2022). Stacking for non-mixing Bayesian
       computations: the curse and blessing of multimodal posteriors. Journal of Machine Learning
       Research 23(79), 1–45.

    Examples
    --------
    The likelihood ignores the sign of ``a``, the prior prefers it positive, and every chain is
    stuck where it is negative:

    >>> fit = {"a": np.random.default_rng(0).normal(-1, 0.05, (4, 250, 3))}
    >>> model = azm.Model(log_prior=lambda x: -((x["a"] - 0.2) ** 2).sum(axis=1) / 2)
    >>> out = azm.reweight(fit, azm.Loadings("a", None, symmetry="sign"), model=model)
    >>> round(float((out["posterior_reweighted"]["a"] > 0).mean()), 2)
    0.77
    """
    context = Context(data, settings, bare=takes_bare_labels(subjects), model=model)
    return context.run(Joint(subjects), "reweight", method=method)


@register(Joint, "reweight")
def summarize_reweight(context: Context, role: Joint, *, method: str = "mass") -> Outputs:
    check_choice("method", method, MEANINGS)
    log_likelihood = pointwise_log_likelihood(context) if method == "stacking" else None
    modes, copies, rotations = _modes(context, with_symmetries(context, role))
    label = np.asarray(flatten(modes["label"]))
    members = [np.flatnonzero(label == mode) for mode in modes["mode"].values]
    if log_likelihood is not None:
        weights = stacking_weights(log_likelihood, members)
    else:
        weights = _masses(context, modes, copies, is_turned=bool(rotations))
    rows, codes, size = _resample(
        members, weights, rotations or copies, n_samples(context.draws), context.rng()
    )
    if size < min(FEW_DRAWS, len(rows) / 2):
        warn(f"The reweighted draws are worth only {size:.0f} of the original ones. Draw more.")
    draws = context.draws
    found = {str(n): np.asarray(flatten(v)[rows]) for n, v in draws.items() if is_sampled(v)}
    if rotations:
        turn = partial(_turned, rotations, codes)
        found = _moved(found, turn, [rotations.action], rotations.prior.density, draws)
    elif copies:
        move = partial(_into_copies, copies, copies.own[rows], codes)
        found = _moved(found, move, copies.actions, copies.density, draws)
    variables = {
        name: unflatten(found[str(name)], variable) if is_sampled(variable) else variable
        for name, variable in draws.items()
        if name in found or not is_sampled(variable)
    }
    record = {"method": method, "meaning": MEANINGS[method], "mode_weights": weights.tolist()}
    return {
        f"{context.group}_reweighted": xr.Dataset(
            variables, attrs=record | {"effective_size": size}
        )
    }


def _modes(context: Context, role: Joint) -> tuple[xr.Dataset, Copies | None, Rotations | None]:
    """With no subjects and no model an earlier `modes` holds: starting afresh would forget it."""
    step = stored_modes_step(context)
    if context.density and context.density.is_complete:
        role = Joint(tuple(role.members()))  # other variables' modes must not keep their shares
    if role.subjects and not context.model and (known := context.stored(role, "modes")):
        return known["modes"], None, None
    if role.subjects or context.model or step is None:
        found = record_modes(context, role, StoredDensity(context))
        return found.groups["modes"], found.copies, found.ranking.rotations
    groups = context.ledger.outputs(step) or {}
    if "orientations" in groups or is_redrawn(groups["modes"]):
        raise ValueError("Moving draws into other copies needs the model again. Pass model=.")
    context.depend_on([step])
    return groups["modes"], None, None


def _masses(
    context: Context, modes: xr.Dataset, copies: Copies | None, *, is_turned: bool
) -> Array:
    if reason := modes["mass"].attrs.get("unweighed"):
        raise ValueError(reason)
    if modes["mass"].isnull().any():
        raise ValueError(
            f"The modes have no masses to reweight by. {modes['mass'].attrs['reason']}"
        )
    step = stored_modes_step(context)
    finite = [action["symmetry"]["finite"] for action in step.actions] if step else []
    if any(finite) and not copies:
        if modes.sizes["mode"] == 1:
            raise ValueError("There is one mode, and weighing its copies needs model=.")
        warn(
            "Only the modes are reweighted: each draw stays in the copy it was sampled in. To "
            "weigh the copies too, pass model=."
        )
    if not (all(finite) or is_turned):
        warn("A continuous symmetry has no copies to weigh, so no draw is moved along it.")
    return modes["mass"].values


def _resample(
    members: list[Array],
    weights: Array,
    copies: Copies | Rotations | None,
    size: int,
    rng: np.random.Generator,
) -> tuple[Array, Array, float]:
    """Positions of draws, the copy to move each into, and the weights' effective size."""
    counts = np.bincount(systematic(weights, size, rng), minlength=len(members))
    rows, codes, squares = [], [], 0.0
    for mode in np.flatnonzero(counts):
        weighed, count = copies and copies.weigh(members[mode]), counts[mode]
        if weighed and weighed.reason:
            raise ValueError(weighed.reason)
        if isinstance(weighed, ModeRotations):
            chosen = systematic(weighed.weight, count, rng)
            picked, placed = weighed.used[chosen], weighed.matrices[chosen]
            squares += weights[mode] ** 2 * (weighed.weight**2).sum()
        elif weighed and weighed.masses:
            picked, placed = weighed.masses.sample(count, rng)
            squares += weights[mode] ** 2 / weighed.masses.effective_size
        else:
            picked = members[mode][systematic(np.ones(len(members[mode])), count, rng)]
            placed = (
                copies.group.sample(count, rng) if isinstance(copies, Copies) else np.zeros(count)
            )
            squares += weights[mode] ** 2 / len(members[mode])
        rows.append(picked)
        codes.append(placed)
    order = rng.permutation(size)
    return np.concatenate(rows)[order], np.concatenate(codes)[order], 1 / squares


def _turned(rotations: Rotations, matrices: Array, point: Point) -> Point:
    return rotations.prior.move(point, Transform.rotating(matrices))


def _into_copies(copies: Copies, own: Array, codes: Array, point: Point) -> Point:
    return copies.place(copies.align(point, own), codes)


def _moved(
    raw: Point,
    move: Callable[[Point], Point],
    actions: Sequence[Action],
    density: Density,
    draws: xr.Dataset,
) -> Point:
    """The draws in their new copies, without variables that cannot be shown to follow."""
    known = {*density.free, *(name for action in actions for name in action.follows)}
    point = {name: values for name, values in raw.items() if name in known}
    point = move(point)
    if raw.keys() - {*density.free}:
        # A stored variable may share its name with a Deterministic, and yet have been changed.
        checked = spread_rows(draws)
        usual, derived = (
            density.deterministics(density.point(draws, checked)),
            density.deterministics(point),
        )
        point |= {
            name: derived[name]
            for name in raw.keys() & derived.keys()
            if _agree(np.asarray(flatten(draws[name])[checked]), usual[name])
        }
    if lost := [name for name in raw if name not in point]:
        warn(
            f"{listing(lost)} cannot be shown to follow the symmetry, so the reweighted draws "
            "leave it out. Compute it again from them. If it is a parameter that the symmetry "
            "leaves alone, name it in the Model's support."
        )
    return {name: values.astype(raw[name].dtype, copy=False) for name, values in point.items()}


def _agree(stored: Array, computed: Array) -> bool:
    """To within the round-off of a sampler that worked in float32."""
    if stored.shape != computed.shape:
        return False
    size = np.abs(np.nan_to_num(computed.astype(float), posinf=0, neginf=0)).max(initial=0)
    return np.allclose(stored, computed, rtol=1e-3, atol=1e-4 * size, equal_nan=True)
