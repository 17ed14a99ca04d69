"""`suggest_roles`: choose among the candidates, and say why."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, Unpack

import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Context, Settings
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import n_samples
from arviz_multimodal.data.sources import RUN_DIMS
from arviz_multimodal.errors import noting_warnings
from arviz_multimodal.mixtures.stacking import by_new_dim
from arviz_multimodal.model.invariance import Choice, Probe, extended
from arviz_multimodal.model.role_tests import BoundModel, BrokenSymmetry, run_test
from arviz_multimodal.model.stored_density import sampler_densities
from arviz_multimodal.roles import Components, Role
from arviz_multimodal.roles.base import in_order
from arviz_multimodal.suggestion.angles import Angle, angles, off_the_seam, tested_angles
from arviz_multimodal.suggestion.candidates import (
    Candidate,
    Switched,
    candidates,
    looks_like_scores,
    nested,
    numbered_families,
    role_for,
    sparse_mixtures,
    thinned,
)
from arviz_multimodal.suggestion.from_model import Tested, find_symmetries
from arviz_multimodal.suggestion.loops import looped_variables
from arviz_multimodal.suggestion.proposals import (
    improves_on,
    shown_proposals,
    tested_proposals,
)
from arviz_multimodal.suggestion.reflections import tested_half_turns, with_reflections
from arviz_multimodal.suggestion.switching import Run

LEAST_DRAWS = 40
DECISIVE = 1.25  # how many times stronger than a rival's the evidence must be
TIED = "another role explains the draws about as well"
SWAPPING = "Variables swap values with each other, like components. If they are, stack them"
LOOPED = (
    "Tested: the likelihood is unchanged when some variables swap, so they are components. "
    "summarize stacks them itself. For any other call, with the same model, stack them"
)
NOTHING_FOUND = (
    "The draws show no clear switching. Chains that all kept one labelling, and components that "
    "overlap, leave no evidence: if the model has a symmetry, state it with Allocation, "
    "Components or Loadings"
)
NOTHING_PASSED = (
    "No order, sign or rotation that was tried keeps the model's likelihood and its constraints, "
    "and the draws show no switching that the model allows."
)


Found = Candidate | Tested
Rival = TypeVar("Rival", bound=Found)


@dataclass(eq=False, repr=False)
class Suggestions(Sequence[Role]):
    """The roles to assume. It prints with their evidence, any offers, and code to paste."""

    chosen: Sequence[Found] = ()
    offers: Sequence[Candidate] = ()  # roles in doubt, which change nothing until they are given
    remarks: Sequence[str] = ()
    to_stack: Mapping[str, list[str]] = field(default_factory=dict)
    if_none: str = f"{NOTHING_FOUND}, or pass model=."

    @property
    def questions(self) -> list[str]:
        """What only the user can settle."""
        offers = (
            f"Not assumed: azm.{each.role!r}\n    {each.evidence()}\n"
            f"    But {each.objection}. Give that role if the model has its symmetry."
            for each in self.offers
        )
        return [*self.remarks, *offers]

    def __getitem__(self, index: Any) -> Any:
        return [candidate.role for candidate in self.chosen][index]

    def __len__(self) -> int:
        return len(self.chosen)

    def evidence(self) -> str:
        lines = []
        for candidate in self.chosen:
            notes = [candidate.evidence(), *candidate.doubts]
            lines += [repr(candidate.role), *(f"    {note}" for note in notes)]
        return "\n".join([*lines, *self.questions]) or self.if_none

    def __repr__(self) -> str:
        roles = ", ".join(f"azm.{role!r}" for role in self)
        return self.evidence() + (f"\n\nout = azm.summarize(data, {roles})" if roles else "")


def suggest_roles(data: Data, *, model: Any = None, **settings: Unpack[Settings]) -> Suggestions:
    """Propose roles: the model's own symmetries, or else switching that the draws really show.

    With a model, each symmetry is tested by moving a few draws and evaluating the likelihood
    again, so it is found even if no chain ever switched.

    Without one, a variable is proposed when its draws form separate copies that agree in shape and
    log density once aligned. Others join it when the same transform brings their draws together.
    The size or name of an axis is never evidence. Draws cannot show a symmetry that the sampler
    never crossed, nor tell an exact symmetry from a nearly exact one.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset, DataArray or dict of arrays
    model : Model or pymc.Model, optional
        The model that was fitted.
    **settings
        ``group``, ``sample_dims``, ``coords``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    sequence of roles
        It prints with the evidence and code to paste. A role in doubt is not in the sequence, but
        is offered in ``questions``, as are rivals that explain the draws about equally well.

    See Also
    --------
    summarize : Uses these roles when it is given none.
    Model : What can be passed as ``model``.

    Notes
    -----
    With a model, rotations, signs and orders are tried along each axis of up to 100 entries, with
    the other variables that might have to move too. Nothing is proposed where a constraint rules
    out every copy, as for ordered means. `Positions` and `Factorization` are proposed when the
    likelihood keeps them and the prior treats all of a variable's entries alike. A mixture of
    latent effects is found when the whole density keeps it.

    Without a model, two copies are told apart from about 5.4 standard deviations. Copies that
    differ by about 0.7 standard deviations in place, or 2 to 1 in width, are only offered. Labels
    need five items to a cluster, and an axis may have up to 50 entries, in at least 40 draws.
    `Positions` and `Factorization` are assumed only where the axes or the terms also switch.
    Loadings that could rotate get ``"sign"`` if the chains only happened to flip.

    Examples
    --------
    >>> list(azm.suggest_roles(azm.load_example("galaxies")))
    [Components('component', allocation='z')]
    """
    return suggestions(Context(data, settings, model=model))


def suggestions(context: Context) -> Suggestions:
    sample, run = thinned(context.draws, context.workers, _stored_density(context))
    shown = _from_draws(context.draws, sample, run)
    if not context.model and (stated := _axis_of_runs(context.draws, shown)):
        return Suggestions([*shown.chosen, stated])
    if context.model is None:
        return shown
    return _usable(context.model, _with_model(context.model.probe, shown, context.draws, sample))


def _usable(model: BoundModel, found: Suggestions) -> Suggestions:
    """Without the roles that `summarize` would refuse, as a trial on the probe's draws shows."""
    chosen: list[Found] = []
    remarks, model = [*found.remarks], model.untested()
    for each in found.chosen:
        trial = Context(model.probe.draws, {"n_jobs": 1, "progressbar": False})
        trial.model, trial.density = model, model.density
        trial.roles = tuple(other.role for other in (*chosen, each))
        try:
            with noting_warnings({}, hold=True):
                for role in in_order(trial.roles):
                    if role.action(trial.draws):
                        model.check(role)
                        trial.results(role, role.aligner)
        except ValueError as error:
            remarks.append(f"Not usable: {each.role!r}. {error}")
        else:
            chosen.append(each)
    return replace(found, chosen=chosen, remarks=remarks)


