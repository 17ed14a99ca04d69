"""`suggest_roles`: choose among the candidates, and say why."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import xarray as xr

from arviz_multimodal._runtime import Workers
from arviz_multimodal.context import Context, Settings
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import n_samples
from arviz_multimodal.model.invariance import Choice, Probe, extended
from arviz_multimodal.model.role_tests import BrokenSymmetry, run_test
from arviz_multimodal.roles import Role
from arviz_multimodal.suggestion.candidates import (
    Candidate,
    candidates,
    looks_like_scores,
    numbered_families,
    thinned,
)
from arviz_multimodal.suggestion.from_model import Tested, find_symmetries
from arviz_multimodal.suggestion.nested import nested
from arviz_multimodal.suggestion.proposals import Proposal, shown_proposals, tested_proposals
from arviz_multimodal.suggestion.shapes import role_for
from arviz_multimodal.suggestion.sparse import sparse_mixtures

LEAST_DRAWS = 40
DECISIVE = 1.25  # how many times stronger than a rival's the evidence must be
NOTHING_FOUND = (
    "The draws show no clear switching. Chains that all kept one labelling, and components that "
    "overlap, leave no evidence: if the model has a symmetry, state it with Allocation, "
    "Components or Loadings, or pass model=."
)
NOTHING_PASSED = (
    "No order, sign or rotation that was tried keeps the model's likelihood and its constraints, "
    "and the draws show no switching that the model allows."
)


Found = Candidate | Proposal | Tested


class Suggestions(Sequence[Role]):
    """Proposed roles. It prints with their evidence, any open questions, and code to paste."""

    def __init__(
        self,
        chosen: Sequence[Found],
        questions: list[str],
        to_stack: Mapping[str, list[str]] | None = None,
        if_none: str = NOTHING_FOUND,
    ) -> None:
        self.chosen, self.questions, self.to_stack = chosen, questions, to_stack
        self.if_none = if_none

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

    Without one, a variable is proposed when one transform per draw clearly brings its draws
    together, and others join it when that same transform does so for them. The size or name of
    an axis is never evidence. Read such a proposal: draws cannot show a symmetry that the sampler
    never crossed, nor tell an exact symmetry from an approximate one.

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
        It prints with the evidence and code to paste. Where rival roles explain the draws about
        equally well, neither is in the sequence, and ``questions`` lists the choice.

    Examples
    --------
    >>> list(azm.suggest_roles(azm.load_example("galaxies")))
    [Components('component', allocation='z')]
    """
    return suggestions(Context(data, settings, model=model))


def suggestions(context: Context) -> Suggestions:
    sample, probe = thinned(context.draws), context.model.probe if context.model else None
    shown = _from_draws(context, sample)
    if probe is None:
        return shown
    tested = find_symmetries(probe, sample)
    chosen: list[Found] = [*tested]
    for candidate in shown.chosen:
        names = {*candidate.role.variables(probe.draws)}
        if same := [found for found in tested if names & {*found.action.follows}]:
            _adopt_followers(probe, same[0], candidate.role)
        elif _may_hold(probe, candidate):
            chosen.append(candidate)
    for proposal in tested_proposals(probe, sample):
        chosen = _with_proposal(chosen, proposal, sample)
    is_settled = probe.density.has_likelihood or tested
    questions = shown.questions if shown.to_stack or not is_settled else []
    return Suggestions(chosen, questions, if_none=NOTHING_PASSED if is_settled else NOTHING_FOUND)


def _adopt_followers(probe: Probe, found: Tested, shown: Role) -> None:
    """Add what the model knows nothing of but the draws show to follow, such as drawn labels."""
    known = {*probe.density.free, *probe.density.deterministics(probe.point)}
    action, size = shown.action(probe.draws), found.action.size(probe.draws)
    if action and action.size(probe.draws) == size:
        choices = {
            name: Choice(way, tuple(d for d in action.dims if d in probe.draws[name].dims))
            for name, way in action.follows.items()
            if name not in known
        }
        found.action = extended(found.action, choices)
        found.role = role_for(found.action)


