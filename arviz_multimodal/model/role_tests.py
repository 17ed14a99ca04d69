"""Whether a model has the symmetry that a role states."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from arviz_multimodal.action import Action
from arviz_multimodal.context import Context
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.model.binding import density_of
from arviz_multimodal.model.invariance import Probe
from arviz_multimodal.role import Role, actions_of, advice


@dataclass(frozen=True)
class RoleTest:
    """What the model says of one role."""

    # On the free variables, with any that the role reaches only through a Deterministic.
    # None if no such action is known, and then ``reason`` says why.
    action: Action | None
    is_tested: bool = False  # the likelihood was shown to keep it
    is_exact: bool = False  # and the prior too
    reason: str = ""


class BrokenSymmetry(ValueError):
    """A role changes the likelihood."""


_PROBES: WeakKeyDictionary[Context, Probe] = WeakKeyDictionary()
_TESTS: WeakKeyDictionary[Context, dict[str, RoleTest]] = WeakKeyDictionary()


def probe_of(context: Context) -> Probe | None:
    if context not in _PROBES and (density := density_of(context)):
        _PROBES[context] = Probe(density, context.draws)
    return _PROBES.get(context)


def check_roles(context: Context, joint: Role) -> None:
    """Refuse a role that changes the likelihood, and warn of one that cannot be tested."""
    if context.model is not None:
        for role, action in actions_of(joint, context.draws):
            role_test(context, role, action)


def record_tests(context: Context, joint: Role) -> None:
    """Note on the roles' alignments what the model showed, for `diagnose`."""
    for role, action in actions_of(joint, context.draws) if context.model is not None else ():
        test = role_test(context, role, action)
        for step in context.ledger.alignments(context.group):
            if test.is_tested and step.role == role.record():
                context.ledger.amend(
                    step, tested=True, copies="equal" if test.is_exact else "unequal"
                )


def role_test(context: Context, role: Role, action: Action) -> RoleTest:
    """The role's test, made once a call. The call must have a model."""
    known, key = _TESTS.setdefault(context, {}), repr(role.record())
    if key not in known:
        probe = probe_of(context)
        assert probe is not None
        known[key] = run_test(probe, role, action)
        if known[key].reason:
            warn(f"{role!r} was not tested against the model: {known[key].reason}.")
    return known[key]


def run_test(probe: Probe, role: Role, action: Action) -> RoleTest:
    free = probe.density.free
    derived = [name for name in action.follows if name not in free]
    if len(derived) == len(action.follows) and not probe.density.deterministics(probe.point):
        return _declined(derived)
    strays, change = probe.strays(action), probe.largest_change(action)
    if not (strays or change):
        return _passed(probe, action)
    others = [n for n in free if n not in (*action.follows, *action.excluded) and probe.matters(n)]
    mended = next((a for a in probe.completions(action, others) if not probe.strays(a)), None)
    if strays:  # the role is about Deterministics, so it need not name what they are made of
        return _passed(probe, mended) if mended else _declined(strays)
    if not probe.density.has_likelihood:  # the term that changed may be a prior
        return RoleTest(_on_free(probe, action))
    if mended is None and (excluded := {*action.excluded} & {*free}) and derived:
        return _declined(derived, f", and {listing(sorted(excluded))} is excluded")
    raise BrokenSymmetry(_refusal(probe, role, action, mended, change))


def _passed(probe: Probe, action: Action) -> RoleTest:
    if probe.likelihood not in probe.density.source.terms:
        return RoleTest(_on_free(probe, action))
    is_exact = not probe.largest_change(action, *probe.prior)
    return RoleTest(_on_free(probe, action), is_tested=True, is_exact=is_exact)


def _on_free(probe: Probe, action: Action) -> Action | None:
    follows = {name: way for name, way in action.follows.items() if name in probe.density.free}
    return replace(action, follows=follows) if follows else None


def _declined(names: list[str], more: str = "") -> RoleTest:
    return RoleTest(
        None,
        reason=f"its symmetry lies in {listing(names)}, which the model computes from other "
        f"variables{more}. No permutation or flip of the free variables gives it, as with "
        "stick-breaking. The draws are aligned all the same, but their copies cannot be weighed",
    )


def _refusal(probe: Probe, role: Role, action: Action, mended: Action | None, change: float) -> str:
    moved = [name for name in action.follows if name in probe.density.free]
    found = (
        f"{role!r} is no symmetry of the model: a {action.symmetry.name} of {listing(moved)} "
        f"changes the log likelihood by up to {change:.3g}."
    )
    if mended:
        fixes = [
            advice(
                role, name, way, tuple(d for d in mended.dims if d in own and d not in action.dims)
            )
            for name, way in mended.follows.items()
            if name not in action.follows and (own := probe.draws[name].dims)
        ]
        added = listing(name for name in mended.follows if name not in action.follows)
        return f"{found} It is one if {added} moves too: {'; '.join(fixes)}."
    for name in moved[1:]:
        rest = {other: way for other, way in action.follows.items() if other != name}
        if not probe.largest_change(replace(action, follows=rest)):
            return f"{found} It is one without {name!r}: leave that out of the role."
    return f"{found} No further variable mends it. suggest_roles(data, model=...) finds what does."
