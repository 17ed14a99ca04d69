"""Putting each mode's aligned draws in its heaviest orientation, under the prior's names."""

from dataclasses import replace

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.action import Action
from arviz_multimodal.alignment.following import moved_variables, read_spellings
from arviz_multimodal.alignment.stored import StoredAlignment, labelled_parts, stored_alignments
from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import is_sampled, with_sample_dims
from arviz_multimodal.multimodality.orientations.ranking import Ranking
from arviz_multimodal.multimodality.orientations.rotations import Rotations
from arviz_multimodal.roles import Role
from arviz_multimodal.symmetry import PERMUTATION, ROTATION, Transform


def orient(context: Context, ranking: Ranking, label: Array) -> list[Transform]:
    """For each finite symmetry, the element by which each mode's aligned draws were moved on.

    An alignment whose order the user asked for stays as it is. Unsettled draws go with mode 0.
    """
    if ranking.rotations:
        _redraw(context, ranking, ranking.rotations)
        return []
    if not ranking.finite:
        return []
    group = ranking.group
    codes = [group.identity if mode.code is None else mode.code for mode in ranking.modes]
    turns = [each.inverse() for each in group.decode(np.array(codes))]
    for position, (role, action) in reversed(list(enumerate(ranking.finite))):
        stored, turn = _stored(context, role), turns[position]
        if stored.step.is_ordered:
            turns[position] = turn.neutral()
        elif not np.allclose(turn.matrix(), np.eye(turn.size)):
            _move_on(context, stored, action, turn.rows(label.clip(0)))
    return turns


def _stored(context: Context, role: Role) -> StoredAlignment:
    alignments = stored_alignments(context.ledger, context.group)
    return next(each for each in alignments if each.step.role == role.record())


def _redraw(context: Context, ranking: Ranking, rotations: Rotations) -> None:
    """Give each aligned draw its new rotation. One that was not redrawn takes a neighbour's."""
    stored = _stored(context, rotations.role)
    before = stored.transform.matrix()
    after, loadings = before.copy(), rotations.loadings
    for mode in (each.rotations for each in ranking.modes if each.rotations):
        matrices = mode.aligning[0]
        rest = np.setdiff1d(mode.rows, mode.used)
        near = np.searchsorted(mode.used, rest).clip(max=len(mode.used) - 1)
        if len(rest):
            targets = loadings[mode.used[near]] @ matrices[near]
            after[rest] = ROTATION.match(targets.mT @ loadings[rest]).matrix()
        after[mode.used] = matrices
    _move_on(context, stored, rotations.action, Transform.rotating(before.mT @ after))
    record = context.ledger.groups[stored.step.scoped("alignment")]
    record[f"{rotations.action.name}_rotation"].attrs["redrawn"] = 1


def _move_on(context: Context, stored: StoredAlignment, action: Action, turn: Transform) -> None:
    ledger, workers, own = context.ledger, context.workers, stored.step
    outdated = (s for s in ledger.steps.values() if own.key in s.needs and not s.is_alignment)
    ledger.drop(step.key for step in outdated)

    aligned = with_sample_dims(ledger.groups[own.aligned_group])
    held = replace(action, follows={n: way for n, way in action.follows.items() if n in aligned})
    spellings = read_spellings(held, aligned, workers, stored.base)
    ledger.groups[own.aligned_group] = aligned.assign(
        moved_variables(held, aligned, turn, spellings, workers)
    )

    record = ledger.groups[own.scoped("alignment")]
    parts = action.symmetry.store(stored.transform.compose(turn))
    changed = {
        name: record[name].copy(data=values.data)
        for part, values in labelled_parts(action, parts, context.draws).items()
        if (name := f"{action.name}_{part}") in record
    }
    # Shares of presence, and what later roles store for each component, have its aligned labels.
    for variable in record.drop_vars(changed).values() if turn.keeps_values else ():
        if {*variable.dims} & {*action.dims}:
            changed[str(variable.name)] = _permuted(context, variable, action, turn)
    ledger.groups[own.scoped("alignment")] = record.assign(changed)


def _permuted(
    context: Context, variable: xr.DataArray, action: Action, turn: Transform
) -> xr.DataArray:
    """A variable without draws takes the order of the first."""
    name, by_draw = str(variable.name), variable
    if not is_sampled(variable):
        by_draw, turn = variable.expand_dims(["chain", "draw"]), turn.rows([0])
    dataset = by_draw.to_dataset()
    follower = Action(PERMUTATION, action.dims, {name: "unsigned"}).separately(
        dataset, action.within
    )
    moved = moved_variables(follower, dataset, turn, {}, context.workers)[name]
    return variable.copy(data=moved.data.reshape(variable.shape))
