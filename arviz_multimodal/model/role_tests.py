"""Whether a model has the symmetry that a role states."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from arviz_multimodal._runtime import Workers
from arviz_multimodal.action import Action, Point
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.model.binding import Density, check_stored_density
from arviz_multimodal.model.definition import source_of
from arviz_multimodal.model.invariance import Probe
from arviz_multimodal.model.stored_density import Fit
from arviz_multimodal.roles.base import Role, actions_of, advice
from arviz_multimodal.symmetry._views import Involution, View

MOST_COMPLETIONS = 32  # of each kind that are checked against the Deterministics
# A change in log likelihood, as a share of its fall halfway between a draw and its copy. A fixed
# first state gives about 0.01, and exchanging a regression's slopes over 1. The draws are weighted
# by the whole density, which is right for any change, so this only decides when to refuse.
NEARLY = 0.2
POTENTIAL = "Potential or factor that holds the likelihood"


@dataclass(frozen=True)
class RoleTest:
    """What the model says of one role."""

    # On the free variables, with any that the role reaches only through a Deterministic or a view.
    # None if no such action is known, and then ``reason`` says why.
    action: Action | None
    is_tested: bool = False  # the likelihood was shown to keep it
    is_exact: bool = False  # every term that the model has keeps it
    reason: str = ""
    # What only the model can give for an aligned draw: Deterministics, and what they are made of.
    recomputed: tuple[str, ...] = ()
    stuck: tuple[str, ...] = ()  # if there is no action, what would have had to follow
    doubt: str = ""  # why it may be no symmetry, though it was not refused
    is_near: bool = False  # the likelihood changes a little, and so weighs the copies too

    @property
    def code(self) -> str:
        """Of the warning that its doubt gives."""
        return "near" if self.is_near else "potential"

    @property
    def copies(self) -> str:
        """As `Step` records it."""
        return "" if self.action is None else "equal" if self.is_exact else "unequal"


class BrokenSymmetry(ValueError):
    """A role changes the likelihood."""


class BoundModel:
    """The user's model, checked against one call's draws. It tests each role once."""

    def __init__(
        self,
        model: Any,
        fit: Fit,
        workers: Workers,
        coords: Mapping[str, Any],
        *,
        is_fitted: bool = True,
    ) -> None:
        self.density = Density(source_of(model), fit.draws, workers, coords)
        if is_fitted:
            check_stored_density(fit, self.density)
        self._draws = fit.draws
        self._tests: dict[str, RoleTest] = {}

    @cached_property
    def probe(self) -> Probe:
        return Probe(self.density, self._draws)

    def test(self, role: Role, action: Action) -> RoleTest:
        """Refuses a role that changes the likelihood, and warns of one that cannot be tested."""
        if (key := repr(role.record())) not in self._tests:
            self._tests[key] = found = run_test(self.probe, role, action)
            if found.reason:
                warn(f"{role!r} was not tested against the model: {found.reason}.")
            if found.doubt:
                warn(found.doubt, found.code)
        return self._tests[key]

    def untested(self) -> "BoundModel":
        """A copy for trying roles out, which leaves their warnings to the call that uses them."""
        other = copy(self)
        other._tests = {}
        return other

    def check(self, role: Role) -> None:
        """Test the role, or each of its members, before any work is spent on it."""
        for pair in actions_of(role, self._draws):
            self.test(*pair)


def run_test(probe: Probe, role: Role, action: Action) -> RoleTest:
    free, action = probe.density.free, _with_model(probe, action)
    derived = [name for name in action.follows if name not in free]
    if not {*action.follows} & {*free, *probe.derived.names}:
        return _declined(probe, action, derived)
    strays, change = probe.strays(action), probe.largest_change(action)
    if not (strays or change):
        return _passed(probe, action, action)
    unmended = None
    for mended in _completions(probe, action):
        # A role on Deterministics need not name what they are made of. Any other names all that
        # simply follows it, but cannot say how to solve for the rest.
        if not probe.strays(mended) and (strays or {*mended.follows} == {*action.follows}):
            return _passed(probe, mended, action)
        if not strays and not probe.strays(mended):
            unmended = mended
            break
    if strays and not change and any(probe.matters(n) for n in action.follows if n in free):
        return _passed(probe, action, action)  # what does not follow is computed again
    if strays:
        return _declined(probe, action, strays)
    # A Potential may hold a prior too, unless the role only lacks a variable to keep it exactly.
    is_potential = not probe.density.has_likelihood and "prior" in probe.density.source.terms
    if not probe.density.has_likelihood and not (is_potential and unmended):
        doubt = _blame(probe, role, action, change) if is_potential else ""
        return RoleTest(_on_free(probe, action), recomputed=(*probe.outdated(action),), doubt=doubt)
    if unmended is None and (excluded := {*action.excluded} & {*free}) and derived:
        return _declined(probe, action, derived, f", and {listing(sorted(excluded))} is excluded")
    is_open = action.reach(probe.draws).only_permutes and unmended is None
    if is_open and change < NEARLY * _valley(probe, action) and not _surplus(probe, action):
        doubt = (
            f"Under {role!r}, {_move(probe, action)} changes the log likelihood by up to "
            f"{change:.2g}, as a fixed first state does. Each labelling is weighed by the whole "
            "density, and the result is in the heaviest."
        )
        outdated = (*probe.outdated(action),)
        return RoleTest(_on_free(probe, action), recomputed=outdated, doubt=doubt, is_near=True)
    raise BrokenSymmetry(_refusal(probe, role, action, unmended, change))


def _completions(probe: Probe, action: Action) -> Iterator[Action]:
    """Wider actions that keep the likelihood, the simplest first."""
    named = (*action.follows, *action.excluded)
    others = [name for name in probe.density.free if name not in named and probe.matters(name)]
    yield from islice(probe.completions(action, others), MOST_COMPLETIONS)
    for absorbing in (False, True):
        view_sets = probe.views.combinations(action, absorbing=absorbing)
        yield from islice(probe.completions(action, others, view_sets), MOST_COMPLETIONS)


def _with_model(probe: Probe, action: Action) -> Action:
    """Let a flip's function, which may read any variable, take points of the free ones alone."""

    def complete(view: Involution, point: Point) -> Point:
        n_rows, lacking = len(point[probe.density.free[0]]), view.example.keys() - point.keys()
        found = {name: view.example[name][:1].repeat(n_rows, axis=0) for name in lacking}
        return found | probe.derived.at(point, lacking & {*probe.derived.names})

    def bound(view: View) -> View:
        if not isinstance(view, Involution):
            return view
        free = tuple(name for name in view.stored if name in probe.density.free)
        return replace(view, measured=free, complete=partial(complete, view))

    return replace(action, views=tuple(map(bound, action.views)))


