"""A PyMC model as functions of the stored values. This module imports PyMC.

The graphs are built beside the model, over untransformed values. `remove_value_transforms` would
do that too, but it refuses a model with an ``initval``.
"""

from collections.abc import Iterator
from functools import cached_property
from math import prod
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import multivariate, transforms
from pymc.logprob import conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pymc.pytensorf import rvs_in_graph
from scipy.special import betaln

from arviz_multimodal._runtime import Array
from arviz_multimodal.model._components import by_label
from arviz_multimodal.model._source import FreeVariable, Source, Term
from arviz_multimodal.model._support import (
    Ordered,
    PackedCholesky,
    Point,
    SupportLike,
    ZeroSum,
    as_support,
)

# By the name of a PyMC transform that needs no parameter.
SUPPORTS: dict[str, SupportLike] = {
    "log": "positive",
    "log_exp_m1": "positive",
    "logodds": (0.0, 1.0),
    "circular": (-np.pi, np.pi),
    "simplex": "simplex",
    "cholesky-cov-packed": PackedCholesky(),
    "cholesky-cov": "covariance",
    "cholesky_corr": "cholesky_correlation",
}
LABELS = ("categorical", "bernoulli")
COMPONENTS = "components of "

_GRAPHS: WeakKeyDictionary[pm.Model, "_Graphs"] = WeakKeyDictionary()


class PyMCSource(Source):
    def __init__(self, model: pm.Model) -> None:
        if not model.free_RVs:
            raise ValueError("The PyMC model has no free variable.")
        self.model = model

    @property
    def terms(self) -> frozenset[Term]:  # type: ignore[override]
        optional: dict[Term, list[Any]]
        optional = {"likelihood": self.model.observed_RVs, "other": self.model.potentials}
        return frozenset({"prior", "jacobian", *(term for term in optional if optional[term])})

    @property
    def graphs(self) -> "_Graphs":
        """Shared by every call with this model, until a variable is added to it."""
        known = _GRAPHS.get(self.model)
        if known is None or known.names != [*self.model.named_vars]:
            known = _GRAPHS[self.model] = _Graphs(self.model)
        return known

    def free_variables(self, example: Point) -> dict[str, FreeVariable]:
        model, found = self.model, {}
        shapes = model.eval_rv_shapes()  # at each call, as the bounds: pm.set_data changes both
        for rv in model.free_RVs:
            shape = tuple(map(int, shapes[rv.name]))
            support = _support(rv, model.rvs_to_transforms[rv])
            size = prod(shapes[model.rvs_to_values[rv].name])
            dims = model.named_vars_to_dims.get(rv.name, ())
            found[rv.name] = FreeVariable(
                support,
                shape,
                {dim: model.coords.get(dim) for dim in dims if dim is not None},
                is_flat=isinstance(rv.owner.op, pm.Flat | pm.HalfFlat),
                is_cut=_is_cut(rv, model.rvs_to_transforms[rv]),
                is_only_ordered=_is_only_ordered(rv, model.rvs_to_transforms[rv]),
                is_mapped=prod(as_support(support).free_shape(shape)) == size,
            )
        return found

    def evaluate(self, term: Term, point: Point) -> Array:
        return np.array([row[0] for row in self.graphs.run(term, point)], float)

    def deterministics(self, point: Point) -> Point:
        names = [variable.name for variable in self.model.deterministics]
        columns = zip(*self.graphs.run("deterministics", point), strict=True) if names else ()
        return {name: np.stack(column) for name, column in zip(names, columns, strict=True)}

    def mixtures(self) -> list[str]:
        found = [rv for rv in self.model.observed_RVs if isinstance(rv.owner.op, pm.Mixture)]
        labels = (rv for rv in self.model.free_RVs if getattr(rv.owner.op, "name", "") in LABELS)
        return [rv.name for rv in found or labels]

    def components(self, name: str, point: Point) -> Array:
        if name not in point:
            return np.stack([row[0] for row in self.graphs.run(f"{COMPONENTS}{name}", point)])

        def pointwise(labels: Array) -> list[Array]:
            given = point | {name: np.broadcast_to(labels, point[name].shape)}
            return [*map(np.stack, zip(*self.graphs.run("pointwise", given), strict=True))]

        node = self.model[name].owner
        size = _constant(node.inputs[-1].shape[-1]) if node.op.name == "categorical" else 2
        return by_label(pointwise, point[name].shape[1:], int(size))

    def log_prior_excess(self) -> float:
        """PyMC 5 multiplies an LKJ density by its integral, where it should divide."""
        total = 0.0
        for rv in self.model.free_RVs:
            if "LKJ" in (kind := type(rv.owner.op).__name__):
                given = rv.owner.inputs[1:3] if "Cholesky" in kind else rv.owner.inputs[2:4]
                n, eta = (_constant(x).item(0) for x in given)
                used = float(_constant(multivariate._lkj_normalizing_constant(eta, int(n))))
                # The integral is that of Lewandowski, Kurowicka and Joe (2009).
                k = np.arange(1, n)
                shapes = eta + (n - k - 1) / 2
                integral = (n - k) @ ((2 * shapes - 1) * np.log(2) + betaln(shapes, shapes))
                count = prod(_constant(rv.shape)[: rv.ndim - rv.owner.op.ndim_supp])
                total += count * (used + integral)
        return total

    def sample_prior(self, n_draws: int, rng: np.random.Generator) -> Point:
        rvs = [rv for rv in self.model.free_RVs if _is_cut(rv, self.model.rvs_to_transforms[rv])]
        draws = pm.draw(rvs, n_draws, random_seed=rng)
        return {rv.name: values for rv, values in zip(rvs, draws, strict=True)}


