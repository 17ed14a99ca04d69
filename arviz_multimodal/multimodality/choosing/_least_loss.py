"""The draw of least expected loss, without ever holding all pairs of draws."""

from collections.abc import Callable

import numpy as np

from arviz_multimodal._runtime import Array, Workers, blocks
from arviz_multimodal.multimodality.finding._rows import Matrix, pieces_of
from arviz_multimodal.multimodality.finding._search import distinct_rows

# Losses of candidate draws (rows) against voters (columns). NaN withholds a vote.
PairLoss = Callable[[Array, Array], Array]

MAX_PAIRS = 2**24  # in one round
MAX_PRODUCTS = 2**35  # pairs times entries, in one round
MIN_VOTERS = 16
TILE = 512
ECHO = 2.0  # how far a chain must travel before it votes again; an independent step is 1


def pair_budget(n_entries: int) -> int:
    """How many pairs one round may compare, at this many products for each."""
    return min(MAX_PAIRS, MAX_PRODUCTS // max(n_entries, 1))


def least_expected_loss(
    loss: PairLoss, weights: Array, budget: int, rng: np.random.Generator, workers: Workers
) -> int:
    """The draw of least weighted mean loss. It is exact if all pairs fit within ``budget``.

    Otherwise the candidates face ever more voters, and the best quarter of each round go on.
    """
    candidates = everyone = np.arange(len(weights))
    while len(candidates) > 1:
        n_voters = max(budget // len(candidates), MIN_VOTERS)
        if n_voters >= len(everyone):
            expected = _expected(loss, candidates, everyone, weights, workers)
            return int(candidates[expected.argmin()])
        voters = np.sort(rng.choice(everyone, n_voters, replace=False))
        ranking = np.argsort(_expected(loss, candidates, voters, weights, workers), kind="stable")
        candidates = np.sort(candidates[ranking[: max(len(candidates) // 4, 1)]])
    return int(candidates[0])


def _expected(
    loss: PairLoss, candidates: Array, voters: Array, weights: Array, workers: Workers
) -> Array:
    def tile(pair: tuple[slice, slice]) -> Array:
        values = loss(candidates[pair[0]], voters[pair[1]])
        votes = ~np.isnan(values)
        weight = weights[voters[pair[1]]].astype(values.dtype)
        return np.stack([np.where(votes, values, 0) @ weight, votes @ weight])

    tiles = [(a, b) for a in blocks(len(candidates), TILE) for b in blocks(len(voters), TILE)]
    sums = np.zeros((2, len(candidates)))
    for (rows, _), part in zip(tiles, workers.stream(tile, tiles, "Comparing draws"), strict=True):
        sums[:, rows] += part
    return np.divide(sums[0], sums[1], out=np.full(len(candidates), np.inf), where=sums[1] > 0)


def squared_distances(points: Matrix) -> PairLoss:
    """Squared Euclidean distances between rows, which should be centred for accuracy."""
    norms = np.concatenate([np.einsum("ij,ij->i", piece, piece) for piece in pieces_of(points)])

    def squared(rows: Array, columns: Array) -> Array:
        products = points[rows] @ points[columns].T
        return np.maximum(norms[rows, None] + norms[columns] - 2 * products, 0)

    return squared


def densest_draw(
    points: Matrix,
    chain: Array,
    rng: np.random.Generator,
    workers: Workers,
    *,
    discrete: bool,
    source: Array | None = None,
) -> int:
    """The standardized draw that minimises the mean of 1 − exp(−d²/2h²).

    A draw gets no vote from the stretch of its chain that has not yet moved away from it, nor
    from copies of itself, unless the draws are ``discrete`` and so may truly recur. Resampled
    draws are copies if they have one ``source``.
    """
    if len(points) < 3 or not any(piece.any() for piece in pieces_of(points)):
        return 0
    squared = squared_distances(points)
    clock = _travel(points, chain)
    echo = min(ECHO, np.ptp(clock) / 10)
    identity = np.arange(len(points)) if source is None else source
    identity = identity if discrete else distinct_rows(points)[1]

    def independent(rows: Array, columns: Array) -> Array:
        withheld = np.abs(clock[rows, None] - clock[columns]) <= echo
        withheld |= identity[rows, None] == identity[columns]
        return np.where(withheld, np.nan, squared(rows, columns))

    stay = np.searchsorted(clock, clock + echo, "right") - np.searchsorted(clock, clock - echo)
    # Where a sampler stuck for far longer than it usually does, that spot counts as usual.
    weights = np.ones(len(points)) if discrete else np.minimum(1, 3 / (stay * np.mean(1 / stay)))
    if source is not None:  # nor may one heavy draw elect its neighbour
        weights *= np.minimum(1, np.sqrt(len(source)) / np.bincount(source)[source])
    variance = _bandwidth(independent, weights, rng) ** 2
    if not discrete:
        # In few dimensions, neighbours are so near that the estimate would chase noise.
        variance = max(variance, float(np.sum(1 / stay)) ** (-2 / (points.shape[1] + 6)))

    def bounded_loss(rows: Array, columns: Array) -> Array:
        return -np.exp(independent(rows, columns) / (-2 * variance))  # less the constant 1

    return least_expected_loss(bounded_loss, weights, pair_budget(points.shape[1]), rng, workers)


def _travel(points: Matrix, chain: Array) -> Array:
    """Cumulative squared steps, in units of a typical squared distance between two draws."""
    sample = np.arange(0, len(points), len(points) // 256 + 1)
    apart = squared_distances(points[sample])(*[np.arange(len(sample))] * 2)
    apart = apart[apart > 1e-4 * np.median(apart)]
    steps = np.concatenate(
        [
            (np.diff(points[rows.start : rows.stop + 1], axis=0) ** 2).sum(axis=1, dtype=float)
            for rows in blocks(len(points) - 1, TILE)
        ]
    )
    steps /= np.median(apart) if len(apart) else 1
    return np.r_[0, np.where(chain[1:] == chain[:-1], steps, 2 * ECHO).cumsum()]


def _bandwidth(squared: PairLoss, weights: Array, rng: np.random.Generator) -> float:
    """The median distance to the √S-th neighbour, estimated from a sample of the S draws."""
    probes, voters = (rng.choice(len(weights), n, p=weights / weights.sum()) for n in (128, 1024))
    distances = np.sort(squared(probes, voters), axis=1)  # withheld votes come last
    rank = (~np.isnan(distances)).sum(axis=1) / np.sqrt(len(weights))
    reach = distances[np.arange(len(probes)), rank.astype(int)]
    reach = reach[~np.isnan(reach)]
    return max(float(np.sqrt(np.median(reach))), 0.1) if len(reach) else 1.0
