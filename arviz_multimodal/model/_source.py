"""What a model must provide, whichever library it was written with."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.model._support import Point, Shape, SupportLike

# "other" holds what may be prior or likelihood: Potentials, factors, a lone log_density.
# "jacobian" is what the library's sampler adds to the log density that it stores.
Term = Literal["prior", "likelihood", "other", "jacobian"]

IMPROPER = "the distribution of {!r} is improper, so there is none. Give it a proper one"
BY_HAND = (
    "the prior of {!r} has a hand-written density, which may not integrate to one. Build it from "
    "the library's distributions, or pass the model as plain functions that keep every constant"
)
RANDOM = (
    "The model's log density is random, as with {}. Pass a model whose density is the same each "
    "time, or leave out model=."
)


class Unnormalised(Exception):
    """The model's density lacks a constant that cannot be found. The message says why."""


@dataclass(frozen=True)
class FreeVariable:
    support: SupportLike
    shape: Shape
    # Each axis's name and labels in the model, where it has them.
    dims: Mapping[str, tuple[object, ...] | None] = field(default_factory=dict)
    is_cut: bool = False  # it may be confined, and its prior was not normalised for that
    n_ordered: int = 0  # leading entries along the last axis, if their order is all that cuts it
    is_walled: bool = False  # it is confined to part of `support`, which `Source.reaches` knows
    is_mapped: bool = True  # `support` has as many dimensions as the set that it lies in


class Source(ABC):
    """A model's log density, term by term, on a batch of points."""

    terms: frozenset[Term]  # those that the model has

    @abstractmethod
    def free_variables(self, example: Point) -> dict[str, FreeVariable]:
        """The variables of the density, given a few draws of everything that was stored."""

    @abstractmethod
    def evaluate(self, term: Term, point: Point) -> Array:
        """One number a row."""

    def deterministics(self, point: Point) -> Point:
        return {}

    def mixtures(self) -> list[str]:
        """Its observed mixtures or, if it has none, its variables of categorical labels."""
        return []

    def components(self, name: str, point: Point) -> Array:
        """For one of `mixtures`: each item's log weight and density, as (batch, *items, k)."""
        raise NotImplementedError

    def reaches(self, point: Point) -> Array:
        """By row, whether the sampler could reach the point. Asked if a variable `is_walled`."""
        raise NotImplementedError

    def count_reached(self, n_draws: int, rng: np.random.Generator) -> tuple[int, int]:
        """How many draws of the uncut prior it could reach, and how many more are in doubt."""
        raise NotImplementedError

    def log_excess(self) -> float:
        """What wrong normalising constants add to the log density. It may raise `Unnormalised`."""
        return 0.0