class _Graphs:
    """A model's functions, each compiled on first use. It keeps no reference to the model."""

    def __init__(self, model: pm.Model) -> None:
        self.names = [*model.named_vars]
        self.inputs = {rv: rv.type(name=rv.name) for rv in model.free_RVs}
        self.values = self.inputs | {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        self._transforms = {rv: model.rvs_to_transforms[rv] for rv in model.free_RVs}
        self._potentials, self._deterministics = [*model.potentials], [*model.deterministics]
        self._functions: dict[str, Any] = {}

    def run(self, name: str, point: Point) -> Iterator[list[Array]]:
        """The outputs, row by row. Not every operation of PyTensor's can take a batch."""
        if name not in self._functions:
            self._functions[name] = self.compile(self._outputs(name))
        return self.rows(self._functions[name], point)

    def compile(self, outputs: list[Any], **options: Any) -> Any:
        # In an empty model, so that a bad parameter gives -inf even under check_bounds=False.
        function = pm.Model(model=None).compile_fn(
            outputs,
            inputs=[*self.inputs.values()],
            point_fn=False,
            on_unused_input="ignore",
            **options,
        )
        function.trust_input = True
        return function

    def rows(self, function: Any, point: Point) -> Iterator[list[Array]]:
        columns = [np.array(point[x.name], x.dtype, order="C") for x in self.inputs.values()]
        for row in range(len(columns[0])):
            yield function(*(column[row, ...] for column in columns))

    def at_values(self, graphs: list[Any]) -> list[Any]:
        # PyMC clones the graphs only if it is given transforms, and would else change the model's.
        none = dict.fromkeys(self.values)
        return replace_rvs_by_values(graphs, rvs_to_values=self.values, rvs_to_transforms=none)

    @cached_property
    def _logps(self) -> dict[Any, Any]:
        return conditional_logp(self.values, warn_rvs=False)

    def _outputs(self, name: str) -> list[Any]:
        if name == "deterministics":
            return self.at_values(self._deterministics)
        if name == "pointwise":
            return [*map(_plain, [*self._logps.values(), *self.at_values(self._potentials)])]
        if name.startswith(COMPONENTS):
            rv = next(rv for rv in self.values if rv.name == name.removeprefix(COMPONENTS))
            return self.at_values([_component_terms(rv, self.values[rv])])
        if name == "other":
            terms = self.at_values(self._potentials)
        elif name == "likelihood":
            terms = [self._logps[x] for rv, x in self.values.items() if rv not in self.inputs]
        elif name == "prior":
            terms = [self._logps[x] for x in self.inputs.values()]
            terms += self.at_values([*self._walls()])
        else:
            terms = self.at_values([*self._jacobians()])
        return [sum((_plain(term).sum() for term in terms), pt.constant(0.0, dtype="float64"))]

    def _jacobians(self) -> Iterator[Any]:
        for rv, transform in self._transforms.items():
            if transform is not None:
                free = transform.forward(rv, *rv.owner.inputs)
                yield transform.log_jac_det(free, *rv.owner.inputs)

    def _walls(self) -> Iterator[Any]:
        """Minus infinity where a transform does not reach, even one of which we know nothing."""
        for rv, transform in self._transforms.items():
            if _is_cut(rv, transform) and not isinstance(
                as_support(_support(rv, transform)), Ordered
            ):
                free = _plain(transform.forward(rv, *rv.owner.inputs))
                yield pt.switch(pt.isnan(free), -np.inf, 0.0)


def _component_terms(mixture: Any, value: Any) -> Any:
    _, weights, *components = mixture.owner.inputs
    if len(components) > 1:
        return pt.log(weights) + pt.stack([pm.logp(each, value, False) for each in components], -1)
    spread = pt.expand_dims(value, -components[0].owner.op.ndim_supp - 1)
    return pt.log(weights) + pm.logp(components[0], spread, False)


def _constant(variable: Any) -> Array:
    return np.asarray(pt.as_tensor(variable).eval(mode="FAST_COMPILE"))


def _plain(variable: Any) -> Any:
    """A tensor, also from the labelled ones of `pymc.dims`."""
    return getattr(variable, "values", variable)


def _steps(transform: Any) -> list[Any]:
    if transform is None:
        return []
    chain = getattr(transform, "transform_list", None)
    return [transform] if chain is None else [step for link in chain for step in _steps(link)]


def _default_steps(rv: Any) -> list[Any]:
    return _steps(transforms._default_transform(rv.owner.op, rv))


def _added_steps(rv: Any, transform: Any) -> list[Any]:
    """The transforms that the user added to the distribution's own."""
    own = {step.name for step in _default_steps(rv)}
    return [step for step in _steps(transform) if step.name not in own]


def _is_cut(rv: Any, transform: Any) -> bool:
    return bool(_added_steps(rv, transform))


def _is_only_ordered(rv: Any, transform: Any) -> bool:
    orders = (
        isinstance(step, transforms.Ordered) and not getattr(step, "positive", False)
        for step in _added_steps(rv, transform)
    )
    return all(orders) and isinstance(as_support(_support(rv, transform)), Ordered)


def _support(rv: Any, transform: Any) -> SupportLike:
    """The smallest set that we can map and that holds the variable."""
    if not rv.dtype.startswith("float"):
        return "discrete"
    steps = _steps(transform) or _default_steps(rv)
    support = _of_step(rv, steps[0]) if steps else "real"
    for order in (step for step in steps[:2] if isinstance(step, transforms.Ordered)):
        entries = "positive" if getattr(order, "positive", False) and order is steps[0] else support
        direction = 1 if getattr(order, "ascending", True) else -1
        if direction == 1 and entries in ("real", "positive"):
            return "ordered" if entries == "real" else "positive_ordered"
        if not as_support(entries).n_axes:
            return Ordered(as_support(entries), direction)
    return support


def _of_step(rv: Any, step: Any) -> SupportLike:
    if isinstance(step, transforms.ZeroSumTransform):
        return ZeroSum(len(step.zerosum_axes))
    if isinstance(step, transforms.IntervalTransform):
        lower, upper = map(_fixed, step.args_fn(*rv.owner.inputs))
        return (lower, upper)
    return SUPPORTS.get(step.name, "real")


def _fixed(bound: Any) -> Array | None:
    """A bound that moves with other variables is left to the prior, which is -inf beyond it."""
    if bound is None or rvs_in_graph(bound := pt.as_tensor(bound)):
        return None
    return _constant(bound)
