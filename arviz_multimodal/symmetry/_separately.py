"""A symmetry that acts on several blocks of columns, each with an element of its own."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.symmetry._group import Reach, Symmetry
from arviz_multimodal.symmetry._transform import Transform


@dataclass(frozen=True)
class Separately(Symmetry):
    """The direct product of copies of one group. Its elements are block-diagonal."""

    each: Symmetry
    n_blocks: int

    @property
    def name(self) -> str:
        return self.each.name

    def reach(self, size: int) -> Reach:
        return self.each.reach(size // self.n_blocks)

    def is_finite(self, size: int) -> bool:
        return self.each.is_finite(size // self.n_blocks)

    def count(self, size: int) -> float:
        return self.each.count(size // self.n_blocks) ** self.n_blocks

    def elements(self, size: int) -> Transform:
        own = self.each.elements(size // self.n_blocks)
        choices = np.indices([own.n_rows] * self.n_blocks).reshape(self.n_blocks, -1)
        return side_by_side(own.rows(choices.T.ravel()), self.n_blocks)

    def generators(self, size: int) -> Transform:
        """Each generator in each block, while the others stay."""
        own = self.each.generators(size // self.n_blocks)
        padded = Transform.join([own.rows([0]).neutral(), own])
        choices = np.kron(np.eye(self.n_blocks, dtype=int), np.arange(1, padded.n_rows)[:, None])
        return side_by_side(padded.rows(choices.ravel()), self.n_blocks)

    def sample(self, size: int, n_elements: int, rng: np.random.Generator) -> Transform:
        own = self.each.sample(size // self.n_blocks, n_elements * self.n_blocks, rng)
        return side_by_side(own, self.n_blocks)

    def match(self, scores: Array) -> Transform:
        return side_by_side(self.each.match(_diagonal(scores, self.n_blocks)), self.n_blocks)

    def margins(self, scores: Array, best: Transform) -> Array:
        own = self.each.margins(_diagonal(scores, self.n_blocks), apart(best, self.n_blocks))
        return own.reshape(len(scores), -1)

    def store(self, transform: Transform) -> dict[str, Array]:
        """With a row for each block of each draw."""
        return self.each.store(apart(transform, self.n_blocks))

    def load(self, parts: Mapping[str, Array]) -> Transform:
        return side_by_side(self.each.load(parts), self.n_blocks)


def side_by_side(blocks: Transform, n_blocks: int) -> Transform:
    """Each run of ``n_blocks`` rows as one block-diagonal element."""
    size = blocks.size
    whole: dict[str, Array] = {n: x.reshape(-1, n_blocks * size) for n, x in blocks.parts.items()}
    whole["permutation"] = whole["permutation"] + np.arange(n_blocks).repeat(size) * size
    if blocks.rotation is not None:
        own = blocks.rotation.reshape(-1, n_blocks, size, 1, size)
        spread = own * np.eye(n_blocks)[:, None, :, None]
        whole["rotation"] = spread.reshape(len(own), n_blocks * size, -1)
    return Transform(**whole)


def apart(whole: Transform, n_blocks: int) -> Transform:
    """Undo `side_by_side`."""
    size = whole.size // n_blocks
    home = np.arange(whole.size) // size
    if (whole.permutation // size != home).any():
        raise ValueError("The transform moves a column from one entry of within to another.")
    blocks = {
        name: array.reshape(-1, size) if array.ndim == 2 else _diagonal(array, n_blocks)
        for name, array in whole.parts.items()
    }
    return Transform(**blocks | {"permutation": blocks["permutation"] % size})


def _diagonal(matrices: Array, n_blocks: int) -> Array:
    size = matrices.shape[1] // n_blocks
    tiled = matrices.reshape(-1, n_blocks, size, n_blocks, size)
    return np.einsum("sbibj->sbij", tiled).reshape(-1, size, size)
