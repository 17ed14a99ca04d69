"""`summarize`: run every summarizer that the roles call for."""

from collections.abc import Mapping
from typing import Any, Unpack

import xarray as xr

from arviz_multimodal.context import Context, Settings
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import Names, as_names
from arviz_multimodal.data.sources import opened
from arviz_multimodal.errors import TooLargeError, check_choice, listing, warn
from arviz_multimodal.mixtures.occupied import with_allocation
from arviz_multimodal.mixtures.stacking import by_new_dim, stack_components
from arviz_multimodal.registry import summarizers_for
from arviz_multimodal.roles import Allocation, Joint, Role, defaults_for, takes_bare_labels
from arviz_multimodal.roles.base import aligns_last, complete, is_opaque, only_partitions
from arviz_multimodal.suggestion.assuming import assumed_roles
from arviz_multimodal.suggestion.suggesting import Suggestions


def summarize(
    data: Data,
    *roles: Role,
    using: Names | None = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    model: Any = None,
    **settings: Unpack[Settings],
) -> Data:
    """Add every summary that suits the roles.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset, DataArray or dict of arrays
        The fit. It is not changed.
    *roles : Allocation, Components, Loadings or any Role
        What is symmetric in the model. With none, those of `suggest_roles` are used and printed.
        If it finds none, the modes and a representative are those of the draws as they are.
        Variables such as ``mu0``, ``mu1`` that swap values are first joined, as `stack_components`
        does.
    using : list of str, optional
        The summarizers to run, in place of the defaults. `summarizers` lists them.
    options : dict of dict, optional
        Arguments by summarizer name, such as ``{"partition": {"loss": "binder"}}``.
    model : Model or pymc.Model, optional
        The model that was fitted. Each role is then tested against its likelihood, and modes and
        their copies are weighed by its density. Deterministics are computed again from the
        aligned draws. A mixture whose components are often empty gets labels, as from
        `draw_allocations`, and is summarised by its clusters.
    **settings
        ``group``, ``sample_dims``, ``coords``, ``random_seed``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    InferenceData or DataTree
        The input's groups, shared rather than copied, and the result groups.

    See Also
    --------
    table : The estimates, from the result.
    diagnose : Whether they can be reported.
    report : One page with both.
    suggest_roles : The roles that are used by default.

    Notes
    -----
    With a model, a role may be stated on Deterministics. The free variables are then solved for,
    with their Jacobian, if they are one of these:

    - ``z`` in a stored ``mean + sd * z``, entry by entry;
    - up to 500 entries of which a stored Deterministic is a linear function;
    - the factors of a cumulative product, as in a multiplicative gamma process;
    - stick fractions, or their logits or probits;
    - a Cholesky factor of a covariance or correlation matrix, packed or not;
    - logits against the last class;
    - a variable for each component, with names such as ``mu_0`` or ``mu_low``.

    Otherwise, or if the role has ``within``, it is used untested, with a warning. Its copies are
    then not weighed, and the variables that it is made of are left out of the aligned draws.

    A Potential or factor may be a prior, so beside observed variables it refuses no role. If
    nothing is observed it stands for the likelihood. With a model and no role, a symmetry with over
    720 copies is ignored if they are not separate, as with the orders of independent entries.

    Examples
    --------
    >>> fit = azm.load_example("galaxies")
    >>> out = azm.summarize(fit, azm.Components("component", allocation="z"))
    >>> out["posterior_aligned"]["mu"].mean(["chain", "draw"]).values.round()
    array([10., 21., 33.])
    """
    for role in roles:
        if not isinstance(role, Role) or isinstance(role, type):
            raise TypeError(
                f"{role!r} is not a role. Pass, as separate arguments, such roles as "
                "Allocation('z'), Components('component') or Loadings('W', 'factor', symmetry=...)."
            )
    data = opened(data)
    context = Context(data, settings, bare=takes_bare_labels(roles), model=model)
    suggested = None if roles else assumed_roles(context)
    if suggested is not None and suggested.to_stack and not context.coords:
        print(f"Variables that swap values were stacked as components: {suggested.to_stack!r}")
        for dim, families in by_new_dim(context.draws, suggested.to_stack).items():
            data = stack_components(data, families, dim, **settings)
        return summarize(data, using=using, options=options, model=model, **settings)
    if suggested is not None:
        _announce(suggested)
    roles = given = roles or tuple(suggested or ())
    if using is None and (allocated := with_allocation(context, roles, settings)):
        data, roles = allocated
        context = Context(data, settings, model=model)
    context.roles = roles
    plan = _plan(roles, context.draws, None if using is None else as_names(using))
    options = options or {}
    for name in options:
        check_choice("summarizer in options", name, [n for _, names in plan for n in names])
    if context.model:
        context.model.check(plan[-1][0])
    for role, names in plan:
        for name in names:
            try:
                context.apply(role, name, **options.get(name, {}))
            except TooLargeError as error:
                if using is not None:
                    raise
                warn(f"Carrying on without {name}. {error}")
        if using is None and role is not plan[-1][0] and is_opaque(role, context.draws):
            _align_opaque_role(context, role)
    for found in suggested.chosen if suggested else ():
        for step in context.ledger.visible():
            if step.role == complete(roles[given.index(found.role)]).record():
                context.ledger.amend(step, assumed=" ".join([found.evidence(), *found.doubts]))
    return context.result()


