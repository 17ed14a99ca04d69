"""Climbing a log density, and sorting the places where climbs end into hills."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize

from arviz_multimodal._runtime import Array

Slope = Callable[[Array], tuple[float, Array]]

MOST_STEPS = 300
FLAT = 1e-3  # a gradient, per width of the draws, at which the top is nearer than matters
CLIFF = 1e3  # how far below its start a climb is told that it fell, where there is no density
SHALLOW = 1.0  # a dip in log density that any sampler crosses
WAYPOINTS = np.array([0.382, 0.618, 0.146, 0.854])  # uneven, as aliases lie at even spaces
SAME_HEIGHT = 0.02  # well above the error of a climb that ended
SAME_PLACE = 0.25  # widths of the draws, likewise
REACHED = 2.0  # widths: a prior that moved a copy further would leave it beyond importance sampling
WIDEST = 100.0  # times the draws' width. A flat direction, as of a rotation, counts as that.
NUDGE = 1e-4  # widths: the step of a difference of gradients
MOST_CURVED = 300  # parameters. With more, a Hessian costs more than a climb.


class Optimum(NamedTuple):
    position: Array
    height: float


class Climber:
    """L-BFGS in units of the draws' ``widths``, within ``bounds``."""

    def __init__(self, slope: Slope, widths: Array) -> None:
        self.slope, self.widths = slope, widths
        self.bounds = np.tile([-np.inf, np.inf], (len(widths), 1))

    def height(self, position: Array) -> float:
        return self._defined(position)[0]

    def _defined(self, position: Array) -> tuple[float, Array]:
        """Minus infinity wherever the model has no answer."""
        try:
            height, gradient = self.slope(position)
            if np.isfinite(height) and np.isfinite(gradient).all():
                return height, gradient
        except (ArithmeticError, ValueError):  # such as a matrix that cannot be factorised
            pass
        return -np.inf, np.zeros(len(position))

    def is_inside(self, position: Array) -> bool:
        return np.allclose(position, position.clip(*self.bounds.T))

    def climb(self, start: Array, *, fenced: bool = True) -> Optimum | None:
        """None if there is no density at the start."""
        bounds = self.bounds.T if fenced else np.array([[-np.inf], [np.inf]])
        start = start.clip(*bounds)
        if not np.isfinite(start).all() or (first := self.height(start)) == -np.inf:
            return None

        def depth(offset: Array) -> tuple[float, Array]:
            height, gradient = self._defined(start + offset * self.widths)
            return -height if height > -np.inf else CLIFF - first, -gradient * self.widths

        limits = (bounds - start) / self.widths
        found = optimize.minimize(
            depth,
            np.zeros(len(start)),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(*limits) if np.isfinite(limits).any() else None,
            options={"maxiter": MOST_STEPS, "gtol": FLAT, "ftol": 1e-11},
        )
        end = start + found.x * self.widths
        return Optimum(end, self.height(end))

    def fence_funnels(self, draws: Array, starts: Array) -> None:
        """Stop at the median any entry that most climbs from the draws take beyond them all.

        The density rises there but the mass does not, as with the scale of a hierarchical prior.
        The furthest goes first, since the others may only follow it.
        """
        low, middle, high = np.quantile(draws, [0, 0.5, 1], axis=0)
        while ends := [found.position for found in map(self.climb, starts) if found]:
            beyond = np.median([low - ends, ends - high], axis=1) / self.widths
            if (furthest := beyond.max()) <= 0:
                return
            side, entry = np.nonzero(beyond >= furthest / 2)
            self.bounds[entry, side] = middle[entry]

    def shape(self, top: Optimum) -> tuple[float, Array]:
        """The log mass by Laplace's method, up to a constant, and each entry's width there.

        An entry that a fence holds keeps the width of the draws.
        """
        size = len(self.widths)
        if size > MOST_CURVED:
            return top.height, self.widths
        moved = top.position + NUDGE * np.diag(self.widths)
        gradients = np.array([self._defined(position)[1] for position in moved])
        curvature = (self._defined(top.position)[1] - gradients) * self.widths / NUDGE
        is_held = (np.abs(self.bounds.T - top.position) < NUDGE * self.widths).any(axis=0)
        curvature = np.where(is_held | is_held[:, None], np.eye(size), curvature + curvature.T) / 2
        along_axes, along_entries = (
            np.abs(values).clip(WIDEST**-2)
            for values in (np.linalg.eigvalsh(curvature), np.diag(curvature))
        )
        return top.height - np.log(along_axes).sum() / 2, self.widths / np.sqrt(along_entries)

    def are_joined(self, one: Optimum, other: Optimum) -> bool:
        """Whether the two lie on one ridge or plateau, with no valley on the line between."""
        floor = min(one.height, other.height) - SHALLOW
        line = one.position + WAYPOINTS[:, None] * (other.position - one.position)
        return all(self.height(position) > floor for position in line)


@dataclass(eq=False)
class Hill:
    """An optimum with its copies, and those that no valley parts from it."""

    top: Optimum
    log_mass: float
    widths: Array
    hits: int = 0
    draw: int | None = None  # the position among all draws of one that climbs to it


class Hills:
    """``unfold`` takes positions to their values without the symmetry, in widths of the draws.

    With ``copies_are_weighed``, a copy that the prior has raised or lowered is no new hill.
    """

    def __init__(
        self, climber: Climber, unfold: Callable[[Array], Array], *, copies_are_weighed: bool
    ) -> None:
        self._climber, self._unfold, self._copies_are_weighed = climber, unfold, copies_are_weighed
        self.found: list[Hill] = []
        self._ends: list[tuple[Optimum, Hill]] = []

    def sort(self, optima: list[Optimum]) -> list[Hill]:
        """The hill of each."""
        if not optima:
            return []
        tops = [hill.top for hill in self.found]
        places = self._unfold(np.array([each.position for each in tops + optima]))
        known = dict(zip(self.found, places, strict=False))
        for optimum, place in zip(optima, places[len(tops) :], strict=True):
            hill = self._with_copy(optimum, place, known) or self._beside(optimum)
            if hill is None:
                hill = Hill(optimum, *self._climber.shape(optimum))
                self.found.append(hill)
                known[hill] = place
            elif optimum.height > hill.top.height + SAME_HEIGHT:
                hill.top, known[hill] = optimum, place
                hill.log_mass, hill.widths = self._climber.shape(optimum)
            self._ends.append((optimum, hill))
        return [hill for _, hill in self._ends[-len(optima) :]]

    def _with_copy(self, optimum: Optimum, place: Array, known: dict[Hill, Array]) -> Hill | None:
        for hill, other in known.items():
            is_level = abs(hill.top.height - optimum.height) < SAME_HEIGHT
            if is_level or self._copies_are_weighed:
                distance = np.abs(place - other).max()
                if is_level and distance < SAME_PLACE:
                    return hill
                # Two optima that lay as close before aligning are no copies.
                raw = np.abs(optimum.position - hill.top.position) / self._climber.widths
                if self._copies_are_weighed and distance < REACHED < raw.max():
                    return hill
        return None

    def _beside(self, optimum: Optimum) -> Hill | None:
        level = [end for end in self._ends if abs(end[0].height - optimum.height) < SHALLOW]
        if not level:
            return None
        offsets = np.array([other.position for other, _ in level]) - optimum.position
        other, hill = level[np.linalg.norm(offsets / self._climber.widths, axis=1).argmin()]
        return hill if self._climber.are_joined(optimum, other) else None
