"""Views: how variables were stored, where a symmetry is simple on something made from them.

A view is undone, the result is moved like any variable, and the view is redone. That move does not
keep volumes, but it keeps those of the undone values. So a density is compared between copies
after subtracting `View.log_jacobian`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.symmetry._transform import Transform
from arviz_multimodal.symmetry._ways import WAYS

Point = dict[str, Array]

OUT_OF_RANGE = 1e-6  # of the largest value: far above round-off, far below a misplaced entry
STEP = 1e-6  # of a finite difference, relative to the entry
SAME_VOLUME = 1e-4  # a log Jacobian that moves no mass, and is above a finite difference's error


@dataclass(frozen=True, eq=False)
class View(ABC):
    """``stored`` are the variables that it gives, and ``parents`` the others that it reads."""

    stored: tuple[str, ...]
    parents: tuple[str, ...] = field(default=(), kw_only=True)

    @abstractmethod
    def follow(self, transform: Transform, before: Point, after: Point) -> Point:
        """The stored variables, once all others have moved from ``before`` to ``after``."""

    def log_jacobian(self, point: Point) -> Array:
        """From the stored variables to coordinates whose volumes the symmetry keeps."""
        return np.zeros(len(point[self.stored[0]]))


@dataclass(frozen=True, eq=False)
class Undoable(View):
    """Once undone, the values follow in that ``way`` along those ``axes``."""

    axes: tuple[int, ...]
    way: str = field(default="along", kw_only=True)

    @abstractmethod
    def undo(self, point: Point) -> Array:
        """The (batch, ...) values on which the symmetry is simple."""

    @abstractmethod
    def redo(self, values: Array, point: Point) -> Point:
        """The stored variables that give these values, or NaN. ``point`` has all the others."""

    def follow(self, transform: Transform, before: Point, after: Point) -> Point:
        with np.errstate(all="ignore"):
            moved = WAYS[self.way](transform, self.undo(before), self.axes)
            return self.redo(moved, after | {name: before[name] for name in self.stored})

    def _own(self, point: Point) -> Array:
        return np.asarray(point[self.stored[0]], float)


@dataclass(frozen=True, eq=False)
class Sticks(Undoable):
    """Fractions of what is left of a stick, for ``size`` weights.

    If the last weight ``takes_rest``, a fraction for it is ignored. Otherwise the rest stays put.
    """

    size: int
    takes_rest: bool

    def _fractions(self, point: Point) -> Array:
        return np.moveaxis(self._own(point), self.axes[0], -1)[..., : self.size - self.takes_rest]

    def undo(self, point: Point) -> Array:
        fractions = self._fractions(point)
        ones = np.ones_like(fractions[..., :1])
        left = np.cumprod(np.concatenate([ones, 1 - fractions], -1), -1)
        pieces = np.concatenate([fractions, ones], -1) * left
        return np.moveaxis(pieces[..., : self.size], -1, self.axes[0])

    def redo(self, values: Array, point: Point) -> Point:
        weights, old = np.moveaxis(values, self.axes[0], -1), self._fractions(point)
        rest = 0 if self.takes_rest else np.prod(1 - old, -1, keepdims=True)
        left = np.cumsum(weights[..., ::-1], -1)[..., ::-1] + rest  # no small number cancels
        # A fraction of exactly 0 or 1 has no density, and the latter loses all later weights.
        limits = np.finfo(float)
        fractions = np.nan_to_num(weights / left, nan=0.5).clip(limits.tiny, 1 - limits.epsneg)
        found = np.moveaxis(self._own(point), self.axes[0], -1).copy()
        found[..., : old.shape[-1]] = fractions[..., : old.shape[-1]]
        return {self.stored[0]: np.moveaxis(found, -1, self.axes[0])}

    def log_jacobian(self, point: Point) -> Array:
        fractions = self._fractions(point)[..., :-1]
        return _by_row(np.log1p(-fractions) * np.arange(fractions.shape[-1], 0, -1))


@dataclass(frozen=True, eq=False)
class LinkedSticks(Sticks):
    """Fractions that are the ``cdf`` of real numbers, as in logit and probit stick-breaking."""

    link: Any  # a distribution from scipy.stats

    def _own(self, point: Point) -> Array:
        return self.link.cdf(super()._own(point))

    def redo(self, values: Array, point: Point) -> Point:
        return {name: self.link.ppf(x) for name, x in super().redo(values, point).items()}

    def log_jacobian(self, point: Point) -> Array:
        return super().log_jacobian(point) + _by_row(self.link.logpdf(point[self.stored[0]]))


@dataclass(frozen=True, eq=False)
class CholeskyFactor(Undoable):
    """Of a covariance or correlation matrix. If ``is_packed``, its triangle row after row."""

    size: int
    is_correlation: bool = False
    is_packed: bool = False

    def _factor(self, point: Point) -> Array:
        values = self._own(point)
        if not self.is_packed:
            return values
        factor = np.zeros((*values.shape[:-1], self.size, self.size))
        factor[..., *np.tril_indices(self.size)] = values
        return factor

    def undo(self, point: Point) -> Array:
        factor = self._factor(point)
        return factor @ factor.mT

    def redo(self, values: Array, point: Point) -> Point:
        # Column by column, since NumPy's gives up on the whole batch if one matrix is singular.
        factor = np.zeros(values.shape)
        for j in range(self.size):
            column = values[..., j:, j] - np.vecdot(factor[..., j:, :j], factor[..., j, None, :j])
            factor[..., j:, j] = column / np.sqrt(column[..., :1])
        packed = factor[..., *np.tril_indices(self.size)] if self.is_packed else factor
        return {self.stored[0]: packed}

    def log_jacobian(self, point: Point) -> Array:
        diagonal = np.diagonal(self._factor(point), axis1=-2, axis2=-1)
        return _by_row(np.log(diagonal) * (np.arange(self.size, 0, -1) - self.is_correlation))


@dataclass(frozen=True, eq=False)
class AgainstLast(Undoable):
    """Differences from the last column, without its zero."""

    def undo(self, point: Point) -> Array:
        values = self._own(point)
        return np.concatenate([values, 0 * values.take([0], self.axes[0])], self.axes[0])

    def redo(self, values: Array, point: Point) -> Point:
        axis = self.axes[0]
        return {self.stored[0]: np.delete(values - values.take([-1], axis), -1, axis)}


@dataclass(frozen=True, eq=False)
class Linear(Undoable):
    """``offset`` plus ``matrix`` times the stored entries, some of them ``logged``.

    A vector scattered into a matrix is one, and so are a cumulative sum and, in logs, a cumulative
    product. Whatever the matrix ignores stays put.
    """

    matrix: Array  # (stored entry, undone entry)
    offset: Array  # in the shape of one undone draw
    logged: tuple[str, ...] = ()

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.pinv(self.matrix, rcond=OUT_OF_RANGE)

    def undo(self, point: Point) -> Array:
        entries = side_by_side(point, self.stored, self.logged)
        return (entries @ self.matrix).reshape(-1, *self.offset.shape) + self.offset

    def redo(self, values: Array, point: Point) -> Point:
        change = (values - self.undo(point)).reshape(len(values), -1)
        step = change @ self._inverse
        missed = np.abs(step @ self.matrix - change).max(axis=1)
        step[missed > OUT_OF_RANGE * np.abs(values).reshape(change.shape).max(axis=1)] = np.nan
        entries = side_by_side(point, self.stored, self.logged) + step
        return taken_apart(entries, {name: point[name] for name in self.stored}, self.logged)

    def log_jacobian(self, point: Point) -> Array:
        logs = (_by_row(np.log(np.asarray(point[name], float))) for name in self.logged)
        return super().log_jacobian(point) - sum(logs)


@dataclass(frozen=True, eq=False)
class NonCentred(Undoable):
    """``mean + scale * z``, entry by entry, where ``coefficients`` gives the first two."""

    coefficients: Callable[[Point], tuple[Array, Array]]

    def undo(self, point: Point) -> Array:
        mean, scale = self.coefficients(point)
        return mean + scale * self._own(point)

    def redo(self, values: Array, point: Point) -> Point:
        mean, scale = self.coefficients(point)
        return {self.stored[0]: (values - mean) / scale}

    def log_jacobian(self, point: Point) -> Array:
        scale = self.coefficients(point)[1]
        return super().log_jacobian(point) + _by_row(np.log(np.abs(scale)))


@dataclass(frozen=True, eq=False)
class Involution(View):
    """A ``function`` that is its own inverse, and is applied where a transform's sign is negative.

    ``example`` has a few draws of all that it reads. Volumes are those of the ``measured``
    variables, and ``complete`` gives the variables that a point lacks.
    """

    function: Callable[[Point], Mapping[str, Any]]
    example: Point
    measured: tuple[str, ...]
    complete: Callable[[Point], Point] | None = None

    def flipped(self, point: Point) -> Point:
        if self.complete and self.example.keys() - point.keys():
            point = self.complete(point) | point
        with np.errstate(all="ignore"):
            found = self.function(copied({name: point[name] for name in self.example}))
        return {name: np.asarray(found[name]) for name in self.stored}

    def follow(self, transform: Transform, before: Point, after: Point) -> Point:
        is_flipped = transform.sign[:, 0] < 0
        return {
            name: np.where(is_flipped, values.T, before[name].T).T
            for name, values in self.flipped(before).items()
            if name in before
        }

    def log_jacobian(self, point: Point) -> Array:
        """Half that of the function, which a flip negates: so the two halves make up the whole."""
        if self._keeps_volume:
            return np.zeros(len(point[next(iter(point))]))
        return self._log_determinant(point) / 2

    @cached_property
    def _keeps_volume(self) -> bool:
        return bool((np.abs(self._log_determinant(self.example)) < SAME_VOLUME).all())

    def _log_determinant(self, point: Point) -> Array:
        """By finite differences, on the side that does not cross a jump such as an angle's seam."""
        names = tuple(name for name in self.measured if self.example[name].dtype.kind == "f")
        if not names:
            return np.zeros(1)
        like = {name: point[name] for name in names}

        def at(entries: Array) -> Array:
            return side_by_side(self.flipped(point | taken_apart(entries, like, ())), names, ())

        entries = side_by_side(point, names, ())
        usual, steps, columns = at(entries), STEP * np.abs(entries).clip(STEP**0.5), []
        for column, unit in enumerate(np.eye(entries.shape[1])):
            up, down = (side * (at(entries + side * steps * unit) - usual) for side in (1, -1))
            jumps = np.abs(up - down) > np.minimum(np.abs(up), np.abs(down))
            slope = np.where(jumps, np.where(np.abs(up) < np.abs(down), up, down), (up + down) / 2)
            columns.append(slope / steps[:, [column]])
        return np.linalg.slogdet(np.stack(columns, axis=2))[1]


