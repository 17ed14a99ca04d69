"""A NumPyro model as batched functions of the stored values. This module imports JAX."""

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
from numpyro.infer.util import log_density
from numpyro.primitives import Messenger

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal.errors import listing
from arviz_multimodal.model._components import by_label
from arviz_multimodal.model._source import FreeVariable, Source, Term
from arviz_multimodal.model._support import Cholesky, Point, SupportLike, ZeroSum

Site = dict[str, Any]

COMPILED_ROWS = 64  # every batch is padded to this, because JAX compiles again for each size
MIXTURE = "component_log_probs"  # the method that each of NumPyro's mixtures has

SUPPORTS: list[tuple[Any, SupportLike]] = [
    (constraints.real, "real"),
    (constraints.simplex, "simplex"),
    (constraints.ordered_vector, "ordered"),
    (constraints.positive_ordered_vector, "positive_ordered"),
    (constraints.corr_matrix, "correlation"),
    (constraints.corr_cholesky, "cholesky_correlation"),
    (constraints.positive_definite, "covariance"),
    (constraints.lower_cholesky, Cholesky()),
]


def in_float64() -> Any:
    """In float32 a log likelihood's round-off would hide a small asymmetry."""
    return (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True)


@contextmanager
def _running_the_model() -> Iterator[None]:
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
        args, kwargs = jax.tree.map(_widened, (args, kwargs))
        self.run = partial(fn, *args, **kwargs)
        self._compiled: dict[Any, Any] = {}

    @cached_property
    def _traces(self) -> list[dict[str, Site]]:
        """The sample sites at two random points. A bound that differs depends on other sites."""
        runs = (handlers.seed(self.run, seed) for seed in (0, 1))
        with _running_the_model():
            traces = [
                handlers.trace(handlers.substitute(run, substitute_fn=init_to_uniform)).get_trace()
                for run in runs
            ]
        return [{n: site for n, site in t.items() if site["type"] == "sample"} for t in traces]

    @property
    def sites(self) -> dict[str, Site]:
        return self._traces[0]

    @cached_property
    def terms(self) -> frozenset[Term]:  # type: ignore[override]
        return frozenset({"jacobian", *map(_term, self.sites.values())})

    @cached_property
    def _latent(self) -> dict[str, Site]:
        return {name: site for name, site in self.sites.items() if not site["is_observed"]}

    def free_variables(self, example: Point) -> dict[str, FreeVariable]:
        found = {}
        for name, site in self._latent.items():
            marked = site["infer"].get("enumerate") == "parallel"
            if marked or (site["fn"].has_enumerate_support and name not in example):
                continue
            support = _support(*(trace[name]["fn"].support for trace in self._traces))
            found[name] = FreeVariable(
                "real" if support is None else support,
                np.shape(site["value"]),
                is_flat=isinstance(bare(site["fn"]), distributions.ImproperUniform),
                is_mapped=support is not None,
            )
        if not found:
            raise ValueError("The NumPyro model has no latent sample site.")
        return found

    def evaluate(self, term: Term, point: Point) -> Array:
        function = self._jacobian if term == "jacobian" else partial(self._term, term)
        return self.batched(term, function, point)

    def deterministics(self, point: Point) -> Point:
        if self._latent.keys() - point.keys():
            return {}  # they may depend on a site that is summed over, and has no value
        return self.batched("deterministics", self._deterministics, point)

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
                return getattr(bare(site["fn"]), MIXTURE)(site["value"])

            return self.batched(f"components of {name}", terms, point)
        site, n_rows = self.sites[name], len(next(iter(point.values())))

        def pointwise(labels: Array) -> list[Array]:
            given = point | {name: np.broadcast_to(labels, (n_rows, *labels.shape))}
            return self.batched("pointwise", self._pointwise, given)

        size = len(site["fn"].enumerate_support(expand=False))
        return by_label(pointwise, site["fn"].shape(), size)

    def _pointwise(self, values: Point) -> list[Any]:
        sites = (site for site in self.trace(values).values() if site["type"] == "sample")
        return [site["fn"].log_prob(site["value"]) for site in sites]

    def batched(self, name: str, function: Callable[[Point], Any], point: Point) -> Any:
        key = (name, *sorted(point))
        n_rows, parts = len(next(iter(point.values()))), []
        for block in blocks(n_rows, COMPILED_ROWS):
            rows = np.resize(np.arange(block.start, block.stop), COMPILED_ROWS)
            batch = {
                n: x[rows].astype(float if x.dtype.kind == "f" else int) for n, x in point.items()
            }
            if key not in self._compiled:
                with _running_the_model():
                    self._compiled[key] = jax.jit(jax.vmap(function)).lower(batch).compile()
            with in_float64():
                parts.append(self._compiled[key](batch))
        return jax.tree.map(lambda *pieces: np.concatenate(pieces)[:n_rows], *parts)

    def trace(self, values: Point) -> dict[str, Site]:
        return handlers.trace(handlers.substitute(handlers.seed(self.run, 0), values)).get_trace()

    def _term(self, term: Term, values: Point) -> Any:
        if not self._latent.keys() - values.keys():
            total = log_density(_Only(self.run, {term}), (), {}, values)[0]
        else:
            # A sum over discrete sites joins the terms, so each is what it adds to those before.
            order: list[Term] = ["prior", "likelihood", "other"]
            before = order[: order.index(term)]
            total = self._summed([*before, term], values)
            total -= self._summed(before, values) if before else 0
        return total + (self._walls(values) if term == "prior" else 0)

    def _summed(self, terms: Collection[Term], values: Point) -> Any:
        from numpyro.contrib import funsor  # optional even for NumPyro

        def mark(site: Site) -> Site:
            summed = site["name"] in self._latent and site["name"] not in values
            return {"enumerate": "parallel"} if summed else {}

        plates = [frame.dim for site in self.sites.values() for frame in site["cond_indep_stack"]]
        depth = -min([0, *(dim for dim in plates if dim is not None)])
        model = handlers.infer_config(_Only(handlers.seed(self.run, 0), terms), mark)
        return funsor.log_density(funsor.enum(model, -depth - 1), (), {}, values)[0]

    def _walls(self, values: Point) -> Any:
        """Minus infinity beyond a bound, also one that moves with other sites."""
        trace = self.trace(values)
        supports = {name: _entrywise(trace[name]["fn"].support) for name in values}
        inside = [jnp.all(kind(values[n])) for n, kind in supports.items() if _has_bounds(kind)]
        return jnp.where(jnp.all(jnp.array(inside)), 0, -jnp.inf)

    def _jacobian(self, values: Point) -> Any:
        trace, total = self.trace(values), jnp.zeros(())
        for name, value in values.items():
            transform = distributions.biject_to(trace[name]["fn"].support)
            total += transform.log_abs_det_jacobian(transform.inv(value), value).sum()
        return total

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


