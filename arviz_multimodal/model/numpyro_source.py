"""A NumPyro model as batched functions of the stored values. This module imports JAX."""

import copy
import gc
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import distributions, handlers
from numpyro.distributions import constraints
from numpyro.infer import init_to_uniform
from numpyro.infer.util import compute_log_probs, log_density, potential_energy
from numpyro.ops.provenance import eval_provenance
from numpyro.primitives import Messenger

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal.errors import listing
from arviz_multimodal.model._components import by_label
from arviz_multimodal.model._source import (
    BY_HAND,
    IMPROPER,
    RANDOM,
    FreeVariable,
    Source,
    Term,
    Unnormalised,
)
from arviz_multimodal.model._support import Point, Shape, SupportLike, between, tied_support

Site = dict[str, Any]

COMPILED_ROWS = 64  # every batch is padded to this, because JAX compiles again for each size
MIXTURE = "component_log_probs"  # the method that each of NumPyro's mixtures has
SIDES = ("lower_bound", "upper_bound")


def in_float64() -> Any:
    """In float32 a log likelihood's round-off would hide a small asymmetry."""
    return (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True)


@contextmanager
def running_the_model() -> Iterator[None]:
    """In float64, without meeting or leaving behind arrays that JAX converted in another precision.

    JAX reuses its conversion of a NumPy array, such as a model's global data, for as long as any
    cached trace holds that, and then fails on the mismatch.
    """

    def forget() -> None:
        if not jax.config.jax_enable_x64:
            jax.clear_caches()
            gc.collect()

    forget()
    try:
        with in_float64():
            yield
    finally:
        forget()


