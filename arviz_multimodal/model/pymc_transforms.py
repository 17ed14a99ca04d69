"""The sets that PyMC's transforms reach, found by running them. This module imports PyMC."""

import warnings
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.distributions import transforms
from pytensor.graph import ancestors
from pytensor.graph.basic import equal_computations
from pytensor.tensor.random.type import RandomType
from scipy.sparse import issparse

from arviz_multimodal._runtime import Array
from arviz_multimodal.model._support import (
    Ordered,
    PackedCholesky,
    Shape,
    SupportLike,
    ZeroSum,
    as_support,
    between,
    tied_support,
)


class Reach(NamedTuple):
    """The values that a transform gives from the real numbers."""

    support: SupportLike  # the smallest set that we can map and that holds them
    is_exact: bool = True  # it holds nothing else
    is_mapped: bool = True  # it has as many dimensions
    # 1 or -1 if each entry along the last axis is the same rising or falling function of its own.
    direction: int = 0


def constant(variable: Any) -> Array:
    value = pt.as_tensor(plain(variable)).eval(mode="FAST_COMPILE")
    return value.toarray() if issparse(value) else np.asarray(value)


def plain(variable: Any) -> Any:
    """A tensor, also from the labelled ones of `pymc.dims`."""
    return getattr(variable, "values", variable)


def is_random(variable: Any) -> bool:
    return any(isinstance(x.type, RandomType) for x in ancestors([variable]))


def own_transform(rv: Any) -> Any:
    """The one that the distribution has by default, which reaches all of its support."""
    with warnings.catch_warnings(action="ignore"):  # given already, when the model was built
        return transforms._default_transform(rv.owner.op, rv)


def may_cut(rv: Any, transform: Any) -> bool:
    """Whether a transform is other than the distribution's own, and so may reach less."""
    if transform is None:
        return False
    if hasattr(op := rv.owner.op, "core_op") and _is_built_in(transform):
        # pymc.dims keeps no record of its defaults, but names them as the ordinary ones are named.
        own = transforms._default_transform(op.core_op, rv)
        return transform.name == "interval" or transform.name != getattr(own, "name", None)
    return not _are_equal(rv, _steps(transform), own_transform(rv))


def reach(rv: Any, transform: Any, shape: Shape) -> Reach:
    if not (steps := _steps(transform)):
        return Reach("real", direction=1)
    free = transform.forward(rv, *rv.owner.inputs)
    if (free_shape := tuple(map(int, constant(plain(free).shape)))) != shape:
        support = tied_support(_backward(rv, transform), free_shape, shape)
        is_exact = support is not None and len(steps) == 1 and _is_built_in(steps[0])
        is_mapped = support is not None or prod(free_shape) == prod(shape)
        return Reach(support or "real", is_exact, is_mapped)
    first, *rest = steps
    found = _of_step(rv, first, shape)
    if rest and found.direction and type(rest[0]) is transforms.Ordered:
        support = _in_order(found.support, found.direction * _direction(rest[0]))
        return Reach(support, len(rest) == 1 and not _is_positive(rest[0]))
    return Reach(found.support, False) if rest else found


def n_ordered(rv: Any, transform: Any, shape: Shape) -> int:
    """How many leading entries along the last axis it orders, if that is all that it cuts."""
    *before, last = _steps(transform)
    if type(last) is not transforms.Ordered:
        return 0
    own = reach(rv, own_transform(rv), shape)
    if not before:
        entries = "positive" if _is_positive(last) else "real"
        return shape[-1] * (own.is_exact and own.support == entries)
    if _is_positive(last) or not _are_equal(rv, before, own_transform(rv)):
        return 0
    # These transforms drop the last entry, and keep the order of the others.
    if own.support == "simplex" or (isinstance(own.support, ZeroSum) and own.support.n_axes == 1):
        return shape[-1] - 1
    return shape[-1] * abs(own.direction)


def is_reached(rv: Any, transform: Any) -> Any:
    """The graph of whether the transform gives the variable's value from some real numbers."""
    free = transform.forward(rv, *rv.owner.inputs)
    again = transform.backward(free, *rv.owner.inputs)
    # Both are needed: a rewrite may cancel the two maps, and a map may wrap or project.
    return pt.isclose(plain(again - rv) + plain(rv), plain(rv)).all() & ~pt.isnan(plain(free)).any()


def is_on_edge(rv: Any, transform: Any) -> Any:
    """The graph of whether the value has rounded to a bound, where `is_reached` may err."""
    free = _steps(transform)[0].forward(rv, *rv.owner.inputs)
    return pt.isinf(plain(free)).any() | pt.eq(plain(rv), 0).any()


def _steps(transform: Any) -> list[Any]:
    if transform is None:
        return []
    chain = getattr(transform, "transform_list", None)
    return [transform] if chain is None else [step for link in chain for step in _steps(link)]


def _are_equal(rv: Any, steps: list[Any], transform: Any) -> bool:
    others = _steps(transform)
    if [*map(type, steps)] != [*map(type, others)]:
        return False
    ours = theirs = rv.type()
    for step, other in zip(steps, others, strict=True):
        ours, theirs = step.forward(ours, *rv.owner.inputs), other.forward(theirs, *rv.owner.inputs)
    return bool(equal_computations([ours], [theirs]))


def _is_built_in(step: Any) -> bool:
    return type(step).__module__.startswith("pymc.")


def _backward(rv: Any, transform: Any) -> Any:
    """The map from the real numbers, as a function of an array."""
    free = transform.forward(rv, *rv.owner.inputs).type()
    values = transform.backward(free, *rv.owner.inputs)
    values = plain(values.transpose(*rv.dims) if hasattr(rv, "dims") else values)
    return lambda x: values.eval({free: x.astype(free.dtype)}, mode="FAST_COMPILE")


def _of_step(rv: Any, step: Any, shape: Shape) -> Reach:
    """For a step that keeps the shape. All of PyMC's but the first three work entry by entry."""
    if not _is_built_in(step):
        return Reach("real", False)
    if isinstance(step, transforms.Ordered):
        return Reach(_in_order("positive" if _is_positive(step) else "real", _direction(step)))
    if isinstance(step, transforms.CholeskyCovPacked):
        return Reach(PackedCholesky())
    if step.name == "circular":  # it wraps, so has no ends to look at
        return Reach((-np.pi, np.pi))
    if is_random(step.backward(rv.type(), *rv.owner.inputs)):
        # A bound that moves with other variables is left to the prior, which is -inf beyond it.
        return Reach(between(*map(_fixed, step.args_fn(*rv.owner.inputs))), False)
    with np.errstate(all="ignore"):
        ends = np.array([*map(_backward(rv, step), (np.full(shape, x) for x in (-np.inf, np.inf)))])
    is_alike = bool(shape) and (ends == ends[..., :1]).all()
    direction = int(np.all(ends[0] < ends[1])) - int(np.all(ends[0] > ends[1]))
    return Reach(between(ends.min(axis=0), ends.max(axis=0)), direction=int(is_alike) * direction)


def _fixed(bound: Any) -> Array | None:
    return None if bound is None or is_random(pt.as_tensor(bound)) else constant(bound)


def _is_positive(order: Any) -> bool:
    return getattr(order, "positive", False)


def _direction(order: Any) -> int:
    return 1 if getattr(order, "ascending", True) else -1


def _in_order(entries: SupportLike, direction: int) -> SupportLike:
    if direction == 1 and entries in ("real", "positive"):
        return "ordered" if entries == "real" else "positive_ordered"
    return Ordered(as_support(entries), direction)
