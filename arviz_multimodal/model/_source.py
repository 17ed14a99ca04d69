"""What a model must provide, whichever library it was written with."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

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