class _Runs(Candidate):
    def evidence(self) -> str:
        return self.finding


def _axis_of_runs(draws: xr.Dataset, shown: Suggestions) -> Candidate | None:
    """Whoever joins separate runs names the axis whose order is each run's own."""
    dims = json.loads(draws.attrs.get(RUN_DIMS, "[]"))
    if not dims or not {*dims} <= {*draws.dims}:
        return None
    role = Components(dims)
    if any({*role.variables(draws)} & {*other.variables(draws)} for other in shown):
        return None
    return _Runs(role, "These are separate runs, each with its own order of components.", {})


def _stored_density(context: Context) -> Array | None:
    """Negated or not, it is the same in two copies."""
    whole = (d for d in sampler_densities(context) if len(d.usable_rows) == len(d.values))
    return next((density.values for density in whole), None)


def _from_draws(draws: xr.Dataset, sample: xr.Dataset, run: Run) -> Suggestions:
    if (dims := json.loads(draws.attrs.get(RUN_DIMS, "[]"))) and {*dims} <= {*draws.dims}:
        finding = "These are separate runs, each with its own order of the components."
        return Suggestions([Candidate(Components(dims), finding, {})])
    if n_samples(draws) < LEAST_DRAWS:
        return Suggestions(remarks=[f"Fewer than {LEAST_DRAWS} draws are no evidence of a role."])
    if not sample:
        return Suggestions()
    if families := numbered_families(sample, run):
        return Suggestions(remarks=[_how_to_stack(draws, families, SWAPPING)], to_stack=families)
    wrapping = list(angles(draws))
    radians = [n for each in wrapping if not each.objection for n in each.role.variables(draws)]
    sample = sample.assign({name: off_the_seam(sample[name]) for name in radians if name in sample})
    found = list(candidates(sample, run))
    plain, ties = _strongest([each for each in found if not each.objection], sample)
    for sparse in sparse_mixtures(sample, run):
        rivals = _sharing(sparse, plain, sample)
        if all(_is_fuller(sparse.role, rival.role, sample) for rival in rivals):
            plain = [*(each for each in plain if each not in rivals), sparse]
    chosen: list[Found] = [*plain, *([] if ties else nested(sample, plain, run))]
    proposals = list(shown_proposals(sample, run))
    for proposal in (each for each in proposals if not each.objection):
        chosen = _with_proposal(chosen, proposal, sample)
    offers: list[Candidate] = [each for each in ties if not _sharing(each, chosen, sample)]
    for each in sorted([*found, *proposals], key=lambda each: -each.strength):
        if each.objection and not _sharing(each, [*chosen, *offers], sample):
            offers.append(each)
    for angle in wrapping:
        (offers if angle.objection else chosen).append(angle)
    return Suggestions(chosen, offers)


