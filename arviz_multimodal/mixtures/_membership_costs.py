"""Costs that compare which observations belong to each component."""

import numpy as np

from arviz_multimodal._runtime import Array, kernel
from arviz_multimodal._runtime.simd import bare_kernel
from arviz_multimodal.alignment._cost import Cost
from arviz_multimodal.data._spelling import Spelling
from arviz_multimodal.symmetry._transform import Transform

LEAST_PROBABILITY = 1e-6
LEAST_SCALE = 1e-3  # of a cluster, as a share of the data's


class Stephens(Cost):
    """Kullback-Leibler divergence between classification probabilities (Stephens 2000)."""

    def features(self, *block: Array) -> Array:
        probabilities = np.require(block[0], np.float64, ["C", "W"])
        columns = np.empty(probabilities.mT.shape)
        _clip_and_normalise(probabilities, columns)
        return columns.mT

    def invariant(self, features: Array) -> Array:
        return np.vecdot(features.mT, np.log(features.mT)).sum(axis=1)

    def weights(self, reference: Array) -> Array:
        return np.log(reference)

    def constant(self, reference: Array) -> float:
        return 0.0


class Mismatch(Cost):
    """Items labelled otherwise than in the reference: ECR (Papastamoulis and Iliopoulos 2010).

    A draw's table has a row per item, with a one in its component's column. It is never formed.
    """

    def __init__(self, spelling: Spelling) -> None:
        super().__init__()
        self.spelling = spelling

    def features(self, *block: Array) -> Array:
        return self.spelling.encode(block[0]).reshape(len(block[0]), -1)

    def invariant(self, features: Array) -> Array:
        return np.full(len(features), float(features.shape[1]))

    def weights(self, reference: Array) -> Array:
        return reference.argmax(axis=1)[:, None] == np.arange(reference.shape[1])

    def constant(self, reference: Array) -> float:
        return 0.0

    def scores(self, features: Array, weights: Array) -> Array:
        tables = np.zeros((len(features), weights.shape[1], weights.shape[1]))
        cross_tabulate(features, weights.argmax(axis=1), tables)
        return tables

    def total(self, features: Array, transform: Transform) -> Array:
        counts = np.zeros((features.shape[1], transform.size))
        _count_labels(features, np.argsort(transform.permutation, axis=1), counts)
        return counts


class ProbabilityMismatch(Cost):
    """ECR against each item's most probable component (Rodríguez and Walker 2014).

    A draw's table is that of `Mismatch`, above its classification probabilities. Without
    allocations, each item's most probable component in the draw stands in for its label.
    """

    def __init__(self, spelling: Spelling) -> None:
        super().__init__()
        self.labels, self.probabilities = Mismatch(spelling), Cost()

    def features(self, *block: Array) -> tuple[Array, Array]:
        probabilities, *labels = block
        codes = self.labels.features(labels[0] if labels else probabilities.argmax(axis=2))
        return codes, self.probabilities.features(probabilities)

    def invariant(self, features: tuple[Array, Array]) -> Array:
        return self.labels.invariant(features[0])

    def weights(self, reference: Array) -> Array:
        pivot = self.labels.weights(np.split(reference, 2)[1])
        return np.concatenate([pivot, np.zeros_like(pivot)])

    def constant(self, reference: Array) -> float:
        return 0.0

    def scores(self, features: tuple[Array, Array], weights: Array) -> Array:
        return self.labels.scores(features[0], np.split(weights, 2)[0])

    def total(self, features: tuple[Array, Array], transform: Transform) -> Array:
        counts = self.labels.total(features[0], transform)
        return np.concatenate([counts, self.probabilities.total(features[1], transform)])


class DataDistance(Cost):
    """Standardised distance of observations from their cluster (Rodríguez and Walker 2014).

    A cluster's centre and scale are its mean and standard deviation, averaged over draws.
    """

    def __init__(self, spelling: Spelling, observed: Array) -> None:
        super().__init__()
        varying = observed[:, np.ptp(observed, axis=0) > 0]
        self.labels = Mismatch(spelling)
        self.data = (varying - varying.mean(axis=0)) / varying.std(axis=0)

    def features(self, *block: Array) -> Array:
        """Seven tables: count, sum, sum of squares, mean, scale, and whether those two exist."""
        codes, size = self.labels.features(*block), len(self.labels.spelling.names)
        cells = (codes + size * np.arange(len(codes))[:, None]).ravel()

        def per_cluster(values: Array) -> Array:
            sums = [np.bincount(cells, np.tile(x, len(codes)), len(codes) * size) for x in values.T]
            return np.reshape(sums, (-1, len(codes), size)).swapaxes(0, 1)

        total, squares = per_cluster(self.data), per_cluster(self.data**2)
        count = np.broadcast_to(per_cluster(np.ones((len(self.data), 1))), total.shape)
        mean = total / np.maximum(count, 1)
        scale = np.sqrt(np.maximum(squares - total * mean, 0) / np.maximum(count - 1, 1))
        tables = [count, total, squares, mean, scale, count > 0, count > 1]
        return np.concatenate(tables, axis=1)

    def invariant(self, features: Array) -> Array:
        return np.zeros(len(features))

    def weights(self, reference: Array) -> Array:
        *_, means, scales, has_mean, has_scale = np.split(reference, 7)
        centre = np.divide(means, has_mean, out=np.zeros_like(means), where=has_mean > 0)
        scale = np.divide(scales, has_scale, out=np.ones_like(scales), where=has_scale > 0)
        precision = np.maximum(scale, LEAST_SCALE) ** -2
        used = [-precision * centre**2, 2 * precision * centre, -precision]
        return np.concatenate([*used, *[np.zeros_like(centre)] * 4])

    def constant(self, reference: Array) -> float:
        return 0.0


@kernel
def _clip_and_normalise(probabilities: Array, columns: Array) -> None:
    n_items, size = probabilities.shape[1:]
    sums = np.empty(n_items)
    for s in range(len(columns)):
        for k in range(size):
            for i in range(n_items):
                columns[s, k, i] = probabilities[s, i, k]
        for i in range(n_items):
            sums[i] = 0.0
        for k in range(size):
            for i in range(n_items):
                clipped = min(max(columns[s, k, i], LEAST_PROBABILITY), 1 - LEAST_PROBABILITY)
                columns[s, k, i] = clipped
                sums[i] += clipped
        for i in range(n_items):
            sums[i] = 1 / sums[i]
        for k in range(size):
            for i in range(n_items):
                columns[s, k, i] *= sums[i]


@bare_kernel
def cross_tabulate(codes: Array, pivot: Array, tables: Array) -> None:
    for s in range(len(codes)):
        for i in range(len(pivot)):
            tables[s, pivot[i], codes[s, i]] += 1


@bare_kernel
def _count_labels(codes: Array, new_label: Array, counts: Array) -> None:
    for s in range(len(codes)):
        for i in range(len(counts)):
            counts[i, new_label[s, codes[s, i]]] += 1