class NumPyroSource(Source):
    def __init__(self, fn: Callable[..., Any], args: Any, kwargs: Mapping[str, Any]) -> None:
        self._model = _AllData(partial(fn, *_widened(args), **_widened(kwargs)))
        self._compiled: dict[Any, Any] = {}

    def _start(self, seed: int) -> dict[str, Site]:
        """A trace at a random point, as a sampler begins with."""
        seeded = handlers.seed(self._model, seed)
        return handlers.trace(handlers.substitute(seeded, None, init_to_uniform)).get_trace()

    @cached_property
    def _first(self) -> dict[str, Site]:
        with running_the_model():
            first = self._start(0)
            if _parameters(first):
                self._check_parameters(first, self._start(1))
        return first

    def _check_parameters(self, first: dict[str, Site], second: dict[str, Site]) -> None:
        """A sampler keeps each `numpyro.param` where it started, and does not store it."""
        values = {name: site["value"] for name, site in _samples(first).items()}
        one, other = (
            log_density(self._with_parameters(trace), (), {}, values)[0]
            for trace in (first, second)
        )
        if not np.array_equal(one, other, equal_nan=True):
            cause = "a numpyro.param that starts at random: set it with handlers.substitute"
            raise ValueError(RANDOM.format(cause))

    def _with_parameters(self, trace: dict[str, Site], seed: Any = 0) -> Callable[[], Any]:
        model = _DefaultKey(handlers.substitute(self._model, _parameters(trace)))
        return handlers.seed(model, seed)

    def seeded(self, key: Any) -> Callable[[], Any]:
        """The model, which draws from its prior with this key."""
        return self._with_parameters(self._first, key)

    @property
    def run(self) -> Callable[[], Any]:
        return self._with_parameters(self._first)

    @cached_property
    def sites(self) -> dict[str, Site]:
        return _samples(self._first)

    @cached_property
    def terms(self) -> frozenset[Term]:  # type: ignore[override]
        return frozenset({"jacobian", *map(_term, self.sites.values())})

    @cached_property
    def _latent(self) -> dict[str, Site]:
        return {name: site for name, site in self.sites.items() if not site["is_observed"]}

    def free_variables(self, example: Point) -> dict[str, FreeVariable]:
        found = {
            name: self._variables[name]
            for name, site in self._latent.items()
            if site["infer"].get("enumerate") != "parallel"
            if name in example or not site["fn"].has_enumerate_support
        }
        if not found:
            raise ValueError("The NumPyro model has no latent sample site.")
        return found

    @cached_property
    def _variables(self) -> dict[str, FreeVariable]:
        values = {name: site["value"] for name, site in self._latent.items()}

        def bounds(values: Point) -> dict[str, dict[str, Any]]:
            trace = self.trace(values)
            return {name: _bounds(trace[name]["fn"].support) for name in values}

        found = {}
        with running_the_model():
            depends = eval_provenance(bounds, values=values)
            for name, site in self._latent.items():
                constraint, shape = site["fn"].support, np.shape(site["value"])
                # A bound that moves with other sites is left to `_walls`.
                fixed = {
                    side: x for side, x in _bounds(constraint).items() if not depends[name][side]
                }
                support = _support(constraint, shape, fixed)
                found[name] = FreeVariable(support or "real", shape, is_mapped=support is not None)
        return found

    def evaluate(self, term: Term, point: Point) -> Array:
        function = self._jacobian if term == "jacobian" else partial(self._term, term)
        return self._at_sites(term, function, point)

    def deterministics(self, point: Point) -> Point:
        """Without those that depend on a site that is summed over, which has no value."""
        if not (summed := self._latent.keys() - point.keys()):
            return self._at_sites("deterministics", self._deterministics, point)
        names = [name for name, parents in self._parents.items() if not parents & summed]

        def known(values: Point) -> Point:
            found = self._deterministics({n: self._latent[n]["value"] for n in summed} | values)
            return {name: found[name] for name in names}

        return self._at_sites("deterministics", known, point) if names else {}

    @cached_property
    def _parents(self) -> dict[str, set[str]]:
        """The latent sites that each deterministic site is made of."""

        # They go in as keywords, and a site may have the name of one of NumPyro's own.
        names = {f"site {name}": name for name in self._latent}

        def deterministics(**values: Any) -> Point:
            return self._deterministics({names[key]: x for key, x in values.items()})

        values = {key: self._latent[name]["value"] for key, name in names.items()}
        with running_the_model():
            found = eval_provenance(deterministics, **values)
        return {name: {names[key] for key in keys} for name, keys in found.items()}

    def mixtures(self) -> list[str]:
        observed = (name for name in self.sites if name not in self._latent)
        found = [name for name in observed if hasattr(bare(self.sites[name]["fn"]), MIXTURE)]
        return found or [n for n, site in self._latent.items() if site["fn"].has_enumerate_support]

    def components(self, name: str, point: Point) -> Array:
        if others := self._latent.keys() - {name, *point}:
            raise ValueError(
                f"The probabilities of {name!r} depend on {listing(sorted(others))}, which the "
                "model sums over. Describe the components with a distribution instead."
            )
        if name not in self._latent:

            def terms(values: Point) -> Any:
                site = self.trace(values)[name]
                mixture, counts = bare(site["fn"]), _unmasked(site["fn"])[..., None]
                weights = mixture.mixing_distribution.logits  # all there is to a masked item
                return jnp.where(counts, getattr(mixture, MIXTURE)(site["value"]), weights)

            return self._at_sites(f"components of {name}", terms, point)
        site, n_rows = self.sites[name], len(next(iter(point.values())))

        def pointwise(labels: Array) -> list[Array]:
            given = point | {name: np.broadcast_to(labels, (n_rows, *labels.shape))}
            return self._at_sites("pointwise", self._pointwise, given)

        labels = np.ravel(site["fn"].enumerate_support(expand=False))
        table = by_label(pointwise, site["fn"].shape(), labels)
        if not _has_mask(site):
            return table

        def weights(values: Point) -> Any:
            prior = bare(self.trace(values)[name]["fn"])
            return jnp.stack([prior.log_prob(jnp.full(table.shape[1:-1], k)) for k in labels], -1)

        # An item whose label and data are both masked has only the weights, as in a mixture.
        is_masked = (table == 0).all(axis=-1, keepdims=True)
        return np.where(is_masked, self._at_sites(f"weights of {name}", weights, point), table)

    def _pointwise(self, values: Point) -> list[Any]:
        return [*compute_log_probs(self.run, (), {}, values, sum_log_prob=False)[0].values()]

    def log_excess(self) -> float:
        for name, site in self._latent.items():
            if _is_scaled(site):
                raise Unnormalised(
                    f"the prior of {name!r} is scaled, so it does not integrate to one. Scale "
                    "only the observed sites"
                )
            for part in _parts(site["fn"]):
                if isinstance(part, distributions.ImproperUniform):
                    raise Unnormalised(IMPROPER.format(name))
                if not np.all(getattr(part, "_mask", True)):
                    raise Unnormalised(f"a mask hides a prior: {IMPROPER.format(name)}")
                if not type(part).__module__.startswith("numpyro."):
                    raise Unnormalised(BY_HAND.format(name))
        return 0.0

    def _at_sites(self, name: str, function: Callable[[Point], Any], point: Point) -> Any:
        """A point may also hold an array that was stacked from several sites."""
        return self.batched(name, function, {n: x for n, x in point.items() if n in self._latent})

    def batched(self, name: str, function: Callable[[Point], Any], point: Point) -> Any:
        key = (name, *sorted(point))
        n_rows, parts = len(next(iter(point.values()))), []
        for block in blocks(n_rows, COMPILED_ROWS):
            rows = np.resize(np.arange(block.start, block.stop), COMPILED_ROWS)
            batch = {
                n: x[rows].astype(float if x.dtype.kind == "f" else int) for n, x in point.items()
            }
            if key not in self._compiled:
                with running_the_model():
                    self._compiled[key] = jax.jit(jax.vmap(function)).lower(batch).compile()
            with in_float64():
                parts.append(self._compiled[key](batch))
        return jax.tree.map(lambda *pieces: np.concatenate(pieces)[:n_rows], *parts)

    def trace(self, values: Point) -> dict[str, Site]:
        return handlers.trace(handlers.substitute(self.run, values)).get_trace()

    def _term(self, term: Term, values: Point) -> Any:
        if not self._latent.keys() - values.keys():
            total = log_density(_Only(self.run, {term}), (), {}, values)[0]
        else:
            # A sum over discrete sites joins the terms, so each is what it adds to those before.
            order: list[Term] = ["prior", "likelihood", "other"]
            before = order[: order.index(term)]
            total = self._summed([*before, term], values)
            total -= self._summed(before, values) if before else 0
        if term != "prior":
            return total
        walls = self._walls(values)
        return jnp.where(walls < 0, walls, total + self._lost_jacobian(values))

    def _summed(self, terms: Collection[Term], values: Point) -> Any:
        from numpyro.contrib import funsor  # optional even for NumPyro

        def mark(site: Site) -> Site:
            summed = site["name"] in self._latent and site["name"] not in values
            return {"enumerate": "parallel"} if summed else {}

        plates = [frame.dim for site in self.sites.values() for frame in site["cond_indep_stack"]]
        depth = -min([0, *(dim for dim in plates if dim is not None)])
        model = handlers.infer_config(_Only(self.run, terms), mark)
        return funsor.log_density(funsor.enum(model, -depth - 1), (), {}, values)[0]

    def _walls(self, values: Point) -> Any:
        """Minus infinity outside a support that ours may only enclose, as when a bound moves."""
        trace = self.trace(values)
        inside = [
            jnp.all(trace[name]["fn"].support(value))
            for name, value in values.items()
            if isinstance(support := self._variables[name].support, tuple)
            or support in ("real", "positive")
        ]
        return jnp.where(jnp.all(jnp.array(inside)), 0, -jnp.inf)

    def _unconstrained(self, values: Point) -> tuple[Point, Any]:
        """The continuous sites on the sampler's scale, and the log Jacobian of that."""
        trace, free, total = self.trace(values), {}, jnp.zeros(())
        for name, value in values.items():
            if not (support := trace[name]["fn"].support).is_discrete:
                transform = distributions.biject_to(support)
                free[name] = transform.inv(value)
                total += transform.log_abs_det_jacobian(free[name], value).sum()
        return free, total

    def _jacobian(self, values: Point) -> Any:
        return self._unconstrained(values)[1]

    def _lost_jacobian(self, values: Point) -> Any:
        """A handler that scales or masks a site does so to its Jacobian, which moves the draws."""
        if not any(
            _is_scaled(site) or _has_mask(site)
            for site in self._latent.values()
            if not site["fn"].support.is_discrete
        ):
            return 0.0
        free, whole = self._unconstrained(values)
        model = handlers.substitute(self.run, {n: x for n, x in values.items() if n not in free})
        used = -potential_energy(model, (), {}, free) - log_density(self.run, (), {}, values)[0]
        return jnp.where(jnp.isfinite(used - whole), used - whole, 0)

    def _deterministics(self, values: Point) -> Point:
        sites = self.trace(values).items()
        return {name: site["value"] for name, site in sites if site["type"] == "deterministic"}


