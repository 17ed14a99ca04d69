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


@dataclass(frozen=True)
class FreeVariable:
    support: SupportLike
    shape: Shape
    # Each axis's name and labels in the model, where it has them.
    dims: Mapping[str, tuple[object, ...] | None] = field(default_factory=dict)
    is_flat: bool = False  # its prior is improper
    is_cut: bool = False  # a transform confines it, and its prior was not normalised for that
    is_only_ordered: bool = False  # that transform is an order, and nothing more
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

    def log_prior_excess(self) -> float:
        """What the library's normalising constants wrongly add to the log prior."""
        return 0.0

    def sample_prior(self, n_draws: int, rng: np.random.Generator) -> Point:
        """Draws of the variables that are `is_cut`, from their prior before it was cut."""
        raise NotImplementedError
