"""New chains, in the layout of the fit and joined to it."""

from collections.abc import Callable, Iterable
from itertools import islice, permutations
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Context
from arviz_multimodal.data.containers import Data, follows_draws, read
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    event_dims,
    flatten,
    is_sampled,
    is_sampler_copy,
    with_sample_dims,
)
from arviz_multimodal.data.steps import is_result
from arviz_multimodal.data.weights import statistics_group
from arviz_multimodal.exploring.sampler import WARM_UP, Sampler, Surface
from arviz_multimodal.model._support import Point
from arviz_multimodal.model.binding import Density, spread_rows
from arviz_multimodal.model.stored_density import SAMPLER_NAMES

Sample = Callable[[Point], Data]
Chain = dict[str, Point]  # by group and variable, (draw, ...) values with dims in the fit's order

SINGLE_PRECISION = 1e-3  # how closely a recomputed Deterministic must repeat a stored one


class Runner(NamedTuple):
    """Runs chains as long as the fit's, with the user's sampler or else the library's."""

    context: Context
    surface: Surface
    sample: Sample | None

    def run(self, starts: Array, widths: Array, rng: np.random.Generator) -> list[Chain]:
        if self.sample is not None:
            chains = self._from_fit(self.sample(self.surface.points(starts)))
        else:
            chains = [self._nuts(start, widths, int(rng.integers(2**31))) for start in starts]
        chains = [chain for chain in chains if self._is_finite(chain[self.context.group])]
        for chain in chains:
            own = chain[self.context.group]
            own |= derived(self.surface.density, self.context.draws, own) | own
        return chains

    def _is_finite(self, point: Point) -> bool:
        """In the fit's own precision. A chain can run off where the posterior is improper."""
        draws, free = self.context.draws, self.surface.density.free
        return all(np.isfinite(point[name].astype(draws[name].dtype)).all() for name in free)

    def _nuts(self, start: Array, widths: Array, seed: int) -> Chain:
        context, surface = self.context, self.surface
        assert isinstance(surface, Sampler)
        length = WARM_UP + context.draws.sizes["draw"]
        steps = islice(surface.transitions(start, widths, seed), length)
        steps = context.workers.progress(steps, "Sampling a candidate", length)
        positions, statistics = zip(*list(steps)[WARM_UP:], strict=True)
        point = surface.points(np.array(positions))
        found = {name: np.array([row[name] for row in statistics]) for name in statistics[0]}
        found |= self._log_densities(point)
        return {context.group: point, statistics_group(context.group): found}

    def _log_densities(self, point: Point) -> Point:
        """With the sign, Jacobian and constant that the fit's sampler gave its own."""
        density, draws = self.surface.density, self.context.draws
        stats = self.context.sampled(statistics_group(self.context.group)) or xr.Dataset()

        def forms(point: Point) -> Array:
            joint, jacobian = density.log_joint(point), density.term("jacobian", point)
            return np.array([joint + jacobian, joint, -joint - jacobian, -joint])

        found, rows = {}, spread_rows(draws)
        for name in (n for n in SAMPLER_NAMES if n in stats and stats[n].ndim == 2):
            gaps = np.asarray(flatten(stats[name]))[rows] - forms(density.point(draws, rows))
            offsets = np.median(gaps, axis=1)
            form = np.median(np.abs(gaps - offsets[:, None]), axis=1).argmin()
            found[name] = forms(point)[form] + offsets[form]
        return found

    def _from_fit(self, fit: Data) -> list[Chain]:
        context, length = self.context, self.context.draws.sizes["draw"]
        groups = read(fit, context.group, join=False).groups
        new = with_sample_dims(groups[context.group])
        if new.sizes["draw"] < length:
            raise ValueError(
                f"sample returned chains of {new.sizes['draw']} draws, and the fit's have "
                f"{length}. Make them at least as long."
            )
        found = {
            name: _laid_out(with_sample_dims(groups[name]), old)
            for name, old in _per_draw_groups(context).items()
            if name in groups and "draw" in groups[name].dims
        }
        for name in self.surface.density.free:
            if name not in found[context.group]:
                raise ValueError(
                    f"sample must return a fit that has {name!r}, with the shape and labels that "
                    "it has in the draws."
                )
        return [
            {g: {n: x[chain, -length:] for n, x in found[g].items()} for g in found}
            for chain in range(new.sizes["chain"])
        ]


