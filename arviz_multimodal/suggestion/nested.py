"""Switching that differs by group or cluster, which shows only within each of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import xarray as xr

from arviz_multimodal._runtime import Workers
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.data.draws import event_dims, flatten, per_draw
from arviz_multimodal.role import variables_along
from arviz_multimodal.suggestion.candidates import MOST_COLUMNS, Candidate, from_parameter
from arviz_multimodal.suggestion.shapes import role_for
from arviz_multimodal.suggestion.switching import EXPLAINED

TRIED_ENTRIES = 4


def nested(draws: xr.Dataset, chosen: Sequence[Candidate], workers: Workers) -> Iterator[Candidate]:
    """For variables that the chosen roles leave unexplained, a role that each entry shows."""
    draws, done = _aligned(draws, chosen), set()
    for found in chosen:
        done |= {name for name, share in found.explained.items() if share < EXPLAINED}
    for name in map(str, draws):
        dims = event_dims(draws[name])
        if name in done or draws[name].dtype.kind != "f" or not 1 < len({*dims}) == len(dims):
            continue
        for dim in sorted(dims, key=draws.sizes.__getitem__):
            if inner := _in_each(draws, name, dim, workers):
                done |= {*inner.role.variables(draws)}
                yield inner
                break


def _aligned(draws: xr.Dataset, chosen: Sequence[Candidate]) -> xr.Dataset:
    for found in chosen:
        action = found.role.action(draws)
        if action and action.size(draws) == found.switching.transform.size:
            point = {name: flatten(draws[name]) for name in action.following("along")}
            moved = action.mover(draws)(point, found.switching.transform).items()
            draws = draws.assign({n: per_draw(x, draws, *event_dims(draws[n])) for n, x in moved})
    return draws


def _in_each(draws: xr.Dataset, name: str, dim: str, workers: Workers) -> Candidate | None:
    if not 1 < draws.sizes[dim] <= MOST_COLUMNS:
        return None
    own = draws[[n for n in variables_along(draws, [dim]) if draws[n].dims.count(dim) == 1]]
    seen = []
    for entry in spaced_rows(draws.sizes[dim], TRIED_ENTRIES):
        part = own.isel({dim: entry}, drop=True)
        actions = ((each, each.role.action(part)) for each in from_parameter(part, name, workers))
        if not (
            with_axis := [(each, action) for each, action in actions if action and action.dims]
        ):
            return None
        seen.append(max(with_axis, key=lambda pair: pair[0].strength))
    if len({action.dims[0] for _, action in seen}) > 1:
        return None
    found, action = max(seen, key=lambda pair: sum(pair[1].reach(draws)))
    note = f"Each entry of {dim!r} has a transform of its own."
    role = role_for(action.separately(draws, dim))
    return replace(found, role=role, doubts=[note, *found.doubts])
