"""The built-in role that states an action, and the roles that the draws' shapes allow."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, permutations
from typing import Any

import xarray as xr

from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import event_dims, is_sampled
from arviz_multimodal.role import variables_along
from arviz_multimodal.roles import Components, Factorization, Loadings, Positions, Role
from arviz_multimodal.roles.loadings import SYMMETRIES
from arviz_multimodal.symmetry import PERMUTATION
from arviz_multimodal.symmetry._ways import IMPLYING

MOST_PROPOSED_AXES = 10


def role_for(action: Action) -> Role:
    """`Components` for a permutation, and `Loadings` for any other transform of the columns."""
    lists: dict[str, Any] = {"within": action.within}
    if action.entry_symmetry == PERMUTATION:
        labels = next(iter(action.following("labels")), None)
        lists |= {way: action.following(way) for way in IMPLYING}
        return Components(action.dims, allocation=labels, exclude=action.excluded, **lists)
    name = next(name for name, symmetry in SYMMETRIES.items() if symmetry == action.entry_symmetry)
    lead, *linked = action.following("along")
    lists |= {"linked": linked, "unsigned": action.following("unsigned")}
    return Loadings(lead, action.dims, symmetry=name, **lists)


def possible_factorizations(draws: xr.Dataset) -> Iterator[Role]:
    """Matrices with short axes of one size: each pair, all, and all with a vector."""
    matrices, vectors = defaultdict(list), defaultdict(list)
    for name, variable in draws.items():
        dims = event_dims(variable) if is_sampled(variable) and variable.dtype.kind == "f" else []
        for dim in dims:
            size = variable.sizes[dim]
            if len(dims) == 1:
                vectors[size].append((str(name), dim))
            elif size**2 <= math.prod(variable.sizes[each] for each in dims):
                matrices[size].append((str(name), dim))
    for size, axes in matrices.items():
        groups = [*map(list, combinations(axes, 2)), *[axes] * (len(axes) > 2)]
        groups += [[*axes, weights] for weights in vectors[size] if len(axes) > 1]
        for group in groups:
            names, named = zip(*group, strict=True)
            if all(len({*draws[name].dims} & {*named}) == names.count(name) == 1 for name in names):
                for symmetry in ["scale", "linear"][: 1 + (len(names) == 2 and size > 1)]:
                    yield Factorization(names, list(dict.fromkeys(named)), symmetry=symmetry)


def possible_positions(draws: xr.Dataset) -> Iterator[Role]:
    """Each tall matrix, with the other variables along its short dim."""
    signed = [
        str(name)
        for name, v in draws.items()
        if is_sampled(v) and v.dtype.kind == "f" and (v < 0).any()
    ]
    for name in signed:
        dims = event_dims(draws[name])
        for item, axis in permutations(dims) if len({*dims}) == len(dims) == 2 else ():
            if draws.sizes[axis] <= min(MOST_PROPOSED_AXES, draws.sizes[item] - 2):
                along = {*variables_along(draws, [axis])} - {name}
                linked = [n for n in signed if n in along and draws[n].dims.count(axis) == 1]
                for scale in (False, True):
                    yield Positions(name, item, axis, linked=linked, scale=scale)
