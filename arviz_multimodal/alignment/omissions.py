"""Warnings about variables that were left out of a role but belong in it."""

from collections.abc import Callable, Set

import numpy as np
import xarray as xr

from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.action import Action
from arviz_multimodal.alignment.evidence import Evidence, best_evidence
from arviz_multimodal.data.draws import by_name, flatten, is_sampler_copy
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.symmetry import Transform
from arviz_multimodal.symmetry._ways import SUM_TOLERANCE

Advice = Callable[[str, str, tuple[str, ...]], str]  # as `roles.base.advice`, for one role

ALIKE = 0.9
MOVED = 0.2


def warn_of_omissions(
    draws: xr.Dataset,
    action: Action,
    transform: Transform,
    advice: Advice,
    taken: Set[str] = frozenset(),
) -> dict[str, str]:
    """Warn of each variable that still shows the action's switching, and give the fixes.

    ``taken`` are the axes of other roles, which cannot be this one's too.
    """

    def fix(evidence: Evidence) -> str:
        return advice(evidence.name, evidence.way, evidence.dims)

    reach, transform = action.symmetry.reach(transform.size), _keeping_lengths(transform)
    found = [
        best_evidence(variable, transform, reach, action.dims, has_axis=bool(action.dims))
        for name, variable in by_name(draws).items()
        if (name != action.lead or action.takes_all) and not is_sampler_copy(name, draws)
    ]
    candidates = [evidence for evidence in found if evidence and not taken & {*evidence.dims}]
    for evidence in candidates:
        if evidence.follows:
            warn(
                f"{evidence.name!r} evidently follows the same switching, but was not aligned with "
                f"it: its spread would fall by {1 - evidence.remaining:.0%}. Its summaries are "
                f"wrong until you {fix(evidence)}."
            )
    # Draws that never switch show nothing, yet putting them in the usual order still moves them.
    untested = [evidence for evidence in candidates if not evidence.follows]
    weights = [draws[n] for n in action.follows if n in draws and _is_simplex(draws[n], action)]
    if weights or action.following("shares"):
        untested = [
            evidence
            for evidence in untested
            if evidence.way != "shares" or any(_is_part(draws[evidence.name], w) for w in weights)
        ]
    if untested and _moves_all_draws_alike(transform):
        warn(
            "These draws hardly switch, but they were moved into the standard "
            f"arrangement. They cannot show whether {listing(e.name for e in untested)} should "
            f"have moved too. Where it should, {'; '.join(map(fix, untested[:3]))}."
        )
    return {evidence.name: fix(evidence) for evidence in candidates if evidence.follows}


def _is_simplex(variable: xr.DataArray, action: Action) -> bool:
    """Whether it holds the components' weights, so that no other variable is likely to."""
    if variable.dtype.kind != "f":
        return False
    first = np.asarray(flatten(variable)[:1])
    return any(
        np.allclose(np.nansum(first, axis), 1, 0, SUM_TOLERANCE) for axis in action.axes(variable)
    )


def _is_part(variable: xr.DataArray, weights: xr.DataArray) -> bool:
    """Whether the whole weights were computed from it."""
    part, whole = (np.asarray(flatten(each)[:1]).ravel() for each in (variable, weights))
    return bool(np.isclose(part[0], whole, rtol=1e-5, atol=0).any())


def _keeping_lengths(transform: Transform) -> Transform:
    """The nearest rigid transform. One that shrinks would narrow any variable at all."""
    if transform.shift is not None:  # points keep their size on the whole
        return transform
    if transform.rotation is None:
        return Transform(transform.permutation, transform.sign)
    matrices = transform.rotation
    sample = matrices[spaced_rows(len(matrices), 20)]
    if not np.allclose(sample @ sample.mT, np.eye(transform.size)):
        left, _, right = np.linalg.svd(matrices)
        matrices = left @ right
    return Transform(transform.permutation, transform.sign, matrices)


def _moves_all_draws_alike(transform: Transform) -> bool:
    mean = transform.rows(spaced_rows(transform.n_rows, 100)).matrix().mean(axis=0)
    alike = (mean**2).sum() > ALIKE * transform.size  # an orthogonal mean would reach the size
    return bool(alike and np.abs(mean - np.eye(transform.size)).max() > MOVED)
