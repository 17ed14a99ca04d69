"""Finding the modes up to the symmetry, and aligning each to a reference of its own."""

import copy

import numpy as np
import pandas as pd

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Call, Context
from arviz_multimodal.data.draws import flatten
from arviz_multimodal.multimodality._mixing import UNSETTLED, chains_lie_apart
from arviz_multimodal.multimodality.finding._runs import are_runs
from arviz_multimodal.multimodality.finding._search import Modes
from arviz_multimodal.multimodality.subjects import Subjects, chain_of_draws
from arviz_multimodal.registry import closing
from arviz_multimodal.roles import Joint
from arviz_multimodal.roles.base import actions_of

MOST_ROUNDS = 3  # after two, what still changes is a draw or so on the floor of a valley


def separate(context: Context, joint: Joint, n_modes: int | None = None) -> tuple[Subjects, Modes]:
    """The aligned subjects, and their modes.

    The first alignment has one reference, which may put the draws of one mode in several copies.
    Each part that the search finds is then aligned on its own, and copies fall together again.
    """
    subjects = Subjects(context, joint)
    if not subjects.actions or are_runs(subjects.chain):
        return subjects, subjects.find_modes(n_modes)
    found = subjects.find_modes()
    for _ in range(MOST_ROUNDS if found.label.max() else 0):
        parts = _without_gaps(found.label, subjects.chain)
        _align_each_mode(context, joint, parts)
        subjects = Subjects(context, joint, parts)
        found = subjects.find_modes()
        if _only_joins(parts, found.label):
            break
    is_as_asked = n_modes in (None, found.label.max() + 1)
    return subjects, found if is_as_asked else subjects.find_modes(n_modes)


def forget_redrawing(context: Context, joint: Joint) -> None:
    """Align again what an earlier call spread over its rotations, which would pass for modes."""
    roles = [role.record() for role in joint.members()]
    steps = [s for s in context.ledger.alignments(context.group) if s.role in roles]
    earlier = [s for s in steps if s.key not in context.calls and s.copies == "unequal"]
    if any(not action["symmetry"]["finite"] for step in earlier for action in step.actions):
        _align_each_mode(context, joint, None)


def _without_gaps(label: Array, chain: Array) -> Array:
    """Drift goes with the mode that its chain reaches, and a frozen chain with the largest."""
    settled = pd.Series(label).where(label != UNSETTLED)
    return settled.groupby(chain).bfill().fillna(0).to_numpy(np.intp)


def _only_joins(parts: Array, label: Array) -> bool:
    pairs = np.unique([parts[label != UNSETTLED], label[label != UNSETTLED]], axis=1)
    return len(np.unique(pairs[0])) == pairs.shape[1]


def _align_each_mode(context: Context, joint: Joint, modes: Array | None) -> None:
    """Run the roles' aligners again, with the options that they had."""
    calls = []
    for role, _ in actions_of(joint, context.draws):
        steps = context.ledger.alignments(context.group)
        step = next(step for step in steps if step.role == role.record())
        if not (step.key in context.calls or step.is_open):
            return
        calls.append(context.calls.get(step.key, Call(role, step.summarizer, step.options)))
    by_mode = copy.copy(context)
    by_mode.modes = modes
    for role, summarizer, options in calls:
        by_mode.apply(role, summarizer, **options)


@closing
def _align_stuck_chains(context: Context) -> None:
    """A call that only aligns does not pay for a search, unless its chains still lie apart."""
    steps = [context.ledger.steps[key] for key in context.calls if key in context.ledger.steps]
    aligning = [step for step in steps if step.is_alignment and step.actions]
    if not aligning or any(step.kind == "joint" for step in steps):
        return
    if context.draws.sizes["chain"] == 1 or are_runs(chain_of_draws(context.draws)):
        return
    aligned = context.ledger.groups[context.aligned_group]
    names = {name for step in aligning for name in step.subjects if name not in step.partitions}
    variables = [aligned[name] for name in names if name in aligned and not aligned[name].chunks]
    if any(
        chains_lie_apart(flatten(v), v.sizes["chain"]) for v in variables if v.dtype.kind == "f"
    ):
        roles = tuple(context.calls[step.key].role for step in aligning)
        if separate(context, Joint((*roles, *sorted(names))))[1].label.max():
            context.apply(Joint(roles), "modes")  # without which a table would pool them