def copied(point: Point) -> Point:
    """In double precision, for a user's function, which may work in place."""
    return {
        name: np.array(x, float if x.dtype.kind == "f" else x.dtype) for name, x in point.items()
    }


def agree(first: Array, second: Array) -> bool:
    """Equal but for the round-off of draws stored in single precision."""
    if first.shape != second.shape:
        return False
    size = np.abs(second[np.isfinite(second)].astype(float)).max(initial=0)
    with np.errstate(invalid="ignore"):
        return bool(np.allclose(first, second, 1e-4, 1e-5 * size, equal_nan=True))


def follow_views(views: Iterable[View], transform: Transform, before: Point, after: Point) -> Point:
    """The point once it has moved, given that all but the views' own variables have."""
    for view in views:
        after = after | view.follow(transform, before, after)
    return after


def side_by_side(point: Point, names: tuple[str, ...], logged: tuple[str, ...]) -> Array:
    """Some variables as (batch, entry)."""
    parts = {name: np.asarray(point[name], float).reshape(len(point[name]), -1) for name in names}
    return np.hstack([np.log(x) if name in logged else x for name, x in parts.items()])


def taken_apart(entries: Array, like: Mapping[str, Array], logged: tuple[str, ...]) -> Point:
    """Undo `side_by_side`."""
    parts = np.split(entries, np.cumsum([x[0].size for x in like.values()])[:-1], axis=1)
    return {
        name: (np.exp(part) if name in logged else part).reshape(-1, *like[name].shape[1:])
        for name, part in zip(like, parts, strict=True)
    }


def _by_row(terms: Array) -> Array:
    return terms.sum(axis=tuple(range(1, terms.ndim)))