def _with_model(
    probe: Probe, shown: Suggestions, draws: xr.Dataset, sample: xr.Dataset
) -> Suggestions:
    """The model's own symmetries, and its verdict on what the draws suggest besides."""
    tested = find_symmetries(probe, sample)
    if looped := looped_variables(probe, {name for each in tested for name in each.action.moved}):
        return Suggestions(remarks=[_how_to_stack(draws, looped, LOOPED)], to_stack=looped)
    chosen: list[Found] = [*tested]
    offers: list[Candidate] = []
    for each in [*shown.chosen, *shown.offers]:
        assert isinstance(each, Candidate)
        if not isinstance(each, Angle) and (same := _sharing(each, tested, probe.draws)):
            _adopt_followers(probe, same[0], each.role)
        elif each.objection and not isinstance(each, Angle) and _sharing(each, chosen, probe.draws):
            continue  # the model has confirmed a rival
        elif judged := _judged(probe, each):
            (offers if judged.objection else chosen).append(judged)
    is_testable = probe.likelihood in probe.density.source.terms
    for angle in tested_angles(probe, draws) if is_testable else ():
        if not _sharing(angle, [each for each in chosen if isinstance(each, Angle)], probe.draws):
            chosen.append(angle)
    for proposal in tested_proposals(probe, sample, (each.action for each in tested)):
        chosen = _with_proposal(chosen, proposal, sample)
    if is_testable:
        others = (each for each in chosen if not isinstance(each, Angle))
        taken = {name for each in others for name in _moved(each, probe.draws)}
        chosen = [*tested_half_turns(probe, sample, taken), *chosen]
        chosen = with_reflections(probe, sample, {c: _moved(c, probe.draws) for c in chosen})
    offers = [each for each in offers if not _sharing(each, chosen, probe.draws)]
    is_settled = probe.density.has_likelihood or tested
    remarks = () if is_settled else shown.remarks
    if_none = NOTHING_PASSED if is_settled else f"{NOTHING_FOUND}."
    return Suggestions(chosen, offers, remarks, if_none=if_none)


def _judged(probe: Probe, candidate: Candidate) -> Candidate | None:
    """None if the model refutes it, and free of any objection if the model confirms it."""
    if not (action := candidate.role.action(probe.draws)):
        return candidate
    try:
        test = run_test(probe, candidate.role, action)
    except BrokenSymmetry:
        return None
    if test.reason:
        return replace(candidate, doubts=[*candidate.doubts, f"Not tested: {test.reason}."])
    if test.is_near and isinstance(candidate, Switched):
        doubts = [*candidate.doubts, "The model's likelihood nearly keeps it."]
        return replace(candidate, doubts=doubts, objection="")
    # The likelihood keeps any change to what it ignores, and many a shift that the prior rules out.
    is_seen = test.action and any(map(probe.matters, test.action.follows))
    if test.is_tested and is_seen and isinstance(candidate, Angle | Switched):
        finding = f"Tested: the likelihood is unchanged. {candidate.finding}"
        return replace(candidate, finding=finding, objection="")
    return candidate