def _widened(value: Any) -> Any:
    """JAX's loops refuse a state that starts in 32 bits and goes on in 64."""
    if isinstance(value, jax.Array | np.ndarray) and value.dtype in (np.float32, np.int32):
        with in_float64():
            return value.astype(np.float64 if value.dtype == np.float32 else np.int64)
    return value


def bare(fn: Any) -> Any:
    """A distribution without the wrappers that only change its shape or mask it."""
    wrappers = (
        distributions.ExpandedDistribution,
        distributions.Independent,
        distributions.MaskedDistribution,
    )
    return bare(fn.base_dist) if isinstance(fn, wrappers) else fn


def _term(site: Site) -> Term:
    if not site["is_observed"]:
        return "prior"
    return "other" if isinstance(bare(site["fn"]), distributions.Unit) else "likelihood"


def _entrywise(constraint: Any) -> Any:
    independent = isinstance(constraint, constraints.independent)
    return _entrywise(constraint.base_constraint) if independent else constraint


def _has_bounds(constraint: Any) -> bool:
    bounded = hasattr(constraint, "lower_bound") or hasattr(constraint, "upper_bound")
    return bounded and not constraint.is_discrete


def _support(constraint: Any, elsewhere: Any) -> SupportLike | None:
    """The smallest set that we can map and that holds the site; None if we know of none."""
    constraint, elsewhere = _entrywise(constraint), _entrywise(elsewhere)
    if constraint.is_discrete:
        return "discrete"
    if isinstance(constraint, constraints.zero_sum):
        return ZeroSum(constraint.event_dim)
    if _has_bounds(constraint):
        lower, upper = (
            np.asarray(bound) if np.array_equal(bound, getattr(elsewhere, side, bound)) else none
            for side, none in (("lower_bound", -np.inf), ("upper_bound", np.inf))
            for bound in [getattr(constraint, side, none)]
        )
        return "positive" if np.all((lower == 0) & (upper == np.inf)) else (lower, upper)
    return next((kind for known, kind in SUPPORTS if type(constraint) is type(known)), None)
