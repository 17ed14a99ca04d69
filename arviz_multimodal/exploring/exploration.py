"""`explore`: the fit, with chains in the modes that it missed."""

import warnings
from typing import Any, Unpack

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array, serial_blas
from arviz_multimodal.context import Context, Settings, draws_to_edit
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import SAMPLE_DIMS
from arviz_multimodal.data.steps import stamped
from arviz_multimodal.errors import MultimodalWarning, check_count, listing, warn
from arviz_multimodal.exploring.chains import Chain, Runner, Sample, with_chains
from arviz_multimodal.exploring.search import Search
from arviz_multimodal.exploring.surfaces import surface_of
from arviz_multimodal.multimodality.known_roles import with_symmetries
from arviz_multimodal.multimodality.mode_groups import WeighedModes, record_modes
from arviz_multimodal.multimodality.weighing._bound import NEGLIGIBLE
from arviz_multimodal.multimodality.weighing.stored_mass import StoredDensity
from arviz_multimodal.roles import Joint, Role
from arviz_multimodal.roles.base import actions_of

FEWEST_DRAWS = 20  # of a chain, which give the widths that a search measures in
SETTLED = 0.9  # of a new chain's draws must be in a mode, or it drifted or froze
HELD = 0.5  # chains' worth of the fit's draws, with which a mode needs no more


def explore(
    data: Data,
    *roles: Role,
    model: Any,
    n_starts: int | None = None,
    sample: Sample | None = None,
    **settings: Unpack[Settings],
) -> Data:
    """Look for modes that no chain found, and add chains in those that have some mass.

    It climbs the model's density from many starts, discards the copies of what is known, and runs
    the model's own NUTS on each new optimum that may matter. `summarize` then weighs the modes.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset or dict of arrays
        The fit. It is not changed.
    *roles : Role
        The model's symmetries, whose copies are no new modes. By default, those that it has.
    model : Model or pymc.Model
        The model that was fitted. Its free variables must be continuous.
    n_starts : int, optional
        By default from 200 to 1,000, until starts stop finding new optima.
    sample : callable, optional
        Your own sampler, ``sample(starts) -> fit``. ``starts`` is a dict of the free variables,
        with one row for each chain to run. A model of plain functions needs it, and also
        ``Model(..., sample_prior=)``.
    **settings
        ``group``, ``sample_dims``, ``random_seed``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    InferenceData or DataTree
        The fit, with any new chains after its own. The group ``exploration`` has ``n_starts``,
        ``n_failed``, each mode's ``hits`` and ``is_new``, which chains were ``added``, and
        ``unseen``: the estimated chance that one more start finds a new mode.

    Warns
    -----
    MultimodalWarning
        If candidates were left without a chain, or the new chains lack a variable of the fit.

    See Also
    --------
    summarize : Weighs the modes afterwards.
    log_evidence : Needs every mode that has some mass.

    Notes
    -----
    Half the starts are prior draws, and the rest are known points with one part redrawn, split,
    merged or scattered. L-BFGS climbs from each, on one core. Laplace's method ranks the optima, or
    their height does beyond 300 parameters. Each that may hold 0.001 of the heaviest's mass gets
    two chains, up to 12 optima in a call. ``n_untried`` counts the candidates left without a
    settled chain, and a second call goes on with them. A new chain is dropped if it returns to a
    known optimum, does not settle, or lies in a mode of mass under 0.001.

    ``unseen`` is (modes hit once + ``n_untried`` + 1) / (starts that did not fail + 1).

    ``sample`` must return chains at least as long as the fit's. If chains are added, earlier
    results are dropped, and so is whatever the new chains lack: sampler statistics silently, and a
    group such as ``log_likelihood`` with a warning.

    References
    ----------
    .. [1] Pompe, E., Holmes, C. and Łatuszyński, K. (2020). A framework for adaptive MCMC targeting
       multimodal distributions. Annals of Statistics 48, 2930–2952.
    .. [2] Good, I. J. (1953). The population frequencies of species and the estimation of
       population parameters. Biometrika 40, 237–264.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> model = azm.Model(
    ...     log_density=lambda p: np.logaddexp(-((p["x"] + 9) ** 2) / 2, -((p["x"] - 5) ** 2) / 2),
    ...     sample_prior=lambda n, rng: {"x": rng.normal(0, 10, n)},
    ... )
    >>> def sample(starts):  # stands for a sampler, whose chains stay where they start
    ...     centre = np.where(starts["x"] > -2, 5, -9)
    ...     return {"x": rng.normal(centre[:, None], 1, (len(centre), 500))}
    >>> fit = azm.explore(sample({"x": np.ones(4)}), model=model, sample=sample)
    >>> azm.modes(fit, model=model)["modes"]["mass"].values.round(1)
    array([0.5, 0.5])
    """
    _check_arguments(roles, model, n_starts, sample)
    context = Context(data, settings, model=model)
    draws, density = draws_to_edit(context), context.density
    assert density is not None
    if draws.sizes["draw"] < FEWEST_DRAWS:
        raise ValueError(
            f"explore needs chains of at least {FEWEST_DRAWS} draws; got {draws.sizes['draw']}."
        )
    groups = dict(context.ledger.groups)
    # What the steps warn of, summarize will say of the whole fit. Far starts overflow.
    with warnings.catch_warnings(), np.errstate(all="ignore"), serial_blas():
        for category in (MultimodalWarning, RuntimeWarning):
            warnings.simplefilter("ignore", category)
        surface = surface_of(density, density.point(draws), has_sampler=sample is not None)
        joint = with_symmetries(context, Joint(roles))
        fit = _Fit(context, joint, model, settings)
        search = Search(
            Runner(context, surface, sample), joint, copies_are_weighed=fit.weighs_its_copies()
        )
        search.climb(n_starts)
        if search.n_failed == search.n_starts:
            raise ValueError(
                f"The model has no finite density and gradient at any of {search.n_starts} starts. "
                "Check its supports, and that its prior draws lie within them."
            )
        search.sample()
        kept, found, label, n_unsettled = fit.confirm(search.chains)
    if kept:
        groups, lacking = with_chains(context, kept)
        if lacking:
            warn(
                f"The new chains have no {listing(lacking)}, so the result leaves that out. "
                "Compute it again from the result."
            )
    if n_left := len(search.candidates()) + n_unsettled:
        warn(
            f"The search is incomplete: {n_left} of its candidates may have some mass, but got no "
            "chain that settled there. Call explore again on the result, with a role for any "
            "symmetry."
        )
    record = _record(search, found, label, draws.sizes["chain"], n_left)
    record.attrs = {"group": context.group, "n_chains": record.sizes["chain"]}
    return context.container.rebuild(groups | {"exploration": stamped(record, [])})