def _announce(found: Suggestions) -> None:
    assumed = "these are" if found else "no symmetry is"
    print(f"No roles were given, so {assumed} assumed:\n{found.evidence()}")


def _plan(
    roles: tuple[Role, ...], draws: xr.Dataset, using: tuple[str, ...] | None
) -> list[tuple[Role, list[str]]]:
    """Each role with its summarizers, in the order to run them. The last is all roles at once."""
    # Reading the variables here also means that a mistake in the last role costs no waiting.
    records = [(complete(role).record(), role.variables(draws)) for role in roles]
    given = [role for i, role in enumerate(roles) if records[i] not in records[:i]]
    joint = Joint(tuple(given))
    stated = [name for r in given if only_partitions(r, draws) for name in r.variables(draws)]
    implied = [Allocation(name) for name in joint.partitions(draws) if name not in stated]
    # Partitions come first, because other summaries follow their clusters.
    parts = sorted(
        [*given, *implied], key=lambda r: (not only_partitions(r, draws), aligns_last(r))
    )
    parts.append(joint)
    for name in using or ():
        known = [name for part in parts for name in summarizers_for(part)]
        if name not in known:
            raise ValueError(
                f"These roles have no summarizer {name!r}. They have {listing(known)}."
            )
    plan = []
    for role in parts:
        known = list(summarizers_for(role))
        defaults = defaults_for(role, draws)
        wanted = using if using is not None else defaults or known
        ordered = dict.fromkeys([*(defaults or ()), *wanted])
        plan.append((role, [name for name in ordered if name in wanted and name in known]))
    return plan


def _align_opaque_role(context: Context, role: Role) -> None:
    """Put its comparable draws among the aligned ones, unless its summarizers did."""

    def comparable(context: Context, role: Role) -> dict[str, xr.Dataset]:
        found, raw = role.comparable(context), context.draws
        same_form = [n for n in found if n in raw and found[n].sizes == raw[n].sizes]
        context.step.omits = [name for name in role.variables(raw) if name not in same_form]
        aligned = {name: found[name].transpose(*raw[name].dims) for name in same_form}
        return {context.aligned_group: xr.Dataset(aligned)}

    others = [step for step in context.ledger.alignments() if step.summarizer != "comparable"]
    if complete(role).record() not in [step.role for step in others]:
        context.record(role, "comparable", comparable, {})