def _adopt_followers(probe: Probe, found: Tested, shown: Role) -> None:
    """Add what the model knows nothing of but the draws show to follow, such as drawn labels."""
    known = {*probe.density.free, *probe.density.deterministics(probe.point)}
    try:
        action, size = shown.action(probe.draws), found.action.size(probe.draws)
    except ValueError:  # a chance pattern in one variable, which does not fit the others
        return
    if action and action.size(probe.draws) == size:
        choices = {
            name: Choice(way, tuple(d for d in action.dims if d in probe.draws[name].dims))
            for name, way in action.follows.items()
            if name not in known
        }
        found.action = extended(found.action, choices)
        found.role = role_for(found.action, probe.draws)


def _how_to_stack(draws: xr.Dataset, families: Mapping[str, list[str]], finding: str) -> str:
    calls = (
        f"{own!r}" + f", {dim!r}" * (dim != "component")
        for dim, own in by_new_dim(draws, families).items()
    )
    return f"{finding} first:" + "".join(
        f"\n    data = azm.stack_components(data, {c})" for c in calls
    )


def _moved(found: Found, draws: xr.Dataset) -> set[str]:
    recomputed = found.recomputed if isinstance(found, Tested) else []
    return {*found.role.variables(draws), *recomputed}


def _sharing(one: Found, others: Sequence[Rival], draws: xr.Dataset) -> list[Rival]:
    own = _moved(one, draws)
    return [other for other in others if own & _moved(other, draws)]


def _strongest(found: list[Switched], draws: xr.Dataset) -> tuple[list[Switched], list[Switched]]:
    """One of each set of candidates that share variables, and apart from them those that tie."""
    remaining = sorted(found, key=lambda each: -each.strength)
    chosen, ties = [], []
    while remaining:
        best, rivals = remaining[0], _sharing(remaining[0], remaining, draws)
        remaining = [each for each in remaining if each not in rivals]
        close = [each for each in rivals if DECISIVE * each.strength >= best.strength]
        readings = {_reading(each): each for each in reversed(close)}
        if len(readings) > 1:
            ties += [replace(each, objection=TIED) for each in readings.values()]
        elif _reading(best) != "labels":
            whole = (each for each in close if each.explained.keys() >= best.explained.keys())
            chosen.append(min(whole, key=lambda each: _unlike_loadings(each, draws)))
        else:
            chosen.append(best)
    return chosen, ties


def _is_fuller(role: Role, other: Role, draws: xr.Dataset) -> bool:
    """Whether a role accounts for all that another moves, and moves or excludes something more."""
    own, rival = role.action(draws), other.action(draws)
    if not (own and rival):
        return rival is None
    known = {*own.follows, *own.excluded}
    return known >= {*rival.follows} and own.follows.keys() != rival.follows.keys()


def _with_proposal(chosen: list[Found], proposal: Candidate, sample: xr.Dataset) -> list[Found]:
    """The proposal in place of roles on its variables, unless one of those does about as well."""

    def replaces(found: Found) -> bool:
        # Points whose origin the likelihood ignores are no loadings, nor are a product's terms the
        # components of a mixture, however well the prior holds them in place.
        is_points = proposal.role.kind == "positions"
        if isinstance(found, Tested) and (is_points or found.role.kind == "components"):
            return True
        return improves_on(proposal, found.role, sample)

    rivals = _sharing(proposal, chosen, sample)
    if not all(map(replaces, rivals)):
        return chosen
    return [found for found in chosen if found not in rivals] + [proposal]


def _unlike_loadings(candidate: Switched, draws: xr.Dataset) -> tuple[bool, float]:
    """Scores are less well determined than loadings."""
    return looks_like_scores(draws[candidate.lead].values), candidate.switching.remaining


def _reading(candidate: Switched) -> object:
    """What a candidate says about the model, whichever variable it was found from."""
    size = candidate.switching.transform.size
    return "labels" if candidate.switching.symmetry.reach(size).only_permutes else size
