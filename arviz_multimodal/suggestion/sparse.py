"""Mixtures whose components are mostly empty, as in an overfitted mixture or a Dirichlet process.

The empty components hold prior noise, which no permutation removes. So only each draw's heaviest
components are looked at: they must be the same few things, under labels that change.
"""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal.action import Action
from arviz_multimodal.alignment.evidence import deviations
from arviz_multimodal.data.draws import event_dims, flatten
from arviz_multimodal.mixtures.classification import WEIGHT_TOLERANCE
from arviz_multimodal.role import variables_along
from arviz_multimodal.suggestion.candidates import MOST_LABELS, UNDECIDED, Candidate
from arviz_multimodal.suggestion.shapes import role_for
from arviz_multimodal.suggestion.switching import EXPLAINED, Switching, find_moving_columns


def sparse_mixtures(draws: xr.Dataset, workers: Workers) -> Iterator[Candidate]:
    for name in map(str, draws):
        weights = flatten(draws[name])
        is_vector = weights.ndim == 2 and 2 < weights.shape[1] <= MOST_LABELS
        if is_vector and weights.min() >= 0 and np.allclose(weights.sum(1), 1, 0, WEIGHT_TOLERANCE):
            yield from _weighted_by(draws, name, weights.astype(float), workers)


def _weighted_by(
    draws: xr.Dataset, name: str, weights: Array, workers: Workers
) -> Iterator[Candidate]:
    size, own = weights.shape[1], event_dims(draws[name])[0]
    tables = {
        (str(other), dim): flatten(variable, [dim]).reshape(len(weights), size, -1).mT
        for other, variable in draws.items()
        for dim in event_dims(variable)
        if variable.sizes[dim] == size and variable.dtype.kind == "f" and other != name
    }
    sticks = [other for (other, _), table in tables.items() if _are_sticks(table[:, 0], weights)]
    tables = {key: table for key, table in tables.items() if key[0] not in sticks}
    for n_heavy in _likely_numbers(weights):
        heavy = np.sort(np.argsort(-weights, axis=1)[:, :n_heavy], axis=1)
        parts = {key: np.take_along_axis(t, heavy[:, None], 2) for key, t in tables.items()}
        for (lead, axis), part in parts.items():
            found = find_moving_columns(part, heavy, draws.sizes["chain"], workers)
            if found and _remaining(found, part, tables[lead, axis]) < EXPLAINED:
                explained = {key: _remaining(found, parts[key], tables[key]) for key in tables}
                dims = [own, *(dim for (_, dim), x in explained.items() if x < UNDECIDED[0])]
                follows = {n: "along" for n in variables_along(draws, dims) if n not in sticks}
                follows |= dict.fromkeys(_labels(draws, weights)[:1], "labels")
                action = Action(found.symmetry, tuple(dims), follows, excluded=tuple(sticks))
                shown = {other: x for (other, dim), x in explained.items() if x < UNDECIDED[0]}
                note = f"Those shares are of the {n_heavy} heaviest of the {size} components."
                yield Candidate(role_for(action), lead, found, shown, [note])
                return


def _likely_numbers(weights: Array) -> range:
    """From the effective number of components, down to two, and never all."""
    effective = round(float(np.median(1 / (weights**2).sum(axis=1))))
    return range(min(max(effective, 2), weights.shape[1] - 1), max(effective - 3, 1), -1)


def _remaining(found: Switching, part: Array, whole: Array) -> float:
    """The spread of the heavy components once aligned, as a share of any component's before."""
    before = deviations(whole).sum() / whole.shape[2]
    after = deviations(found.transform.move(part, [2])).sum() / part.shape[2]
    return float(after / before) if before else 1.0


def _are_sticks(fractions: Array, weights: Array) -> bool:
    """Whether the weights come from breaking a stick at these fractions, which cannot follow."""
    broken = fractions[:, 1:] * np.cumprod(1 - fractions[:, :-1].clip(0, 1), axis=1)
    return np.allclose(np.c_[fractions[:, 0], broken][:, :-1], weights[:, :-1], 0, WEIGHT_TOLERANCE)


def _labels(draws: xr.Dataset, weights: Array) -> list[str]:
    """The variables whose labels, from 0 or 1, fall on the components that are heavy."""
    found, size = [], weights.shape[1]
    for name, variable in draws.items():
        values = flatten(variable).reshape(len(weights), -1).astype(float)
        if values.shape[1] > 1 and (values == values.round()).all():
            for base in (b for b in (0, 1) if b <= values.min() and values.max() < b + size):
                chosen = np.take_along_axis(weights, values.astype(int) - base, 1)
                if chosen.mean() > UNDECIDED[0] * (weights**2).sum(axis=1).mean():
                    found.append(str(name))
    return found