class _Only(Messenger):
    """A model in which only some terms count."""

    def __init__(self, fn: Callable[..., Any], terms: Collection[Term]) -> None:
        super().__init__(fn)
        self.terms = terms

    def process_message(self, msg: Site) -> None:
        if msg["type"] == "sample" and _term(msg) not in self.terms:
            msg["fn"] = msg["fn"].mask(False)


class _AllData(Messenger):
    """A subsample only estimates the likelihood of all the data, which is what was fitted."""

    def process_message(self, msg: Site) -> None:
        if msg["type"] == "plate" and msg["value"] is None:
            size = msg["args"][0]
            msg["args"], msg["value"] = (size, None), jnp.arange(size)


class _DefaultKey(Messenger):
    """The key that a sampler gives to `numpyro.prng_key`."""

    def process_message(self, msg: Site) -> None:
        if msg["type"] == "prng_key" and msg["value"] is None:
            msg["value"] = jax.random.key(0)


def _samples(trace: dict[str, Site]) -> dict[str, Site]:
    return {name: site for name, site in trace.items() if site["type"] == "sample"}


def _parameters(trace: dict[str, Site]) -> dict[str, Any]:
    return {n: site["value"] for n, site in trace.items() if site["type"] in ("param", "mutable")}


def _widened(arguments: Any) -> Any:
    """JAX's loops refuse a state that starts in 32 bits and goes on in 64."""

    def widen(value: Any) -> Any:
        if isinstance(value, dict):  # JAX would sort the keys, and a model may rely on their order
            wide = copy.copy(value)
            wide.update({key: _widened(item) for key, item in value.items()})
            return wide
        if isinstance(value, jax.Array | np.ndarray) and value.dtype in (np.float32, np.int32):
            with in_float64():
                return value.astype(np.float64 if value.dtype == np.float32 else np.int64)
        return value

    return jax.tree.map(widen, arguments, is_leaf=lambda value: isinstance(value, dict))


