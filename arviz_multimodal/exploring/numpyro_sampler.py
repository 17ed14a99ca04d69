"""NumPyro's own gradients and NUTS. This module imports JAX."""

from collections.abc import Callable, Iterator
from functools import cached_property
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import distributions, handlers
from numpyro.infer import init_to_value
from numpyro.infer.hmc import hmc
from numpyro.infer.util import constrain_fn, initialize_model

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
from arviz_multimodal.model.numpyro_source import NumPyroSource, in_float64, running_the_model

FIRST_STEP = 0.25  # of the mode's widths: NumPyro's own first step could leap out of it


class NumPyroSampler(Sampler):
    def __init__(self, density: Density, source: NumPyroSource, example: Point) -> None:
        super().__init__(density)
        self._source = source
        first = {name: x[0].astype(float) for name, x in density.as_modelled(example).items()}
        with running_the_model():
            found = initialize_model(
                jax.random.key(0),
                source.run,
                init_strategy=init_to_value(values=first),
                validate_grad=False,
            )
        self._shapes = {name: found.param_info.z[name].shape for name in density.free}
        self._ends = np.cumsum([prod(shape) for shape in self._shapes.values()])
        self._potential = lambda position: found.potential_fn(self._values(position))
        self._gradient = _compiled(jax.value_and_grad(self._potential), np.zeros(self._ends[-1]))

    def positions(self, point: Point) -> Array:
        def unconstrain(values: Point) -> Point:
            trace = self._source.trace(values)
            return {
                name: distributions.biject_to(trace[name]["fn"].support).inv(value)
                for name, value in values.items()
            }

        found = self._source.batched("positions", unconstrain, self.density.as_modelled(point))
        return side_by_side(found[name] for name in self._shapes)

    def points(self, positions: Array) -> Point:
        def constrain(row: Point) -> Point:
            return constrain_fn(self._source.run, (), {}, self._values(row["position"]))

        found = self._source.batched("points", constrain, {"position": positions})
        return self.density.as_stored({name: found[name] for name in self._shapes})

    def slope(self, position: Array) -> tuple[float, Array]:
        energy, gradient = self._gradient(position)
        return -float(energy), -np.asarray(gradient)

    def sample_prior(self, n_draws: int, rng: np.random.Generator) -> Point | None:
        def draw(row: Point) -> Point:
            trace = handlers.trace(self._source.seeded(jax.random.key(row["seed"]))).get_trace()
            return {name: trace[name]["value"] for name in self._shapes}

        seeds = {"seed": rng.integers(2**31, size=n_draws)}
        try:
            return self.density.as_stored(self._source.batched("prior draws", draw, seeds))
        except NotImplementedError:
            return None

    def transitions(self, start: Array, widths: Array, seed: int) -> Iterator[Transition]:
        begin, advance = self._kernel
        state = begin(start, widths, np.int64(seed))
        while True:
            state = advance(state)
            n_steps = int(state.num_steps)
            statistics = {
                "diverging": bool(state.diverging),
                "energy": float(state.energy),
                "step_size": float(state.adapt_state.step_size),
                "tree_depth": n_steps.bit_length(),
                "n_steps": n_steps,
                "acceptance_rate": float(state.accept_prob),
            }
            yield np.asarray(state.z), statistics

    @cached_property
    def _kernel(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """One transition at a call, so that Ctrl-C is noticed between them."""
        initialise, advance = hmc(self._potential, algo="NUTS")

        def begin(start: Any, widths: Any, seed: Any) -> Any:
            return initialise(
                start,
                WARM_UP,
                step_size=FIRST_STEP,
                inverse_mass_matrix=widths**2,
                target_accept_prob=TARGET_ACCEPT,
                trajectory_length=None,
                rng_key=jax.random.key(seed),
            )

        arguments = np.zeros(self._ends[-1]), np.ones(self._ends[-1]), np.int64(0)
        first = _compiled(begin, *arguments)
        return first, _compiled(advance, first(*arguments))

    def _values(self, position: Any) -> dict[str, Any]:
        parts = zip(self._shapes.items(), jnp.split(position, self._ends[:-1]), strict=True)
        return {name: part.reshape(shape) for (name, shape), part in parts}


def _compiled(function: Callable[..., Any], *example: Any) -> Callable[..., Any]:
    with running_the_model():
        compiled = jax.jit(function).lower(*example).compile()

    def run(*arguments: Any) -> Any:
        with in_float64():
            return compiled(*arguments)

    return run