def _laid_out(new: xr.Dataset, old: xr.Dataset) -> Point:
    """As (chain, draw, ...), by the names of the dims where those agree and else by position."""
    found = {}
    for name in (str(n) for n in old if n in new and is_sampled(old[n]) and is_sampled(new[n])):
        variable, dims = new[name], event_dims(old[name])
        if sorted({*event_dims(variable)}) == sorted(dims):
            labels = {d: old[d].values for d in dims if d in old.indexes and d in new.indexes}
            same = {d: x for d, x in labels.items() if {*x} == {*new[d].values}}
            variable = variable.sel(same).transpose(*SAMPLE_DIMS, *dims)
        values = np.asarray(flatten(variable))
        if values.shape[1:] == tuple(old.sizes[dim] for dim in dims):
            found[name] = values.reshape(new.sizes["chain"], -1, *values.shape[1:])
    return found


def derived(density: Density, draws: xr.Dataset, point: Point) -> Point:
    """The Deterministics at the point, each in the order of axes that repeats its stored values."""
    rows, found = spread_rows(draws), {}
    if all(name in point for name in draws):
        return {}
    known = density.deterministics(density.point(draws, rows))
    for name, values in density.deterministics(point).items():
        if name not in draws or not is_sampled(draws[name]):
            continue
        stored = np.asarray(flatten(draws[name])[rows], float)
        tolerance = SINGLE_PRECISION * np.abs(stored[np.isfinite(stored)]).max(initial=0)
        for order in permutations(range(1, values.ndim)):
            again = known[name].transpose(0, *order)
            if again.shape == stored.shape and np.allclose(again, stored, 0, tolerance, True):
                found[name] = values.transpose(0, *order)
                break
    return found


def _per_draw_groups(context: Context) -> dict[str, xr.Dataset]:
    """The user's groups that hold something for each of the draws."""
    groups = context.ledger.groups
    names = (n for n in groups if follows_draws(n, context.group) and not is_result(groups[n]))
    found = {name: context.sampled(name) for name in names}
    return {name: group for name, group in found.items() if group is not None}


def with_chains(context: Context, chains: list[Chain]) -> tuple[dict[str, xr.Dataset], list[str]]:
    """The groups with these chains after their own, and what was left out as they lack it.

    Earlier results are left out too, as they are of other draws.
    """
    groups = {name: ds for name, ds in context.ledger.groups.items() if not is_result(ds)}
    labels, lacking = _chain_labels(context.draws.indexes["chain"], len(chains)), []
    for name, old in _per_draw_groups(context).items():
        shared = {*old}.intersection(*(chain.get(name, ()) for chain in chains))
        lost = [n for n in old.variables if "chain" in old[n].dims and n not in {*shared, "chain"}]
        variables = {
            n: _extended(v.variable, (chain[name][str(n)] for chain in chains))
            if n in shared
            else v.variable
            for n, v in old.items()
            if n not in lost
        }
        coords = {n: c.variable for n, c in old.coords.items() if n not in lost} | {"chain": labels}
        groups[name] = xr.Dataset(variables, coords, old.attrs)
        if not variables:
            del groups[name]
        if name != statistics_group(context.group):
            lacking += [f"{name}.{n}" for n in lost if not is_sampler_copy(n, old)]
    return groups, lacking


def _extended(old: xr.Variable, chains: Iterable[Array]) -> xr.Variable:
    axes = [old.dims.index(dim) for dim in SAMPLE_DIMS]
    new = np.moveaxis(np.array([*chains]), (0, 1), axes).astype(old.dtype)
    return xr.Variable(old.dims, np.concatenate([old.data, new], axes[0]), old.attrs)


def _chain_labels(old: pd.Index, n_new: int) -> Array:
    if old.dtype.kind in "iuf":
        return np.r_[old, old.max() + 1 + np.arange(n_new)]
    names = [*map(str, old)]
    spare = (f"explored {number}" for number in range(len(old) + n_new))
    return np.array([*names, *islice((name for name in spare if name not in names), n_new)])