def bare(fn: Any) -> Any:
    """A distribution without the wrappers that only change its shape or mask it."""
    wrappers = (
        distributions.ExpandedDistribution,
        distributions.Independent,
        distributions.MaskedDistribution,
    )
    return bare(fn.base_dist) if isinstance(fn, wrappers) else fn


def _unmasked(fn: Any) -> Any:
    """Which entries of the bare distribution's batch count."""
    core, counts = bare(fn), jnp.array(True)
    while fn is not core:
        if isinstance(fn, distributions.MaskedDistribution):
            counts &= jnp.expand_dims(fn._mask, range(core.event_dim - fn.event_dim, 0))
        fn = fn.base_dist
    return counts


def _parts(value: Any) -> Iterator[Any]:
    """A distribution and all that it is built from, such as a mixture's components."""
    if isinstance(value, distributions.Distribution):
        yield value
        value = [*vars(value).values()]
    for item in value if isinstance(value, list | tuple) else ():
        yield from _parts(item)


def _has_mask(site: Site) -> bool:
    return any(isinstance(part, distributions.MaskedDistribution) for part in _parts(site["fn"]))


def _is_scaled(site: Site) -> bool:
    return site["scale"] is not None and bool(np.any(np.asarray(site["scale"]) != 1))


def _term(site: Site) -> Term:
    if not site["is_observed"]:
        return "prior"
    return "other" if isinstance(bare(site["fn"]), distributions.Unit) else "likelihood"


def _entrywise(constraint: Any) -> Any:
    independent = isinstance(constraint, constraints.independent)
    return _entrywise(constraint.base_constraint) if independent else constraint


def _bounds(constraint: Any) -> dict[str, Any]:
    constraint = _entrywise(constraint)
    return {side: getattr(constraint, side) for side in SIDES if hasattr(constraint, side)}


def _support(constraint: Any, shape: Shape, bounds: dict[str, Any]) -> SupportLike | None:
    """The smallest set that we can map and that holds the site; None if we know of none."""
    if constraint.is_discrete:
        return "discrete"
    transform = distributions.biject_to(constraint)
    if (free_shape := tuple(transform.inverse_shape(shape))) != shape:
        return tied_support(jax.jit(transform.__call__), free_shape, shape)
    if isinstance(_entrywise(constraint), type(constraints.ordered_vector)):
        return "ordered"
    if isinstance(_entrywise(constraint), type(constraints.positive_ordered_vector)):
        return "positive_ordered"
    return between(*map(bounds.get, SIDES))
