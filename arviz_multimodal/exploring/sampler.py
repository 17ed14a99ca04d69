"""What exploring asks of a model's library: gradients, prior draws and a sampler."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.model._support import Point
from arviz_multimodal.model.binding import Density

# A chain starts in its mode and with that mode's widths, so it needs less than the usual 1,000.
WARM_UP = 300
TARGET_ACCEPT = 0.9  # above the usual 0.8, as nobody is there to answer divergences

Transition = tuple[Array, dict[str, float]]  # a position, and statistics under ArviZ's names


class Surface(ABC):
    """A model's log density over positions: rows of unconstrained numbers.

    Points are laid out as the draws are.
    """

    def __init__(self, density: Density) -> None:
        self.density = density

    @abstractmethod
    def positions(self, point: Point) -> Array:
        """A row outside the supports is not finite."""

    @abstractmethod
    def points(self, positions: Array) -> Point: ...

    @abstractmethod
    def slope(self, position: Array) -> tuple[float, Array]:
        """The log density with its Jacobian, and its gradient."""

    @abstractmethod
    def sample_prior(self, n_draws: int, rng: np.random.Generator) -> Point | None:
        """None if the library cannot draw from it, as when it is improper."""


class Sampler(Surface):
    """A surface whose library has NUTS."""

    @abstractmethod
    def transitions(self, start: Array, widths: Array, seed: int) -> Iterator[Transition]:
        """One endless chain, which adapts for `WARM_UP` steps from a metric of these widths."""


def side_by_side(blocks: Iterable[Array]) -> Array:
    return np.hstack([np.reshape(block, (len(block), -1)) for block in blocks]).astype(float)
