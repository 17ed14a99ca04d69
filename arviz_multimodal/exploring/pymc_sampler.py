"""PyMC's own gradients and NUTS. This module imports PyMC."""

from collections.abc import Iterator
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pymc as pm
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiagAdapt

from arviz_multimodal._runtime import Array
from arviz_multimodal.exploring.sampler import (
    TARGET_ACCEPT,
    WARM_UP,
    Sampler,
    Transition,
    side_by_side,
)
from arviz_multimodal.model._support import Point
from arviz_multimodal.model.binding import Density
from arviz_multimodal.model.pymc_source import PyMCSource

UNCOMPILED = "FAST_COMPILE"  # for what runs once a draw, where compiling would take longer
METRIC_WEIGHT = 10  # draws that the first metric counts for, as in pm.sample
STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "step_size": "step_size",
    "tree_depth": "depth",
    "n_steps": "tree_size",
    "acceptance_rate": "mean_tree_accept",
}

# By a model's graphs, which are replaced when it changes, and then by its variables' shapes.
_GRADIENTS: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()


class PyMCSampler(Sampler):
    def __init__(self, density: Density, source: PyMCSource, example: Point) -> None:
        super().__init__(density)
        self._model, self._graphs = model, graphs = source.model, source.graphs
        self._variables = [model.rvs_to_values[rv] for rv in model.free_RVs]
        forward = [
            rv if transform is None else transform.forward(rv, *rv.owner.inputs)
            for rv in model.free_RVs
            for transform in [model.rvs_to_transforms[rv]]
        ]
        self._forward = graphs.compile(graphs.at_values(forward), mode=UNCOMPILED)
        self._backward = model.compile_fn(
            model.replace_rvs_by_values(model.free_RVs),
            inputs=self._variables,
            point_fn=False,
            on_unused_input="ignore",
            mode=UNCOMPILED,
        )
        first = next(graphs.rows(self._forward, density.as_modelled(example)))
        self._shapes = tuple(np.shape(values) for values in first)
        self._ends = np.cumsum([np.size(values) for values in first])[:-1]
        known = _GRADIENTS.setdefault(graphs, {})
        if self._shapes not in known:
            known[self._shapes] = model.logp_dlogp_function(
                self._variables,
                ravel_inputs=True,
                initial_point=self._values(self.positions(example)[0]),
            )
            known[self._shapes].set_extra_values({})
        self._gradient = known[self._shapes]

    def positions(self, point: Point) -> Array:
        rows = self._graphs.rows(self._forward, self.density.as_modelled(point))
        return side_by_side(map(np.stack, zip(*rows, strict=True)))

    def points(self, positions: Array) -> Point:
        rows = (self._backward(*self._values(position).values()) for position in positions)
        return self._as_point(map(np.stack, zip(*rows, strict=True)))

    def slope(self, position: Array) -> tuple[float, Array]:
        height, gradient = self._gradient([position.astype(self._gradient.dtype)])
        return float(height), np.array(gradient, float)

    def sample_prior(self, n_draws: int, rng: np.random.Generator) -> Point | None:
        try:
            draws = pm.draw(self._model.free_RVs, n_draws, random_seed=rng, mode=UNCOMPILED)
        except NotImplementedError:
            return None
        return self._as_point(draws)

    def transitions(self, start: Array, widths: Array, seed: int) -> Iterator[Transition]:
        values, rng, dtype = self._values(start), np.random.default_rng(seed), self._gradient.dtype
        step = pm.NUTS(
            self._variables,
            model=self._model,
            logp_dlogp_func=self._gradient,
            initial_point=values,
            potential=QuadPotentialDiagAdapt(
                len(start), start, widths**2, METRIC_WEIGHT, dtype=dtype, rng=rng.spawn(1)[0]
            ),
            target_accept=TARGET_ACCEPT,
            rng=rng,
        )
        for number in count():
            if number == WARM_UP:
                step.stop_tuning()
            values, (found,) = step.step(values)
            position = np.concatenate([np.ravel(values[x.name]) for x in self._variables])
            yield position, {ours: found[theirs] for ours, theirs in STATISTICS.items()}

    def _values(self, position: Array) -> dict[str, Array]:
        parts = zip(self._variables, np.split(position, self._ends), self._shapes, strict=True)
        return {x.name: part.reshape(shape).astype(x.dtype) for x, part, shape in parts}

    def _as_point(self, columns: Any) -> Point:
        names = (rv.name for rv in self._model.free_RVs)
        return self.density.as_stored(dict(zip(names, columns, strict=True)))