def _passed(probe: Probe, action: Action, stated: Action) -> RoleTest:
    is_tested = probe.likelihood in probe.density.source.terms
    is_exact = not probe.largest_change(action, *probe.prior)
    added = [name for name in action.follows if name not in stated.follows]
    recomputed = (*added, *action.solved, *probe.outdated(action))
    return RoleTest(_on_free(probe, action), is_tested, is_exact, recomputed=recomputed)


def _on_free(probe: Probe, action: Action) -> Action | None:
    """If views give all that moves, the variables that the role names still stand for them."""
    follows = {name: way for name, way in action.follows.items() if name in probe.density.free}
    return replace(action, follows=follows) if follows else action if action.views else None


def _declined(probe: Probe, action: Action, names: list[str], more: str = "") -> RoleTest:
    parents = probe.views.parents
    made_of = {parent for name in names for parent in parents.get(name, ())} - {*action.follows}
    stuck = [name for name in probe.density.free if name in made_of]
    stuck += [name for name in parents if made_of & {*parents[name]} and name not in action.follows]
    return RoleTest(
        None,
        stuck=tuple(stuck),
        reason=f"its symmetry lies in {listing(names)}, which the model computes from other "
        f"variables{more}, and no way was found to solve for those. The draws are aligned all the "
        "same, but their copies cannot be weighed",
    )


def _refusal(probe: Probe, role: Role, action: Action, mended: Action | None, change: float) -> str:
    term = "log likelihood" if probe.density.has_likelihood else POTENTIAL
    return (
        f"{role!r} is no symmetry of the model: {_move(probe, action)} changes the {term} by up "
        f"to {change:.3g}. {_fix(probe, role, action, mended)}"
    )


def _blame(probe: Probe, role: Role, action: Action, change: float) -> str:
    return (
        f"Under {role!r}, {_move(probe, action)} changes the {POTENTIAL} by up to {change:.3g}. "
        "Unless it is a prior that does so, the role is no symmetry, and its aligned draws and "
        f"orientations mean nothing. {_fix(probe, role, action, None)}"
    )


def _move(probe: Probe, action: Action) -> str:
    moved = (name for name in action.follows if name in probe.density.free)
    return f"a {action.symmetry.name} of {listing(moved)}"


def _fix(probe: Probe, role: Role, action: Action, mended: Action | None) -> str:
    if mended:
        fixes = [
            advice(
                role, name, way, tuple(d for d in mended.dims if d in own and d not in action.dims)
            )
            for name, way in mended.follows.items()
            if name not in action.follows and (own := probe.draws[name].dims)
        ]
        added = listing(name for name in mended.follows if name not in action.follows)
        return f"It is one if {added} moves too: {'; '.join(fixes)}."
    if name := _surplus(probe, action):
        return f"It is one without {name!r}: leave that out of the role."
    return "No further variable mends it. suggest_roles(data, model=...) finds what does."


def _valley(probe: Probe, action: Action) -> float:
    """The usual fall of the log likelihood, halfway between a draw and a copy of it."""
    moved, rows = probe.moved(action)
    usual, names = probe.at(rows), {*action.moved} & {*probe.density.columns}
    falls = probe.changes(usual | {name: (usual[name] + moved[name]) / 2 for name in names}, rows)
    falls = falls[(falls > 0) & np.isfinite(falls)]
    return float(np.median(falls)) if len(falls) else 0.0


def _surplus(probe: Probe, action: Action) -> str | None:
    """A variable without which the action keeps the likelihood."""
    for name in [name for name in action.follows if name in probe.density.free][1:]:
        rest = {other: way for other, way in action.follows.items() if other != name}
        if not probe.largest_change(replace(action, follows=rest)):
            return name
    return None
