"""The sets that variables lie in, and smooth maps between each set and the real numbers.

Values are shaped (batch, ...). A support that ties entries together does so along the last axis,
or the last two for a matrix. Log Jacobians are exact, constants included, because the marginal
likelihood depends on them.
"""

from collections.abc import Callable, Mapping
from math import isqrt, prod
from typing import Any

import numpy as np
from scipy import linalg, special

from arviz_multimodal._runtime import Array

Point = dict[str, Array]
Shape = tuple[int, ...]

ROUND_OFF = 1e-4  # of an equality, such as a simplex's sum, in draws stored as float32


def row_sums(values: Array) -> Array:
    return values.sum(axis=tuple(range(1, values.ndim)))


def _in_every_entry(holds: Array) -> Array:
    return np.asarray(holds.all(axis=tuple(range(1, holds.ndim))))


class Support:
    """The real numbers, and the base of every other support."""

    n_axes = 0  # the trailing axes that it ties together
    has_equality = False  # such as a sum of one, which stored values meet only up to round-off

    def contains(self, values: Array) -> Array:
        """By entry, whether values lie in the set or on its edge."""
        return np.isfinite(values)

    def free_shape(self, shape: Shape) -> Shape:
        return shape

    def unconstrain(self, values: Array) -> Array:
        return values

    def constrain(self, free: Array) -> tuple[Array, Array]:
        """The values, and terms that sum to the log Jacobian of each row."""
        return free, np.zeros(len(free))


class Interval(Support):
    """Bounds may be infinite, and may differ by entry."""

    def __init__(self, lower: Any, upper: Any) -> None:
        self.lower = np.asarray(-np.inf if lower is None else lower, float)
        self.upper = np.asarray(np.inf if upper is None else upper, float)
        self.has_lower, self.has_upper = np.isfinite(self.lower), np.isfinite(self.upper)

    def contains(self, values: Array) -> Array:
        if values.dtype == np.float32:  # a draw on a bound is rounded to either side of it
            return (values >= self.lower.astype("f4")) & (values <= self.upper.astype("f4"))
        return (values >= self.lower) & (values <= self.upper)

    def unconstrain(self, values: Array) -> Array:
        above = np.log(np.where(self.has_lower, values - self.lower, 1))
        below = np.log(np.where(self.has_upper, self.upper - values, 1))
        return np.where(self.has_lower | self.has_upper, above - below, values)

    def constrain(self, free: Array) -> tuple[Array, Array]:
        cases = [self.has_lower & self.has_upper, self.has_lower, self.has_upper]
        width = self.upper - self.lower
        between = self.lower + width * special.expit(free)
        slope = np.log(width) + special.log_expit(free) + special.log_expit(-free)
        values = [between, self.lower + np.exp(free), self.upper - np.exp(-free)]
        return np.select(cases, values, free), np.select(cases, [slope, free, -free], 0.0)


class Simplex(Support):
    """The density is over all entries but the last."""

    n_axes, has_equality = 1, True

    def contains(self, values: Array) -> Array:
        return (values >= 0) & (np.abs(values.sum(axis=-1, keepdims=True) - 1) < ROUND_OFF)

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], shape[-1] - 1)

    def unconstrain(self, values: Array) -> Array:
        return np.log(values[..., :-1]) - np.log(values[..., -1:])

    def constrain(self, free: Array) -> tuple[Array, Array]:
        padded = np.concatenate([free, np.zeros((*free.shape[:-1], 1))], axis=-1)
        logs = padded - np.logaddexp.reduce(padded, axis=-1, keepdims=True)
        return np.exp(logs), logs


class Ordered(Support):
    """Entries of another support that rise, or with a ``direction`` of -1 fall."""

    n_axes = 1

    def __init__(self, entries: Support, direction: int = 1) -> None:
        self.entries, self.direction = entries, direction

    def contains(self, values: Array) -> Array:
        rising = self.direction * self.entries.unconstrain(values)
        in_order = (rising[..., 1:] >= rising[..., :-1]).all(axis=-1, keepdims=True)
        return self.entries.contains(values) & in_order

    def unconstrain(self, values: Array) -> Array:
        rising = self.direction * self.entries.unconstrain(values)
        return np.concatenate([rising[..., :1], np.log(np.diff(rising, axis=-1))], axis=-1)

    def constrain(self, free: Array) -> tuple[Array, Array]:
        rising = np.concatenate([free[..., :1], np.exp(free[..., 1:])], axis=-1).cumsum(axis=-1)
        values, terms = self.entries.constrain(self.direction * rising)
        return values, row_sums(terms) + row_sums(free[..., 1:])