def _check_arguments(
    roles: tuple[Role, ...], model: Any, n_starts: int | None, sample: Sample | None
) -> None:
    check_count("n_starts", n_starts)
    if model is None:
        raise TypeError("explore needs the model that was fitted; got model=None.")
    if sample is not None and not callable(sample):
        raise TypeError(f"sample must be a function of the starts; got a {type(sample).__name__}.")
    for role in roles:
        if not isinstance(role, Role) or isinstance(role, type):
            raise TypeError(f"{role!r} is not a role, such as Components('component').")


class _Fit:
    """The fit with some of the new chains, as `summarize` would see it."""

    def __init__(self, context: Context, joint: Joint, model: Any, settings: Settings) -> None:
        self._context, self._joint, self._model = context, joint, model
        self._settings: Settings = settings | {
            "sample_dims": None,
            "random_seed": context.random_seed,
        }
        self._alone: WeighedModes | None = None
        assert context.model is not None
        self._unequal = [
            action
            for role, action in actions_of(joint, context.draws)
            if context.model.test(role, action).copies != "equal"
        ]

    def modes(self, chains: list[Chain]) -> WeighedModes:
        if self._alone and not chains:
            return self._alone
        name = self._context.group
        draws = with_chains(self._context, chains)[0][name] if chains else self._context.draws
        if lost := [n for n in self._joint.variables(self._context.draws) if n not in draws]:
            raise ValueError(
                f"A role names {listing(lost)}, which the new chains lack. Give explore roles "
                "without it."
            )
        context = Context(draws, self._settings, model=self._model)
        found = record_modes(context, self._joint, StoredDensity(context, None, None, None))
        self._alone = self._alone if chains else found
        return found

    def weighs_its_copies(self) -> bool:
        """Whether the prior tells copies apart, and importance sampling reaches all that matter."""
        draws = self._context.draws
        if not self._unequal or not all(action.is_finite(draws) for action in self._unequal):
            return False
        found = self.modes([])
        return bool(found.copies and found.copies.differ) and not any(
            mode.reason for mode in found.ranking.modes
        )

    def confirm(self, chains: list[Chain]) -> tuple[list[Chain], xr.Dataset, Array, int]:
        """Drop the new chains that did not settle, and those whose modes do not need them.

        It returns the rest, their modes, the mode of every draw, which is -1 in a dropped chain,
        and the number that did not settle.
        """
        n_old, n_unsettled = self._context.draws.sizes["chain"], 0
        kept = np.arange(len(chains))
        while True:
            found = self.modes([chains[number] for number in kept]).groups["modes"]
            shares = found["chain_share"].transpose("chain", "mode").values[n_old:]
            is_light = (found["mass"] + found["mass_error"] < NEGLIGIBLE) | found["negligible"]
            has_settled = shares.sum(axis=1) >= SETTLED
            # In a mode that has its chains, more matter only as other copies, or if they disagree.
            is_held = found["chain_share"].isel(chain=slice(n_old)).sum("chain") >= HELD
            is_held &= not (self._unequal or found["label"].attrs["note"])
            is_kept = has_settled & (shares[:, ~(is_light | is_held).values].sum(axis=1) > 0)
            if is_kept.all():
                break
            kept, n_unsettled = kept[is_kept], n_unsettled + int((~has_settled).sum())
        label = np.full((n_old + len(chains), found.sizes["draw"]), -1)
        label[np.r_[:n_old, n_old + kept]] = found["label"].transpose(*SAMPLE_DIMS).values
        return [chains[number] for number in kept], found, label.ravel(), n_unsettled


def _record(search: Search, modes: xr.Dataset, label: Array, n_old: int, n_left: int) -> xr.Dataset:
    hits = np.zeros(modes.sizes["mode"] + 1, int)  # the last is for starts that led to no mode
    for hill in search.hills:
        hits[-1 if hill.draw is None else label[hill.draw]] += hill.hits
    hits = hits[:-1]
    is_new = modes["chain_share"].isel(chain=slice(n_old)).sum("chain").values == 0
    # Good and Turing's estimate, with one added so that no finite search claims certainty.
    n_lone = np.sum((hits == 1) & ~modes["negligible"].values) + n_left
    variables = {
        "n_starts": search.n_starts,
        "n_failed": search.n_failed,
        "n_untried": n_left,
        "unseen": min((n_lone + 1) / (search.n_starts - search.n_failed + 1), 1.0),
        "hits": ("mode", hits),
        "is_new": ("mode", is_new),
        "added": ("chain", np.arange(modes.sizes["chain"]) >= n_old),
    }
    return xr.Dataset(variables, {dim: modes[dim].values for dim in ("mode", "chain")})
