"""The roles that a call takes when it is given none."""

from dataclasses import replace

import numpy as np

from arviz_multimodal.action import Action
from arviz_multimodal.context import Context
from arviz_multimodal.errors import warn
from arviz_multimodal.model.invariance import Probe
from arviz_multimodal.roles import Role
from arviz_multimodal.suggestion.suggesting import Suggestions, suggestions

SMALL_GROUP = 720  # copies, which are quick to sum over whether or not they are separate
SHALLOW = 2.0  # a dip in the log likelihood that any sampler crosses
STEADY = 1.0  # the spread of log weights up to which a chain can stand for another copy
N_ELEMENTS = 8
NONE_NEEDED = "The model confirms no symmetry that makes separate copies of a mode."


def assumed_roles(context: Context) -> Suggestions:
    """Those of `suggest_roles`, less any that would not help a model to weigh the modes."""
    found, probe = suggestions(context), context.model.probe if context.model else None
    if probe is None or not found:
        return found
    kept = [each for each in found.chosen if _helps(context, probe, each.role)]
    return replace(found, chosen=kept, if_none=NONE_NEEDED)


def _helps(context: Context, probe: Probe, role: Role) -> bool:
    action = role.action(context.draws)
    test = action and context.model and context.model.test(role, action)
    if not (test and test.action) or test.is_near:
        return True
    count = test.action.symmetry.count(test.action.size(context.draws))
    if test.is_tested or not probe.density.is_complete:
        is_scalar = all(probe.point[name].ndim == 1 for name in test.action.follows)
        return (count <= SMALL_GROUP and not is_scalar) or not _is_idle(probe, test.action)
    if count == 2:
        return False  # the chains visited both
    if not (is_steady := _is_steady(probe, test.action)):
        warn(
            f"The draws look like copies under {role!r}, but a lone log_density cannot confirm "
            "that, so only the modes that chains visited are weighed. If the likelihood has "
            "that symmetry, pass the role as a subject to weigh all its copies."
        )
    return is_steady


def _is_steady(probe: Probe, action: Action) -> bool:
    """Whether a move changes the density about equally at a chain's draws, as a prior would."""
    if probe.draws.sizes["draw"] < 2 or not action.is_finite(probe.draws):
        return False
    size, rng = action.size(probe.draws), np.random.default_rng(0)
    element, row = np.divmod(np.arange(N_ELEMENTS * probe.n_rows), probe.n_rows)
    moves, usual = action.symmetry.sample(size, N_ELEMENTS, rng).rows(element), probe.at(row)
    moved = action.mover(probe.draws)(usual, moves)
    with np.errstate(invalid="ignore"):
        ratios = probe.density.log_joint(moved) - probe.density.log_joint(usual)
        variance = ratios.reshape(-1, probe.draws.sizes["draw"]).var(axis=1, ddof=1).mean()
    return bool(variance < STEADY**2)


def _is_idle(probe: Probe, action: Action) -> bool:
    """Whether a group only maps each mode onto itself, as it does independent entries.

    No valley then lies between a draw and its copies, and aligning would only distort the mode.
    """
    if action.following("labels") or probe.likelihood not in probe.density.source.terms:
        return False
    moved, rows = probe.moved(action)
    usual = probe.at(rows)
    halfway = usual | {name: (usual[name] + moved[name]) / 2 for name in action.moved}
    here, there = (probe.density.term(probe.likelihood, point) for point in (usual, halfway))
    return bool((here - there < SHALLOW).all())
