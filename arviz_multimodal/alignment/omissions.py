"""Warnings about variables that were left out of a role but belong in it."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.alignment.evidence import Evidence, best_evidence
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.symmetry._transform import Transform

ALIKE = 0.9
MOVED = 0.2


def warn_of_omissions(
    draws: xr.Dataset, transform: Transform, symmetry: str, dims: Sequence[str]
) -> dict[str, str]:
    """Warn of each variable that still shows the switching along ``dims``, and give the fixes."""
    found = [best_evidence(variable, transform, symmetry, dims) for variable in draws.values()]
    candidates = [evidence for evidence in found if evidence]
    for evidence in candidates:
        if evidence.follows:
            warn(
                f"{evidence.name!r} evidently follows the same switching, but was not aligned with "
                f"it: its spread would fall by {1 - evidence.remaining:.0%}. Its summaries are "
                f"wrong until you {_fix(evidence, symmetry, dims)}."
            )
    # Draws that never switch show nothing, yet putting them in the usual order still moves them.
    untested = [evidence for evidence in candidates if not evidence.follows]
    if untested and _moves_all_draws_alike(transform):
        fixes = "; ".join(_fix(evidence, symmetry, dims) for evidence in untested[:3])
        warn(
            "These draws hardly switch, but they were moved into the standard "
            f"arrangement. They cannot show whether {listing(e.name for e in untested)} should "
            f"have moved too. Where it should, {fixes}."
        )
    return {e.name: _fix(e, symmetry, dims) for e in candidates if e.follows}


def _moves_all_draws_alike(transform: Transform) -> bool:
    mean = transform.rows(spaced_rows(len(transform.permutation), 100)).matrix().mean(axis=0)
    alike = (mean**2).sum() > ALIKE * transform.size  # an orthogonal mean would reach the size
    return bool(alike and np.abs(mean - np.eye(transform.size)).max() > MOVED)


def _fix(evidence: Evidence, symmetry: str, dims: Sequence[str]) -> str:
    if evidence.way == "labels":
        return f"pass allocation={evidence.name!r}"
    axis = [*dims, *evidence.dims]
    if symmetry == "permutation":
        return f"pass dims={axis!r}"
    listed = f"list {evidence.name!r} in {'linked' if evidence.way == 'along' else 'unsigned'}"
    return f"{listed} and pass factor_dims={axis!r}" if evidence.dims else listed