class ZeroSum(Support):
    """Entries that sum to zero along each trailing axis. The density is over that subspace."""

    has_equality = True

    def __init__(self, n_axes: int) -> None:
        self.n_axes, self.axes = n_axes, range(-n_axes, 0)

    def contains(self, values: Array) -> Array:
        sums = [
            np.abs(values.sum(axis)) <= ROUND_OFF * np.abs(values).sum(axis) for axis in self.axes
        ]
        return np.all([_in_every_entry(holds) for holds in sums], axis=0)

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape[: -self.n_axes], *(size - 1 for size in shape[-self.n_axes :]))

    def unconstrain(self, values: Array) -> Array:
        for axis in self.axes:
            basis = linalg.helmert(values.shape[axis])
            values = np.moveaxis(np.moveaxis(values, axis, -1) @ basis.T, -1, axis)
        return values

    def constrain(self, free: Array) -> tuple[Array, Array]:
        for axis in self.axes:
            basis = linalg.helmert(free.shape[axis] + 1)
            free = np.moveaxis(np.moveaxis(free, axis, -1) @ basis, -1, axis)
        return free, np.zeros(len(free))


def _diagonal(matrices: Array) -> Array:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def _triangle(matrices: Array, offset: int) -> Array:
    rows, columns = np.tril_indices(matrices.shape[-1], offset)
    return matrices[..., rows, columns]


def _from_triangle(packed: Array, offset: int) -> Array:
    size = isqrt(2 * packed.shape[-1]) - offset
    matrices = np.zeros((*packed.shape[:-1], size, size))
    rows, columns = np.tril_indices(size, offset)
    matrices[..., rows, columns] = packed
    return matrices