def _may_hold(probe: Probe, candidate: Found) -> bool:
    """Whether the model leaves standing what the draws suggest."""
    try:
        if action := candidate.role.action(probe.draws):
            test = run_test(probe, candidate.role, action)
            candidate.doubts += [f"Not tested: {test.reason}."] if test.reason else []
    except BrokenSymmetry:
        return False
    return True


def _from_draws(context: Context, draws: xr.Dataset) -> Suggestions:
    if n_samples(context.draws) < LEAST_DRAWS:
        return Suggestions([], [f"Fewer than {LEAST_DRAWS} draws are no evidence. Give the roles."])
    if not draws:
        return Suggestions([], [])
    if families := numbered_families(draws, context.workers):
        question = (
            "Variables swap values with each other, like components. If they are, stack them "
            f"first:\n    data = azm.stack_components(data, {families!r})"
        )
        return Suggestions([], [question], families)
    plain, questions = _strongest(draws, context.workers)
    for sparse in sparse_mixtures(draws, context.workers):
        names = {*sparse.role.variables(draws)}
        others = [found for found in plain if not names & {*found.role.variables(draws)}]
        if not any(found.role.action(draws) for found in plain if found not in others):
            plain = [*others, sparse]
    chosen: list[Found] = [*plain, *([] if questions else nested(draws, plain, context.workers))]
    for proposal in shown_proposals(draws, context.workers):
        chosen = _with_proposal(chosen, proposal, draws)
    return Suggestions(chosen, questions)


def _strongest(draws: xr.Dataset, workers: Workers) -> tuple[list[Candidate], list[str]]:
    """One of each set of candidates that share variables or, where they tie, a question."""
    remaining = sorted(candidates(draws, workers), key=lambda found: -found.strength)
    chosen, questions = [], []
    while remaining:
        claimed = {*remaining[0].role.variables(draws)}
        rivals = [found for found in remaining if claimed & {*found.role.variables(draws)}]
        remaining = [found for found in remaining if found not in rivals]
        close = [found for found in rivals if DECISIVE * found.strength >= rivals[0].strength]
        readings = {_reading(found): found for found in reversed(close)}
        if len(readings) > 1:
            choices = (f"    azm.{found.role!r}: {found.evidence()}" for found in readings.values())
            questions.append("\n".join(["Which of these does the model have?", *choices]))
        elif _reading(rivals[0]) != "labels":
            whole = (
                found for found in close if found.explained.keys() >= rivals[0].explained.keys()
            )
            chosen.append(min(whole, key=lambda found: _unlike_loadings(found, draws)))
        else:
            chosen.append(rivals[0])
    return chosen, questions


def _with_proposal(chosen: list[Found], proposal: Proposal, sample: xr.Dataset) -> list[Found]:
    """The proposal in place of roles on its variables, unless one of those does about as well."""

    reach, names = proposal.action.reach(sample), {*proposal.action.follows}

    def replaces(found: Found) -> bool:
        # Points whose origin the likelihood ignores are no loadings, nor are a product's terms the
        # components of a mixture, however well the prior holds them in place.
        if isinstance(found, Tested) and (reach.shifts or found.action.reach(sample).only_permutes):
            return True
        return proposal.improves_on(found.role, sample)

    rivals = [found for found in chosen if names & {*found.role.variables(sample)}]
    if reach.shifts and not reach.mixes:  # an angle wraps whatever else moves it
        rivals = [found for found in rivals if isinstance(found, Proposal)]
    if not all(map(replaces, rivals)):
        return chosen
    return [found for found in chosen if found not in rivals] + [proposal]


def _unlike_loadings(candidate: Candidate, draws: xr.Dataset) -> tuple[bool, float]:
    """Scores are less well determined than loadings."""
    return looks_like_scores(draws[candidate.lead].values), candidate.switching.remaining


def _reading(candidate: Candidate) -> object:
    """What a candidate says about the model, whichever variable it was found from."""
    size = candidate.switching.transform.size
    return "labels" if candidate.switching.symmetry.reach(size).only_permutes else size
