"""A PyMC model as functions of the stored values. This module imports PyMC.

The graphs are built beside the model, over untransformed values. `remove_value_transforms` would
do that too, but it refuses a model with an ``initval``.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.data import MinibatchOp
from pymc.logprob import conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph import ancestors

from arviz_multimodal._runtime import Array
from arviz_multimodal.model._components import by_label
from arviz_multimodal.model._source import RANDOM, FreeVariable, Source, Term, Unnormalised
from arviz_multimodal.model._support import Point, Shape
from arviz_multimodal.model.pymc_constants import log_excess, signed_scales
from arviz_multimodal.model.pymc_transforms import (
    constant,
    is_on_edge,
    is_reached,
    may_cut,
    n_ordered,
    own_transform,
    plain,
    reach,
)

LABELS = ("categorical", "bernoulli")
COMPONENTS = "components of "
NO_PRIOR_DRAWS = (
    "a transform confines a prior that PyMC cannot draw from, so the part that is left is "
    "unknown. Drop the transform and give the role"
)

_GRAPHS: WeakKeyDictionary[pm.Model, "_Graphs"] = WeakKeyDictionary()


class PyMCSource(Source):
    def __init__(self, model: pm.Model) -> None:
        if not model.free_RVs:
            raise ValueError("The PyMC model has no free variable.")
        graphs = [*model.basic_RVs, *model.potentials, *model.values_to_rvs]
        if _involves(graphs, MinibatchOp):
            # PyMC's remove_minibatched_nodes leaves the batch's size in a mixture's graph.
            raise ValueError(
                "The model's likelihood is that of a random pm.Minibatch. Pass the same model "
                "built on all the data, without total_size. The draws need no change."
            )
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
        shapes = self.model.eval_rv_shapes()  # at each call, as pm.set_data may change them
        return {
            rv.name: self._described(rv, tuple(map(int, shapes[rv.name])))
            for rv in self.model.free_RVs
        }

    def _described(self, rv: Any, shape: Shape) -> FreeVariable:
        model, transform = self.model, self.model.rvs_to_transforms[rv]
        names = model.named_vars_to_dims.get(rv.name, ())
        dims = {dim: model.coords.get(dim) for dim in names if dim is not None}
        if not rv.dtype.startswith("float"):
            return FreeVariable("discrete", shape, dims)
        found, is_cut = reach(rv, transform or own_transform(rv), shape), may_cut(rv, transform)
        has_signed_scales = signed_scales(rv) is not None
        return FreeVariable(
            found.support,
            shape,
            dims,
            is_cut=is_cut or has_signed_scales,
            n_ordered=n_ordered(rv, transform, shape) if is_cut and not has_signed_scales else 0,
            is_walled=is_cut and not found.is_exact,
            is_mapped=found.is_mapped,
        )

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

        node, size = self.model[name].owner, 2
        if node.op.name == "categorical":
            weights = node.inputs[-1]
            # Under pymc.dims the categories may lie along any axis.
            axis = (
                weights.dims.index(node.op.core_dims[0][0][0]) if hasattr(weights, "dims") else -1
            )
            size = int(constant(plain(weights).shape[axis]))
        return by_label(pointwise, point[name].shape[1:], np.arange(size))

    def reaches(self, point: Point) -> Array:
        return np.array([all(row) for row in self.graphs.run("reached", point)], bool)

    def count_reached(self, n_draws: int, rng: np.random.Generator) -> tuple[int, int]:
        cut, scales = self.graphs.cut, map(signed_scales, self.model.free_RVs)
        inside = [is_reached(*pair) for pair in cut.items()]
        inside += [(each >= 0).all() for each in scales if each is not None]
        on_edge = [pt.constant(False), *(is_on_edge(*pair) for pair in cut.items())]
        flags = [pt.stack(inside).all(), pt.stack(on_edge).any()]
        if _involves(flags, pm.CAR.rv_type):  # its draws have the square of its covariance
            raise Unnormalised(NO_PRIOR_DRAWS)
        try:
            with np.errstate(all="ignore"):
                reached, doubtful = pm.draw(flags, n_draws, random_seed=rng)
        except NotImplementedError as error:
            raise Unnormalised(NO_PRIOR_DRAWS) from error
        return int(reached.sum()), int((doubtful & ~reached).sum())

    def log_excess(self) -> float:
        return log_excess(self.model)


class _Graphs:
    """A model's functions, each compiled on first use. It keeps no reference to the model."""

    def __init__(self, model: pm.Model) -> None:
        self.names = [*model.named_vars]
        self.inputs = {rv: rv.type(name=rv.name) for rv in model.free_RVs}
        self.values = self.inputs | {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        self._transforms = {rv: model.rvs_to_transforms[rv] for rv in model.free_RVs}
        self._potentials, self._deterministics = [*model.potentials], [*model.deterministics]
        self._functions: dict[str, Any] = {}

    @cached_property
    def cut(self) -> dict[Any, Any]:
        """The transforms that may confine their variables."""
        return {rv: each for rv, each in self._transforms.items() if may_cut(rv, each)}

    def run(self, name: str, point: Point) -> Iterator[list[Array]]:
        """The outputs, row by row. Not every operation of PyTensor's can take a batch."""
        if name not in self._functions:
            function = self.compile(self._outputs(name))
            if name != "deterministics":
                self._check_repeatable(function, point)
            self._functions[name] = function
        return self.rows(self._functions[name], point)

    def _check_repeatable(self, function: Any, point: Point) -> None:
        first, *others = self.rows(function, {name: x[[0, 0, 0]] for name, x in point.items()})
        pairs = (pair for again in others for pair in zip(first, again, strict=True))
        if not all(np.allclose(*pair, rtol=1e-9, equal_nan=True) for pair in pairs):
            cause = "pm.Simulator"
            raise ValueError(RANDOM.format(cause))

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
        if name == "reached":
            return self.at_values([is_reached(*pair) for pair in self.cut.items()])
        if name == "pointwise":
            return [*map(plain, [*self._logps.values(), *self.at_values(self._potentials)])]
        if name.startswith(COMPONENTS):
            rv = next(rv for rv in self.values if rv.name == name.removeprefix(COMPONENTS))
            return self.at_values([_component_terms(rv, self.values[rv])])
        if name == "other":
            terms = self.at_values(self._potentials)
        elif name == "likelihood":
            terms = [self._logps[x] for rv, x in self.values.items() if rv not in self.inputs]
        elif name == "prior":
            terms = [self._logps[x] for x in self.inputs.values()]
        else:
            terms = self.at_values([*self._jacobians()])
        return [sum((plain(term).sum() for term in terms), pt.constant(0.0, dtype="float64"))]

    def _jacobians(self) -> Iterator[Any]:
        for rv, transform in self._transforms.items():
            if transform is not None:
                free = transform.forward(rv, *rv.owner.inputs)
                yield transform.log_jac_det(free, *rv.owner.inputs)


def _involves(graphs: list[Any], kind: type) -> bool:
    return any(x.owner and isinstance(x.owner.op, kind) for x in ancestors(graphs))


def _component_terms(mixture: Any, value: Any) -> Any:
    _, weights, *components = mixture.owner.inputs
    if len(components) > 1:
        return pt.log(weights) + pt.stack([pm.logp(each, value, False) for each in components], -1)
    spread = pt.expand_dims(value, -components[0].owner.op.ndim_supp - 1)
    return pt.log(weights) + pm.logp(components[0], spread, False)
