"""Groups that shift: the motions of a set of points, and whole turns of an angle."""

import math
from dataclasses import dataclass

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.symmetry._group import Reach, Symmetry
from arviz_multimodal.symmetry._rotation import ROTATION
from arviz_multimodal.symmetry._transform import Transform


@dataclass(frozen=True)
class Motion(Symmetry):
    """A rotation or reflection, then one factor for all columns if it ``scales``, then a shift."""

    scales: bool = False

    @property
    def name(self) -> str:
        return "rotation, shift and change of size" if self.scales else "rotation and shift"

    def reach(self, size: int) -> Reach:
        return Reach(permutes=True, flips=True, mixes=True, shifts=True)

    def count(self, size: int) -> float:
        return math.inf

    def generators(self, size: int) -> Transform:
        """Those of the rotations, one shift and, if it scales, one enlargement."""
        turns = ROTATION.generators(size).matrix()
        matrices = np.concatenate([turns, [np.eye(size), 1.5 * np.eye(size)][: 1 + self.scales]])
        shift = np.zeros(matrices.shape[:2])
        shift[len(turns), 0] = 1
        return Transform.rotating(matrices)._replace(shift=shift)

    def sample(self, size: int, n_elements: int, rng: np.random.Generator) -> Transform:
        """There is no uniform distribution, so shifts stay near 0 and scales near 1."""
        scale = rng.lognormal(0, 0.5 * self.scales, (n_elements, 1)).repeat(size, axis=1)
        shift = rng.standard_normal((n_elements, size))
        return ROTATION.sample(size, n_elements, rng)._replace(scale=scale, shift=shift)

    def match(self, scores: Array) -> Transform:
        """For draws that have been centred, and brought to one size."""
        return ROTATION.match(scores)

    def store(self, transform: Transform) -> dict[str, Array]:
        kept = ("shift", "scale")[: 1 + self.scales]
        parts = transform.parts
        return {"rotation": transform.matrix()} | {n: parts[n] for n in kept if n in parts}


@dataclass(frozen=True)
class Turns(Symmetry):
    """Shifts by whole multiples of a period."""

    period: float

    @property
    def name(self) -> str:
        return f"shift by a multiple of {self.period:g}"

    def reach(self, size: int) -> Reach:
        return Reach(shifts=True)

    def count(self, size: int) -> float:
        return math.inf

    def generators(self, size: int) -> Transform:
        return self.by(np.eye(size))

    def sample(self, size: int, n_elements: int, rng: np.random.Generator) -> Transform:
        """There is no uniform distribution, so this turns at most once either way."""
        return self.by(rng.integers(-1, 2, (n_elements, size)))

    def by(self, turns: Array) -> Transform:
        """From (sample, column) numbers of turns."""
        return Transform.identity(*turns.shape)._replace(shift=turns * self.period)

    def store(self, transform: Transform) -> dict[str, Array]:
        return {"shift": transform.parts["shift"]}