class Cholesky(Support):
    """Lower triangular with a positive diagonal. The density is over the triangle."""

    n_axes, offset = 2, 0

    def contains(self, values: Array) -> Array:
        return (np.triu(values, 1) == 0) & (_diagonal(values) >= 0)[..., None]

    def free_shape(self, shape: Shape) -> Shape:
        size = shape[-1] + self.offset
        return (*shape[:-2], size * (size + 1) // 2)

    def unconstrain(self, values: Array) -> Array:
        on_diagonal = np.eye(values.shape[-1], dtype=bool)
        return _triangle(np.where(on_diagonal, np.log(_diagonal(values))[..., None], values), 0)

    def constrain(self, free: Array) -> tuple[Array, Array]:
        logs = _from_triangle(free, 0)
        on_diagonal = np.eye(logs.shape[-1], dtype=bool)
        return np.where(on_diagonal, np.exp(_diagonal(logs))[..., None], logs), _diagonal(logs)


class CholeskyCorrelation(Cholesky):
    """Its rows have unit length. The density is over the entries below the diagonal."""

    offset, has_equality = -1, True

    def contains(self, values: Array) -> Array:
        lengths = (values**2).sum(axis=-1, keepdims=True)
        return super().contains(values) & (np.abs(lengths - 1) < ROUND_OFF)

    def unconstrain(self, values: Array) -> Array:
        return _triangle(values / _diagonal(values)[..., None], -1)

    def constrain(self, free: Array) -> tuple[Array, Array]:
        rows = _from_triangle(free, -1)
        rows += np.eye(rows.shape[-1])
        rows /= np.linalg.norm(rows, axis=-1, keepdims=True)
        return rows, (np.arange(rows.shape[-1]) + 2) * np.log(_diagonal(rows))


class Gram(Support):
    """A Cholesky factor times its transpose. The density is over the same triangle."""

    n_axes, has_equality = 2, True

    def __init__(self, factor: Cholesky) -> None:
        self.factor = factor

    def contains(self, values: Array) -> Array:
        scale = np.sqrt(_diagonal(values))
        unit = np.nan_to_num(values / scale[..., None] / scale[..., None, :], nan=-1)
        holds = np.abs(unit - unit.swapaxes(-1, -2)) < ROUND_OFF
        if self.factor.offset:
            holds &= np.abs(scale[..., None] - 1) < ROUND_OFF
        return holds & (np.linalg.eigvalsh(unit.clip(-2, 2))[..., None] > 0)

    def free_shape(self, shape: Shape) -> Shape:
        return self.factor.free_shape(shape)

    def unconstrain(self, values: Array) -> Array:
        inside = _in_every_entry(self.contains(values))
        factors = np.full(values.shape, np.nan)
        factors[inside] = np.linalg.cholesky(values[inside])
        return self.factor.unconstrain(factors)

    def constrain(self, free: Array) -> tuple[Array, Array]:
        factors, terms = self.factor.constrain(free)
        # A column's diagonal entry scales each of the triangle's entries in that column.
        powers = np.arange(factors.shape[-1], 0, -1) + self.factor.offset
        squaring = 0.0 if self.factor.offset else np.log(2)
        terms = terms + powers * np.log(_diagonal(factors)) + squaring
        return factors @ factors.swapaxes(-1, -2), terms


class PackedCholesky(Support):
    """A Cholesky factor's triangle, row after row."""

    n_axes = 1

    def contains(self, values: Array) -> Array:
        return _diagonal(_from_triangle(values, 0)) >= 0

    def unconstrain(self, values: Array) -> Array:
        return Cholesky().unconstrain(_from_triangle(values, 0))

    def constrain(self, free: Array) -> tuple[Array, Array]:
        factors, terms = Cholesky().constrain(free)
        return _triangle(factors, 0), terms


NAMED: dict[str, Support] = {
    "real": Support(),
    "positive": Interval(0, None),
    "simplex": Simplex(),
    "ordered": Ordered(Support()),
    "positive_ordered": Ordered(Interval(0, None)),
    "correlation": Gram(CholeskyCorrelation()),
    "covariance": Gram(Cholesky()),
    "cholesky_correlation": CholeskyCorrelation(),
    "discrete": Support(),
}

# A name in NAMED, (lower, upper) bounds, or a Support that only an adapter gives.
SupportLike = str | tuple[Any, Any] | Support


def as_support(given: SupportLike) -> Support:
    if isinstance(given, Support):
        return given
    return NAMED[given] if isinstance(given, str) else Interval(*given)


def contains(support: SupportLike, values: Array) -> Array:
    """Whether each row lies in the support, or on its edge."""
    if support == "discrete":
        return np.ones(len(values), bool)
    with np.errstate(all="ignore"):
        return _in_every_entry(as_support(support).contains(values))


def between(lower: Any, upper: Any) -> SupportLike:
    """The support with these bounds, in its simplest form."""
    interval = Interval(lower, upper)
    lower, upper = (
        x.item(0) if x.size and (x == x.item(0)).all() else x
        for x in (interval.lower, interval.upper)
    )
    if np.all(upper == np.inf) and (np.all(lower == 0) or np.all(lower == -np.inf)):
        return "positive" if np.all(lower == 0) else "real"
    return lower, upper


def tied_support(
    constrain: Callable[[Array], Any], free_shape: Shape, shape: Shape
) -> SupportLike | None:
    """The support onto which a library's map takes fewer real numbers than there are entries.

    A smooth map that meets a set's equalities at a random point meets them everywhere.
    """
    free = np.random.default_rng(0).normal(0, 0.05, free_shape)  # small, to stay well conditioned
    values = np.array([constrain(free), constrain(-free)], float)
    known: list[SupportLike] = [ZeroSum(n_axes + 1) for n_axes in range(len(shape))]
    if shape:
        known.append("simplex")
    if len(shape) > 1 and shape[-1] == shape[-2]:
        known += ["cholesky_correlation", "correlation", "covariance", Cholesky()]
    for support in known if values.shape[1:] == shape else ():
        size = prod(as_support(support).free_shape(shape))
        if size == free.size and contains(support, values).all():
            return support
    return None


def holding(given: SupportLike, values: Array) -> SupportLike:
    """The support if it holds the values; else that without its order, or without its bounds.

    An entry that never varies loses its bounds too, and with them its Jacobian.
    """
    support = as_support(given)
    if support.has_equality or contains(given, values).all():
        if isinstance(support, Interval) and (fixed := (values == values[0]).all(axis=0)).any():
            return np.where(fixed, -np.inf, support.lower), np.where(fixed, np.inf, support.upper)
        return given
    return holding(support.entries, values) if isinstance(support, Ordered) else "real"


def without_round_off(given: SupportLike, values: Array) -> Array:
    """Values that meet the support's equalities in float64, as libraries demand of them."""
    support = as_support(given)
    if not support.has_equality:
        return values
    values = values.astype(float)
    exact = support.constrain(support.unconstrain(values))[0]
    near = contains(support, values) & _in_every_entry(np.isfinite(exact))
    values[near] = exact[near]
    return values


class Coordinates:
    """The continuous variables of a point, side by side as unconstrained (batch, size) numbers."""

    def __init__(self, support: Mapping[str, SupportLike], shapes: Mapping[str, Shape]) -> None:
        self._supports = {n: as_support(kind) for n, kind in support.items() if kind != "discrete"}
        self._shapes = {n: kind.free_shape(shapes[n]) for n, kind in self._supports.items()}
        self.columns: dict[str, slice] = {}
        self.size = 0
        for name, shape in self._shapes.items():
            self.columns[name] = slice(self.size, self.size + prod(shape))
            self.size += prod(shape)

    def unconstrain(self, point: Mapping[str, Array]) -> Array:
        """A row on the edge of its support, or outside it, is not finite."""
        free = np.empty((len(next(iter(point.values()))), self.size))
        with np.errstate(all="ignore"):
            for name, support in self._supports.items():
                block = free[:, self.columns[name]]
                block[:] = support.unconstrain(np.asarray(point[name], float)).reshape(block.shape)
        return free

    def constrain(self, free: Array) -> tuple[Point, Array]:
        """The point, and the log Jacobian that turns its log density into that of ``free``."""
        point, log_jacobian = {}, np.zeros(len(free))
        with np.errstate(all="ignore"):
            for name, support in self._supports.items():
                block = free[:, self.columns[name]].reshape(len(free), *self._shapes[name])
                point[name], terms = support.constrain(block)
                log_jacobian += row_sums(terms)
        return point, log_jacobian
