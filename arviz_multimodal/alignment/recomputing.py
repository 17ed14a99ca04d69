"""Keeping every aligned variable true of its draw: it is computed again, or left out and named."""

from collections.abc import Collection, Sequence

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.alignment._dependence import depends_on_labels
from arviz_multimodal.alignment.stored import StoredAlignment, stored_alignments
from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import by_name, flatten, is_sampled, n_samples, unflatten
from arviz_multimodal.data.ledger import Ledger
from arviz_multimodal.data.steps import Step
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.model.role_tests import BoundModel, RoleTest
from arviz_multimodal.registry import closing
from arviz_multimodal.roles.base import actions_of

# These bound the work of the regressions.
INSPECTED_DRAWS, INSPECTED_ENTRIES, MOST_PREDICTORS = 800, 16, 100


@closing
def _keep_aligned_draws_true(context: Context) -> None:
    ledger = context.ledger
    steps = [step for step in ledger.alignments(context.group) if step.source == context.source]
    ran = [ledger.steps[key] for key in context.calls if key in ledger.steps]
    if not steps or not any(step.is_alignment or step.kind == "joint" for step in ran):
        return
    alignments = stored_alignments(ledger, context.group)
    tests = _tests(context, alignments)
    known = [*context.density.free] if context.density else []
    if context.model and len(tests) == len(steps):
        _recompute(context, context.model, alignments, tests)
        known += context.model.probe.derived.names
    aligned = ledger.groups[context.aligned_group]
    for step in steps:
        leave_out(ledger, step, [name for name in step.recomputed if name not in aligned])
    claimed = {
        name for step in steps for name in (*step.subjects, *step.overlooked, *step.recomputed)
    }
    others = [str(name) for name in aligned if name not in (*known, *claimed)]
    for stored in alignments:
        leave_out(ledger, stored.step, _dependent(context, stored, others))


def leave_out(ledger: Ledger, step: Step, names: Collection[str]) -> None:
    """Take variables that cannot follow an alignment out of the aligned draws, and say so."""
    if not names:
        return
    group = step.aligned_group
    ledger.groups[group] = ledger.groups[group].drop_vars(names, errors="ignore")
    writes = step.writes | {group: [name for name in step.writes[group] if name not in names]}
    recomputed = [name for name in step.recomputed if name not in names]
    omits = list(dict.fromkeys([*step.omits, *names]))
    ledger.amend(step, omits=omits, recomputed=recomputed, writes=writes)
    warn(
        f"{listing(names)} depends on the labels along {listing(step.axis)} and cannot follow "
        f"them, so it is left out of {group}. Compute it from the aligned draws. With model=, "
        "summarize computes the model's own variables again.",
        "left_out",
    )


def _tests(context: Context, alignments: Sequence[StoredAlignment]) -> list[RoleTest]:
    """Of the alignments whose roles this call has, if the model's variables can follow them."""
    pairs = [pair for role in context.roles for pair in actions_of(role, context.draws)]
    known = {repr(role.record()): context.model.test(role, a) for role, a in pairs if context.model}
    found = (
        known.get(repr(role.record()))
        for stored in alignments
        for role, _ in pairs
        if role.record() == stored.step.role
    )
    return [test for test in found if test and test.action]


def _recompute(
    context: Context, model: BoundModel, alignments: list[StoredAlignment], tests: list[RoleTest]
) -> None:
    raw, ledger, derived = context.draws, context.ledger, model.probe.derived
    aligned = ledger.groups[context.aligned_group]
    # One that keeps its values can still have been left out, for having the axis.
    omitted = [name for name in derived.names if name not in aligned]
    names = list(dict.fromkeys([*(name for test in tests for name in test.recomputed), *omitted]))
    if not names:
        return
    point = model.density.point(raw)
    for stored, test in zip(alignments, tests, strict=True):
        assert test.action is not None
        point = test.action.mover(raw)(point, stored.transform)
    # An aligner may do more than its transform says, as when it rescales.
    written = {name for stored in alignments for name in stored.step.subjects} - {*names}
    point |= {
        name: np.asarray(flatten(aligned[name]))
        for name in written & point.keys() & aligned.keys()
        if aligned[name].dtype.kind == "f"
    }
    point |= derived.at(point, [name for name in names if name in derived.names])
    for name in names:
        found = unflatten(point[name].astype(raw[name].dtype), raw[name]).drop_encoding()
        aligned = aligned.assign({name: found.drop_vars([*aligned.coords], errors="ignore")})
    ledger.groups[context.aligned_group] = aligned[[name for name in raw if name in aligned]]
    for stored, test in zip(alignments, tests, strict=True):
        step = stored.step
        own = [name for name in names if name in (*test.recomputed, *step.omits, *step.recomputed)]
        ledger.amend(step, recomputed=own, omits=[name for name in step.omits if name not in own])


def _dependent(context: Context, stored: StoredAlignment, names: Sequence[str]) -> list[str]:
    """Those that the draws show to have been computed from the raw labels."""
    raw, aligned = context.draws, context.ledger.groups[context.aligned_group]
    plain = {name for name, variable in by_name(aligned).items() if _is_plain(variable)}
    names = [name for name in names if name in plain]
    followers = [
        name
        for name, way in stored.action.follows.items()
        if way != "labels" and name in aligned and _is_plain(raw[name])
    ]
    if not (names and followers):
        return []
    rows = spaced_rows(n_samples(raw), INSPECTED_DRAWS)
    followers.sort(key=lambda name: raw[name].size)
    before, after = (
        np.hstack([_entries(draws[name], rows, slice(MOST_PREDICTORS)) for name in followers])
        for draws in (raw, aligned)
    )
    before, after = before[:, :MOST_PREDICTORS], after[:, :MOST_PREDICTORS]
    if np.array_equal(before, after):
        return []
    is_usual = np.zeros(len(rows), bool)
    if stored.is_finite:
        parts = stored.transform.rows(rows).parts.values()
        keys = np.hstack([part.reshape(len(rows), -1) for part in parts])
        _, kind, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        is_usual = kind.ravel() == counts.argmax()
    inspected = [
        _entries(variable, rows, spaced_rows(variable.size // n_samples(raw), INSPECTED_ENTRIES))
        for variable in by_name(raw[names]).values()
    ]
    owners = np.repeat(names, [entries.shape[1] for entries in inspected])
    with np.errstate(all="ignore"):
        depends = depends_on_labels(np.hstack(inspected), before, after, is_usual)
    return list(dict.fromkeys(owners[depends].tolist()))


def _is_plain(variable: xr.DataArray) -> bool:
    is_numeric = variable.dtype.kind in "biuf"
    return is_sampled(variable) and is_numeric and variable.size > 0 and not variable.chunks


def _entries(variable: xr.DataArray, rows: Array, columns: Array | slice) -> Array:
    values = flatten(variable)
    chosen = values.reshape(len(values), -1)[:, columns][rows].astype(float)
    return np.nan_to_num(chosen, posinf=0, neginf=0).clip(-1e150, 1e150)
