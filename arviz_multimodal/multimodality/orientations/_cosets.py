"""Several finite symmetries as one group, and its cosets under the elements that are exact.

An element is coded as a permutation of points, so that ``second[first]`` is a product whatever
the symmetries are. A copy is named by the element that aligns it. An exact symmetry ``h`` acts on
raw draws, so ``code`` and ``code[h]`` are copies of one orientation.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from arviz_multimodal._runtime import Array
from arviz_multimodal.symmetry import Symmetry, Transform

MAX_MOVES = 4096


class _SignedColumns:
    """The points are the columns, and then their negatives."""

    def __init__(self, size: int) -> None:
        self.size, self.n_points, self.base = size, 2 * size, np.arange(size)

    def encode(self, transform: Transform) -> Array:
        back = transform.inverse()
        images = back.permutation + self.size * (back.sign < 0)
        return np.concatenate([images, (images + self.size) % self.n_points], axis=1)

    def decode(self, codes: Array) -> Transform:
        flipped, column = np.divmod(codes[:, : self.size], self.size)
        return Transform(column, (1 - 2 * flipped).astype(np.int8)).inverse()


class _ListedElements:
    """For a group that mixes or shifts columns, the points are the images of one generic vector."""

    def __init__(self, elements: Transform) -> None:
        self.elements, self.n_points, self.base = elements, elements.n_rows, np.zeros(1, int)
        start = np.random.default_rng(0).normal(size=elements.size)
        points = elements.move(np.tile(start, (self.n_points, 1)), [1])
        self._first, self._tree = points[0], KDTree(points)
        moved = elements.move(np.tile(points, (self.n_points, 1, 1)), [2])
        self._codes = self._tree.query(moved)[1]
        self._element_sending_first_to = np.argsort(self._codes[:, 0])

    def encode(self, transform: Transform) -> Array:
        images = transform.move(np.tile(self._first, (transform.n_rows, 1)), [1])
        return self._codes[self._element_sending_first_to[self._tree.query(images)[1]]]

    def decode(self, codes: Array) -> Transform:
        return self.elements.rows(self._element_sending_first_to[codes[:, 0]])


class Group:
    """The product of finite symmetries, each given with the size of its axis.

    Attributes
    ----------
    base : array
        Points whose images tell any two elements apart.
    """

    def __init__(self, parts: Sequence[tuple[Symmetry, int]]) -> None:
        self._parts = parts
        self.count = math.prod(int(symmetry.count(size)) for symmetry, size in parts)
        self._codecs = [
            _SignedColumns(size)
            if symmetry.generators(size).keeps_values
            else _ListedElements(symmetry.elements(size))
            for symmetry, size in parts
        ]
        ends = np.cumsum([codec.n_points for codec in self._codecs])
        self._spans = [slice(e - c.n_points, e) for c, e in zip(self._codecs, ends, strict=True)]
        self.identity = np.arange(ends[-1], dtype=np.int32)
        self.base = np.concatenate([codec.base + span.start for codec, span in self._layout])

    @property
    def _layout(self) -> Iterable[tuple[_SignedColumns | _ListedElements, slice]]:
        return zip(self._codecs, self._spans, strict=True)

    def encode(self, transforms: Sequence[Transform]) -> Array:
        """Codes as (element, point), from one transform for each symmetry."""
        pairs = zip(self._layout, transforms, strict=True)
        codes = [codec.encode(transform) + span.start for (codec, span), transform in pairs]
        return np.concatenate(codes, axis=1, dtype=np.int32)

    def decode(self, codes: Array) -> list[Transform]:
        return [codec.decode(codes[:, span] - span.start) for codec, span in self._layout]

    def sample(self, n_elements: int, rng: np.random.Generator) -> Array:
        return self.encode([part.sample(size, n_elements, rng) for part, size in self._parts])

    @cached_property
    def generators(self) -> Array:
        found = []
        for (symmetry, size), (codec, span) in zip(self._parts, self._layout, strict=True):
            own = codec.encode(symmetry.generators(size))
            found.append(np.tile(self.identity, (len(own), 1)))
            found[-1][:, span] = own + span.start
        return np.concatenate(found)

    @cached_property
    def moves(self) -> Array:
        """The generators' conjugates and their inverses: from swaps of neighbours, every swap."""
        moves = fresh = self.generators
        while len(fresh) and len(moves) < min(MAX_MOVES, self.count):
            conjugates = [other[fresh[:, np.argsort(other)]] for other in self.generators]
            fresh = self.unseen(np.concatenate(conjugates), moves)[:MAX_MOVES]
            moves = np.concatenate([moves, fresh])
        return np.concatenate([moves, self.unseen(np.argsort(moves).astype(np.int32), moves)])

    def keys(self, codes: Array) -> Array:
        """One sortable value for each element."""
        images = np.ascontiguousarray(codes[:, self.base], np.int32)
        return images.view(f"V{4 * len(self.base)}")[:, 0]

    def unseen(self, codes: Array, seen: Array) -> Array:
        """The distinct elements that are not among those seen."""
        first = np.unique(self.keys(np.concatenate([seen, codes])), return_index=True)[1]
        return codes[first[first >= len(seen)] - len(seen)]


class Subgroup:
    """A growing subgroup, held as a chain of stabilisers (Sims; Knuth 1991, arXiv:math/9201304).

    Level ``i`` has, for each place to which the subgroup can send base point ``i`` while it fixes
    the earlier ones, one element that does so. Every element is one product over the levels.
    """

    def __init__(self, group: Group) -> None:
        self.group, self._base = group, group.base.tolist()
        self._levels = [{point: group.identity} for point in self._base]
        self._generators: list[list[Array]] = [[] for _ in self._base]

    @property
    def count(self) -> int:
        return math.prod(len(level) for level in self._levels)

    @property
    def n_cosets(self) -> int:
        return self.group.count // self.count

    def __contains__(self, code: Array) -> bool:
        for point, level in zip(self._base, self._levels, strict=True):
            if (image := int(code[point])) != point:
                if image not in level:
                    return False
                code = np.argsort(level[image])[code]
        return True

    def add(self, code: Array, depth: int = 0) -> None:
        if code in self:
            return
        point, level, generators = self._base[depth], self._levels[depth], self._generators[depth]
        generators.append(code)
        products = [code[element] for element in level.values()]
        while products:
            product = products.pop()
            if (image := int(product[point])) in level:
                self.add(np.argsort(level[image]).astype(np.int32)[product], depth + 1)
            else:
                level[image] = product
                products += [generator[product] for generator in generators]

    def canonical(self, codes: Array) -> Array:
        """For each element, the same member of its coset, whichever member it is."""
        for level in self._levels:
            if len(level) > 1:
                chosen = np.array([*level.values()])[codes[:, [*level]].argmin(axis=1)]
                codes = np.take_along_axis(codes, chosen, axis=1)
        return codes

    def scatter(self, codes: Array, rng: np.random.Generator) -> Array:
        """For each element, a uniformly drawn member of its coset."""
        for level in self._levels:
            chosen = np.array([*level.values()])[rng.integers(len(level), size=len(codes))]
            codes = np.take_along_axis(codes, chosen, axis=1)
        return codes

    def cosets(self) -> Array:
        """The canonical member of every coset."""
        found = fresh = self.canonical(self.group.identity[None])
        while len(fresh) and len(found) < self.n_cosets:
            moved = np.concatenate([generator[fresh] for generator in self.group.generators])
            fresh = self.group.unseen(self.canonical(moved), found)
            found = np.concatenate([found, fresh])
        return found
